"""Transformer-VLAD (Zhao et al. 2021), and its four baselines as settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from monai.networks.blocks import MLPBlock
from monai.networks.blocks.pos_embed_utils import build_sincos_position_embedding
from monai.networks.nets import ViT
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.aggregation import POOLINGS
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.winograd import WinogradStack

_VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_PATCH = 16
_FEWEST_TILED_PIXELS = 200 * 200
"""Winograd's kernels are four times the size, and a smaller image does not repay reading them."""


@dataclass(frozen=True)
class VladSettings:
    """The defaults are the paper's."""

    input_shape: tuple[int, int] = (274, 400)
    backbone: str = "vgg16"
    """Or "vit": a transformer on patches of 16 by 16 pixels, in place of both VGG-16 and the encoders."""
    frozen_backbone: bool = False
    encoders: int = 3
    heads: int = 8
    feed_forward: int = 2048
    """The paper does not state it."""
    pooling: str = "vlad"
    clusters: int = 64
    outputs: int = 4096
    vit_layers: int = 12
    vit_width: int = 384


PRESETS = {
    "paper": VladSettings(),
    "reduced": VladSettings(
        (96, 128), frozen_backbone=True, feed_forward=512, outputs=256, vit_layers=3, vit_width=256
    ),
}
VARIANTS: dict[str, dict[str, Any]] = {
    "transformer-vlad": {},
    "netvlad": {"encoders": 0},
    "vit-vlad": {"backbone": "vit", "encoders": 0, "frozen_backbone": False},
    "transformer-max": {"pooling": "max"},
    "transformer-ten": {"pooling": "ten"},
}


def settings_for(variant: str, preset: str) -> VladSettings:
    return replace(PRESETS[preset], **VARIANTS[variant])


class Vgg16(nn.Module):
    """The convolutions of VGG-16: one token of 512 numbers for each 32 by 32 pixels."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 3
        for width, count in _VGG16_STAGES:
            for _ in range(count):
                layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True)]
                before = width
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)

    def load_imagenet(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images: Tensor) -> Tensor:
        colour = torch.cat([images] * 3, dim=1).contiguous(memory_format=torch.channels_last)
        return self.features(colour).flatten(2).transpose(1, 2)


class PatchTransformer(nn.Module):
    def __init__(self, settings: VladSettings) -> None:
        super().__init__()
        self.shape = [side - side % _PATCH for side in settings.input_shape]
        width = settings.vit_width
        self.vit = ViT(1, self.shape, _PATCH, width, 4 * width, settings.vit_layers, width // 64, spatial_dims=2)

    def forward(self, images: Tensor) -> Tensor:
        return self.vit(images[:, :, : self.shape[0], : self.shape[1]])[0]


class Encoder(nn.Module):
    """Equations 1 to 3. The position is added to the queries and keys, and not to the values."""

    def __init__(self, width: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = MLPBlock(width, feed_forward, act="RELU")
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        placed = tokens + position
        query, key, value = (
            part.reshape(-1, position.shape[1], self.heads, position.shape[2] // self.heads).transpose(1, 2)
            for part in (self.query(placed), self.key(placed), self.value(tokens))
        )
        message = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.first_norm(tokens + self.merge(message))
        return self.second_norm(tokens + self.feed_forward(tokens))


class TransformerVlad(nn.Module):
    """From (n, 1, rows, columns) in 0-1 to descriptors of unit length."""

    position: Tensor

    def __init__(self, settings: VladSettings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone: nn.Module = Vgg16() if settings.backbone == "vgg16" else PatchTransformer(settings)
        self.backbone.requires_grad_(not settings.frozen_backbone)
        width = 512 if settings.backbone == "vgg16" else settings.vit_width
        self.encoders = nn.ModuleList(
            Encoder(width, settings.heads, settings.feed_forward) for _ in range(settings.encoders)
        )
        grid = [side // 32 for side in settings.input_shape]
        self.register_buffer("position", build_sincos_position_embedding(grid, width, 2).detach(), persistent=False)
        self.pooling = POOLINGS[settings.pooling](width, settings.clusters)
        self.compress = nn.Linear(self.pooling.size, settings.outputs, bias=False)

    def local_features(self, images: Tensor) -> Tensor:
        return self.backbone((images - 0.45) / 0.225)

    def in_context(self, tokens: Tensor) -> Tensor:
        for encoder in self.encoders:
            tokens = encoder(tokens, self.position)
        return tokens

    def aggregate(self, tokens: Tensor) -> Tensor:
        """The rest of the network after `local_features`, which a frozen backbone need compute only once."""
        return functional.normalize(self.compress(self.pooling(self.in_context(tokens))))

    def forward(self, images: Tensor) -> Tensor:
        return self.aggregate(self.local_features(images))

    def export(self, path: Path) -> None:
        shape, trained = self.settings.input_shape, self.backbone
        if isinstance(trained, Vgg16) and shape[0] * shape[1] >= _FEWEST_TILED_PIXELS:
            self.backbone = WinogradStack(trained.features, shape)
        try:
            export_onnx(self, [torch.zeros(1, 1, *shape)], ["descriptor"], path, fold=self.backbone is trained)
        finally:
            self.backbone = trained
