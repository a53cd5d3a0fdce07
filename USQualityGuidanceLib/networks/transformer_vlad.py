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

_VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_PATCH = 16


@dataclass(frozen=True)
class VladSettings:
    """The defaults are the paper's."""

    input_shape: tuple[int, int] = (274, 400)
    backbone: str = "vgg16"
    """Or "vit": a transformer on patches of 16 by 16 pixels, in place of both VGG-16 and the encoders."""
    frozen_stages: int = 0
    """How many of VGG-16's five stages keep their ImageNet weights."""
    last_pooling: bool = True
    """Without VGG-16's last pooling, which NetVLAD drops, an image has four times the tokens."""
    encoders: int = 3
    heads: int = 8
    feed_forward: int = 2048
    """The paper does not state it."""
    pooling: str = "vlad"
    clusters: int = 64
    outputs: int = 4096
    vit_layers: int = 12
    vit_width: int = 384

    # The paper states none of these.
    batch: int = 48
    hard_negatives: int = 0
    learning_rate: float = 1e-4

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> "VladSettings":
        """From a bundle's metadata. Release 0.1.0 froze all of VGG-16 or none."""
        values = {**settings, "input_shape": tuple(settings["input_shape"])}
        if values.pop("frozen_backbone", False):
            values["frozen_stages"] = len(_VGG16_STAGES)
        return cls(**values)


PRESETS = {
    "paper": VladSettings(),
    "reduced": VladSettings((96, 128), frozen_stages=5, feed_forward=512, outputs=256, vit_layers=3, vit_width=256),
}
VARIANTS: dict[str, dict[str, Any]] = {
    "transformer-vlad": {},
    "netvlad": {"encoders": 0},
    "vit-vlad": {"backbone": "vit", "encoders": 0},
    "transformer-max": {"pooling": "max"},
    "transformer-ten": {"pooling": "ten"},
}


def settings_for(variant: str, preset: str) -> VladSettings:
    return replace(PRESETS[preset], **VARIANTS[variant])


class Vgg16(nn.Module):
    """The convolutions of VGG-16: one token of 512 numbers for each 32 by 32 pixels, or 16 by 16."""

    def __init__(self, settings: VladSettings) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before, stage_ends = 3, [0]
        for width, count in _VGG16_STAGES:
            for _ in range(count):
                layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True)]
                before = width
            layers.append(nn.MaxPool2d(2))
            stage_ends.append(len(layers))
        self.features = nn.Sequential(*(layers if settings.last_pooling else layers[:-1]))
        self._frozen = stage_ends[settings.frozen_stages]
        self.features[: self._frozen].requires_grad_(False)

    def load_imagenet(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def frozen_part(self, images: Tensor) -> Tensor:
        colour = torch.cat([images] * 3, dim=1).contiguous(memory_format=torch.channels_last)
        return self.features[: self._frozen](colour)

    def forward(self, features: Tensor) -> Tensor:
        """From what `frozen_part` gives."""
        return self.features[self._frozen :](features).flatten(2).transpose(1, 2)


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

    def start_as_identity(self) -> None:
        """Random layers would scramble the backbone's features, which training must then first undo."""
        for layer in (self.merge, self.feed_forward.linear2):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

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
        self.backbone: nn.Module = Vgg16(settings) if settings.backbone == "vgg16" else PatchTransformer(settings)
        width = 512 if settings.backbone == "vgg16" else settings.vit_width
        encoders = [Encoder(width, settings.heads, settings.feed_forward) for _ in range(settings.encoders)]
        for encoder in encoders:
            encoder.start_as_identity()
        self.encoders = nn.ModuleList(encoders)
        grid = [side // (32 if settings.last_pooling else 16) for side in settings.input_shape]
        self.register_buffer("position", build_sincos_position_embedding(grid, width, 2).detach(), persistent=False)
        self.pooling = POOLINGS[settings.pooling](width, settings.clusters)
        self.compress = nn.Linear(self.pooling.size, settings.outputs, bias=False)

    def fixed_features(self, images: Tensor) -> Tensor:
        """All that training never changes, and so need compute only once for an image."""
        images = (images - 0.45) / 0.225
        return self.backbone.frozen_part(images) if isinstance(self.backbone, Vgg16) else images

    def tokens(self, features: Tensor) -> Tensor:
        """From `fixed_features` to the local descriptors in their context: (n, token, width)."""
        tokens = self.backbone(features)
        for encoder in self.encoders:
            tokens = encoder(tokens, self.position)
        return tokens

    def describe(self, features: Tensor) -> Tensor:
        """From `fixed_features` to descriptors."""
        tokens = self.tokens(features)
        # A residual is a difference of near-equal numbers, which half precision loses.
        with torch.autocast(tokens.device.type, enabled=False):
            pooled = self.pooling(tokens.float())
        return functional.normalize(self.compress(pooled))

    def forward(self, images: Tensor) -> Tensor:
        return self.describe(self.fixed_features(images))

    def export(self, path: Path) -> None:
        export_onnx(self, [torch.zeros(1, 1, *self.settings.input_shape)], ["descriptor"], path)
