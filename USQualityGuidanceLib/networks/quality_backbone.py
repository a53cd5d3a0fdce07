"""The backbone that all `memory` quality models share."""

from typing import NamedTuple

from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn.functional import interpolate

from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk

VIEWS = ("transventricular", "transthalamic", "transcerebellar", "off_plane", "abdomen", "femur", "thorax", "other")
"""What pretraining tells apart. The first four are heads."""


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
