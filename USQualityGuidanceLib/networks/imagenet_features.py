"""ImageNet's own features of an image, for tissue that no network of ours has seen."""

from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.compact_descriptor import evened
from USQualityGuidanceLib.networks.resnet import ResNetTrunk


def pooled_features(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    """The trunk's second and third layer, each averaged over parts of the image, and of unit length."""
    texture, general = functional.avg_pool2d(fine, (4, 6), 4), functional.avg_pool2d(coarse, (2, 5), 2)
    return functional.normalize(texture.float().flatten(1)), functional.normalize(general.float().flatten(1))


class ImageNetFeatures(nn.Module):
    """Input is (n, 1, 96, 112) in 0-1."""

    OUTPUTS = ("texture", "general")

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNetTrunk()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return pooled_features(*self.trunk(evened(images)))
