"""The network that finds the ultrasound on a screen."""

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

OUTPUTS = ("area", "content", "side", "flow")
_WIDTHS = (16, 32, 48, 64, 96)
_SUMMARY = 128


def _convolution(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    return Convolution(2, inputs, outputs, stride, kernel, act="relu", norm="batch", bias=False)


class _Stage(nn.Module):
    """Halves the size, then refines with a residual."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.halve, self.refine = _convolution(inputs, outputs, stride=2), _convolution(outputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        halved = self.halve(features)
        return halved + self.refine(halved)


class SurveyNetwork(nn.Module):
    """`survey_planes` as floats of 0-255, (n, 4, 96, 128), to the logits named in `OUTPUTS`.

    `area` is (n, 1, 24, 32): whether each cell lies in the live ultrasound's rectangle.
    """

    def __init__(self) -> None:
        super().__init__()
        first, fine, middle, coarse, last = _WIDTHS
        self.stem = _convolution(4, first, stride=2)
        self.stages = nn.ModuleList(map(_Stage, _WIDTHS[:-1], _WIDTHS[1:]))
        self.summary = nn.Sequential(nn.Flatten(), nn.Linear(last * 3 * 4, _SUMMARY), nn.ReLU())
        self.answers = nn.Linear(_SUMMARY, 4 + 4 + 1)
        self.spread = nn.Linear(_SUMMARY, 16 * 6 * 8)
        self.up_coarse = _convolution(coarse + 16, 48)
        self.up_middle = _convolution(middle + 48, 16)
        self.up_fine = _convolution(fine + 16, 16, kernel=1)
        self.area = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        # Roots bring out a dark picture and a slight change.
        grey, chroma, change = planes[:, :1].sqrt() / 8, (planes[:, 1:3] - 128) / 32, planes[:, 3:].sqrt() / 4
        features = [self.stem(torch.cat([grey, chroma, change], dim=1))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        _, fine, middle, coarse, last = features
        summary = self.summary(last)
        content, side, flow = self.answers(summary).split([4, 4, 1], dim=1)
        up = self.up_coarse(torch.cat([coarse, self.spread(summary).reshape(-1, 16, 6, 8)], dim=1))
        up = self.up_middle(torch.cat([middle, functional.interpolate(up, scale_factor=2.0)], dim=1))
        up = self.up_fine(torch.cat([fine, functional.interpolate(up, scale_factor=2.0)], dim=1))
        return self.area(up), content, side, flow
