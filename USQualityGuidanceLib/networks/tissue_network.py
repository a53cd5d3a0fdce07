"""The network that describes any tissue."""

from typing import NamedTuple

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.compact_descriptor import evened
from USQualityGuidanceLib.networks.imagenet_features import pooled_features
from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk

_HIDDEN, _PER_CELL = 128, 24


class TissueOutput(NamedTuple):
    """Each is of unit length, and keeps the image's layout."""

    texture: Tensor
    """The trunk's own features of its second layer, averaged over parts of the image."""
    general: Tensor
    """The same of its third."""
    learned: Tensor
    """What changes with the probe's place, but not with speckle, pressure or gain."""


class TissueNetwork(nn.Module):
    """Input is (n, 1, 96, 112) in 0-1."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNetTrunk()
        self.layout = nn.Sequential(
            Convolution(2, WIDTHS[1] + WIDTHS[2], _HIDDEN, kernel_size=1, norm="batch", act="relu", bias=False),
            Convolution(2, _HIDDEN, _HIDDEN, norm="batch", act="relu", bias=False),
            Convolution(2, _HIDDEN, _HIDDEN, norm="batch", act="relu", bias=False),
            Convolution(2, _HIDDEN, _PER_CELL, kernel_size=1, norm="batch", act=None, bias=False),
        )

    def forward(self, images: Tensor) -> TissueOutput:
        fine, coarse = self.trunk(evened(images))
        learned = self.layout(torch.cat([functional.avg_pool2d(fine, 2), coarse], dim=1))
        return TissueOutput(*pooled_features(fine, coarse), functional.normalize(learned.float().flatten(1)))
