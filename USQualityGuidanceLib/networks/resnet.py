"""The grey-scale ResNet-18 trunk of both default methods."""

from collections.abc import Mapping, Sequence

import torch
from monai.networks.nets import resnet18
from torch import Tensor, nn

WIDTHS = (64, 128, 256)


class ResNetTrunk(nn.Module):
    """ResNet-18 up to layer 3, keeping the first `blocks[i]` blocks of each layer. Input is (n, 1, h, w) in 0-1."""

    def __init__(self, blocks: Sequence[int] = (2, 2, 2)) -> None:
        super().__init__()
        full = resnet18(spatial_dims=2, n_input_channels=1, conv1_t_stride=2, shortcut_type="B", bias_downsample=False)
        self.conv1, self.bn1, self.act, self.maxpool = full.conv1, full.bn1, full.act, full.maxpool
        self.layer1, self.layer2, self.layer3 = (
            layer[:count] for layer, count in zip((full.layer1, full.layer2, full.layer3), blocks, strict=True)
        )

    def load_imagenet(self, weights: Mapping[str, Tensor]) -> None:
        """Takes a colour ResNet-18's weights, named as timm and torchvision name them."""
        own = {name: weights[name] for name in self.state_dict()}
        own["conv1.weight"] = own["conv1.weight"].sum(dim=1, keepdim=True)
        self.load_state_dict(own)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Layer 2's map (n, 128, h/8, w/8) and layer 3's (n, 256, h/16, w/16)."""
        standardised = ((images - 0.45) / 0.225).contiguous(memory_format=torch.channels_last)
        fine = self.layer2(self.layer1(self.maxpool(self.act(self.bn1(self.conv1(standardised))))))
        return fine, self.layer3(fine)
