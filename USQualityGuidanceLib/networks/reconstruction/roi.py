"""The ROI unit of Zhao et al. (2023): a spatial transformer whose localisation network is Inception-v1."""

import torch
from monai.networks.blocks import Convolution
from monai.networks.layers import AffineTransform
from torch import Tensor, nn

# Of each module: the 1x1 branch, the 3x3 and its reduction, the 5x5 and its reduction, and the pooled branch.
_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
_START = ((0.55, 0.0, 0.0), (0.0, 0.6, 0.0))


def _convolution(before: int, after: int, kernel: int, stride: int = 1) -> Convolution:
    return Convolution(2, before, after, stride, kernel, norm="batch", act="relu", bias=False)


class _Inception(nn.Module):
    def __init__(self, before: int, widths: list[int]) -> None:
        super().__init__()
        one, into_three, three, into_five, five, pooled = widths
        self.channels = one + three + five + pooled
        self.branches = nn.ModuleList(
            [
                _convolution(before, one, 1),
                nn.Sequential(_convolution(before, into_three, 1), _convolution(into_three, three, 3)),
                nn.Sequential(_convolution(before, into_five, 1), _convolution(into_five, five, 5)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), _convolution(before, pooled, 1)),
            ]
        )

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([branch(images) for branch in self.branches], dim=1)


class RoiTransformer(nn.Module):
    """Frames (n, 1, h, w) to theta (n, 2, 3), which maps the region's square [-1, 1]^2 into the frame's.

    `size` is (w, h), both multiples of 32. `width` scales every layer.
    """

    def __init__(self, size: tuple[int, int], width: float = 1.0) -> None:
        super().__init__()

        def scaled(*widths: int) -> list[int]:
            return [max(round(channels * width), 4) for channels in widths]

        first, channels = scaled(64, 192)
        layers = [_convolution(1, first, 7, 2), nn.MaxPool2d(3, 2, 1)]
        layers += [_convolution(first, first, 1), _convolution(first, channels, 3)]
        for stage in _STAGES:
            layers.append(nn.MaxPool2d(3, 2, 1))
            for widths in stage:
                layers.append(module := _Inception(channels, scaled(*widths)))
                channels = module.channels
        self.inception = nn.Sequential(*layers)
        # Pooling would lose where the anatomy is, so the last map is narrowed and read whole.
        self.narrow = _convolution(channels, 32, 1)
        self.theta = nn.Linear(32 * (size[0] // 32) * (size[1] // 32), 6)
        self.theta.weight.data.zero_()
        self.theta.bias.data.copy_(torch.tensor(_START).flatten())

    def forward(self, frames: Tensor) -> Tensor:
        return self.theta(self.narrow(self.inception(frames)).flatten(1)).reshape(-1, 2, 3)


def sample_region(frames: Tensor, theta: Tensor, size: int) -> Tensor:
    """The grid generator S(theta) and its sampler: (n, channels, size, size)."""
    transform = AffineTransform((size, size), normalized=True, align_corners=False, reverse_indexing=False)
    return transform(frames, theta.to(frames.dtype))
