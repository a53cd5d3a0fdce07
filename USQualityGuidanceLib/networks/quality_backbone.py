"""The backbone that all `memory` quality models share."""

from typing import NamedTuple

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn.functional import interpolate

from USQualityGuidanceLib.core.planes import OTHER, STRUCTURES, VIEWS
from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk

BODY_PARTS = ("head", "abdomen", "femur", "thorax", OTHER)


class BackboneOutput(NamedTuple):
    fine: Tensor
    """(n, 128, h/8, w/8)."""
    coarse: Tensor
    """(n, 256, h/16, w/16)."""
    views: Tensor
    """(n, len(VIEWS)) logits."""
    offset: Tensor
    """(n, 2): a head slice's level and tilt from the transventricular plane. It only shapes the features."""
    shadow: Tensor
    """(n, 1, h/16, w/16) logits of the share of echo lost."""
    structures: Tensor
    """(n, 2, h/8, w/8) logits of where the cavum and the lateral ventricle lie."""


class QualityBackbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        _, fine, coarse = WIDTHS
        self.trunk = ResNetTrunk(blocks=(1, 2, 2))
        self.views = nn.Sequential(nn.Dropout(0.2), nn.Linear(coarse, len(VIEWS)))
        self.offset = nn.Linear(coarse, 2)
        self.shadow = nn.Conv2d(coarse, 1, 1)
        nn.init.constant_(self.shadow.bias, -3.5)  # type: ignore[arg-type]
        self.gaze_fine, self.gaze_coarse = nn.Conv2d(fine, 32, 1), nn.Conv2d(coarse, 32, 1)
        self.gaze = nn.Sequential(nn.ReLU(), Convolution(2, 32, 32, norm="batch", act="relu"), nn.Conv2d(32, 2, 1))

    def forward(self, crops: Tensor) -> BackboneOutput:
        fine, coarse = self.trunk(crops)
        pooled = coarse.mean(dim=(2, 3))
        mixed = self.gaze_fine(fine) + interpolate(self.gaze_coarse(coarse), scale_factor=2.0, mode="bilinear")
        return BackboneOutput(
            fine, coarse, self.views(pooled), self.offset(pooled), self.shadow(coarse), self.gaze(mixed)
        )


class AnatomyHeads(nn.Module):
    """Reads `BackboneOutput.coarse`. It is fitted afterwards, on more kinds of still than the trunk learned from."""

    def __init__(self) -> None:
        super().__init__()
        coarse = WIDTHS[-1]
        self.cells = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(coarse, 96, 1), nn.ReLU())
        pooled = 2 * (coarse + 96)
        self.parts = nn.Sequential(nn.BatchNorm1d(pooled), nn.Dropout(0.3), nn.Linear(pooled, len(BODY_PARTS)))
        self.structures = nn.Conv2d(96, len(STRUCTURES), 3, padding=1)
        nn.init.constant_(self.structures.bias, -4.0)  # type: ignore[arg-type]

    def forward(self, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of `BODY_PARTS`, and a map of logits for each of `STRUCTURES`."""
        cells = self.cells(coarse)
        both = torch.cat([coarse, cells], dim=1)
        return self.parts(torch.cat([both.mean(dim=(2, 3)), both.amax(dim=(2, 3))], dim=1)), self.structures(cells)
