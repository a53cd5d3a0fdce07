"""The two video anomaly detectors that Zhao et al. (2023) compare with, fitted to a short clip.

Each takes (n, 1, frames, size, size) between -1 and 1. Calling it gives the anomaly and the rebuilt video.
"""

from itertools import pairwise

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.reconstruction.parts import LEAKY
from USQualityGuidanceLib.networks.reconstruction.settings import Settings

_HISTORY = 4
_MEMORY_LOSS_WEIGHT = 0.1
_PSNR_SHARE = 0.6


def _scaled(widths: tuple[int, ...], settings: Settings) -> list[int]:
    return [max(round(width * settings.baseline_width), 8) for width in widths]


class Stae(nn.Module):
    """A 3D autoencoder that rebuilds each half of a clip, and has a second decoder to predict the later half."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        widths = _scaled((32, 48, 64, 64), settings)
        self._half = settings.frames // 2
        strides = [(2 if self._half >> place > 1 else 1, 2, 2) for place in range(3)]
        layers: list[nn.Module] = []
        for place, (before, after) in enumerate(pairwise([1, *widths])):
            layers.append(Convolution(3, before, after, norm="batch", act=LEAKY))
            layers += [nn.MaxPool3d(stride) for stride in strides[place : place + 1]]
        self.encoder = nn.Sequential(*layers)
        steps = list(zip(pairwise([widths[3], widths[1], widths[0], widths[0]]), strides[::-1], strict=True))
        self.decoder, self.predictor = (
            nn.Sequential(
                *(
                    Convolution(3, a, b, stride, norm="batch", act=LEAKY, is_transposed=True)
                    for (a, b), stride in steps
                ),
                Convolution(3, widths[0], 1, conv_only=True),
                nn.Tanh(),
            )
            for _ in range(2)
        )

    def _rebuild(self, video: Tensor) -> tuple[Tensor, Tensor]:
        shape = tuple(int(size) for size in video.shape[1:])
        features = self.encoder(video.reshape(-1, 1, self._half, *shape[2:]))
        return self.decoder(features).reshape(-1, *shape), features

    def losses(self, video: Tensor) -> dict[str, Tensor]:
        rebuilt, features = self._rebuild(video)
        missed = (self.predictor(features[::2]) - video[:, :, self._half :]).square().mean(dim=(0, 1, 3, 4))
        sooner_counts_more = torch.arange(self._half, 0, -1, device=video.device) / self._half**2
        return {
            "reconstruction": functional.mse_loss(rebuilt, video),
            "prediction": (missed * sooner_counts_more).sum(),
        }

    def forward(self, video: Tensor) -> tuple[Tensor, ...]:
        rebuilt, _ = self._rebuild(video)
        return (rebuilt - video).square().flatten(1).mean(dim=1), rebuilt


class Mnad(nn.Module):
    """A U-Net that predicts each frame from those before it, with a memory of normal features at its bottleneck."""

    items: Tensor
    moments: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        widths = _scaled((64, 128, 256, 512), settings)
        self._history = min(_HISTORY, settings.frames - 1)
        self._predicted = settings.frames - self._history

        def pair(before: int, after: int, bare: bool = False) -> nn.Module:
            first = Convolution(2, before, after, norm="batch", act="relu")
            return nn.Sequential(first, Convolution(2, after, after, norm="batch", act="relu", conv_only=bare))

        self.down = nn.ModuleList(pair(a, b, n == 3) for n, (a, b) in enumerate(pairwise([self._history, *widths])))
        self.up = nn.ModuleList(
            nn.Sequential(pair(2 * a, a), Convolution(2, a, b, 2, norm="batch", act="relu", is_transposed=True))
            for a, b in pairwise(widths[::-1])
        )
        self.out = nn.Sequential(pair(2 * widths[0], widths[0]), nn.Conv2d(widths[0], 1, 3, padding=1), nn.Tanh())
        self.register_buffer("items", functional.normalize(torch.rand(max(settings.memory_size, 2), widths[3]), dim=1))
        self.register_buffer("moments", torch.tensor([[0.0, 0.0], [1.0, 1.0]]))

    def _predict(self, video: Tensor) -> tuple[Tensor, Tensor]:
        """The frames after the first few, and the bottleneck's unit queries as (n, queries, channels)."""
        size = int(video.shape[-1])
        pasts = [video[:, 0, start : start + self._history] for start in range(self._predicted)]
        values, skips = torch.stack(pasts, dim=1).reshape(-1, self._history, size, size), []
        for place, layer in enumerate(self.down):
            values = layer(functional.max_pool2d(values, 2) if place else values)
            skips.append(values)
        queries = functional.normalize(skips.pop(), dim=1).permute(0, 2, 3, 1)
        read = (queries @ self.items.T).softmax(dim=3).detach() @ self.items
        values = torch.cat([queries, read], dim=3).permute(0, 3, 1, 2)
        for layer in self.up:
            values = torch.cat([skips.pop(), layer(values)], dim=1)
        predicted = self.out(values).reshape(-1, 1, self._predicted, size, size)
        return predicted, queries.reshape(-1, self._predicted * (size // 8) ** 2, self.items.shape[1])

    def _errors(self, video: Tensor, predicted: Tensor, queries: Tensor) -> Tensor:
        """(n, 2): the PSNR with its sign turned, and the squared distance from the nearest items."""
        squared = (predicted - video[:, :, self._history :]).square().flatten(1).mean(dim=1)
        distance = (2 - 2 * (queries @ self.items.T).amax(dim=2)).mean(dim=1)
        return torch.stack([(squared + 1e-8).log(), distance], dim=1)

    def losses(self, video: Tensor) -> dict[str, Tensor]:
        """Also moves each item towards the queries nearest to it, since the memory learns by rule."""
        predicted, by_clip = self._predict(video)
        queries = by_clip.flatten(0, 1).float()
        similarity = (queries.detach() @ self.items.T).float()
        ranked = similarity.topk(2, dim=1).indices
        nearest, second = self.items[ranked].unbind(dim=1)
        with torch.no_grad():
            errors = self._errors(video, predicted, by_clip).float()
            self.moments.lerp_(torch.stack([errors.mean(dim=0), (errors - self.moments[0]).abs().mean(dim=0)]), 0.05)
            shares = (similarity - similarity.amax(dim=0)).exp() * functional.one_hot(ranked[:, 0], len(self.items))
            self.items = functional.normalize(self.items + shares.T @ queries, dim=1)
        return {
            "prediction": functional.mse_loss(predicted, video[:, :, self._history :]),
            "compactness": _MEMORY_LOSS_WEIGHT * functional.mse_loss(queries, nearest),
            "separateness": _MEMORY_LOSS_WEIGHT * functional.triplet_margin_loss(queries, nearest, second),
        }

    def forward(self, video: Tensor) -> tuple[Tensor, ...]:
        """Both errors are scaled by their spread in training, so that a score does not depend on other clips."""
        predicted, queries = self._predict(video)
        scaled = (self._errors(video, predicted, queries) - self.moments[0]) / (self.moments[1] + 1e-8)
        anomaly = _PSNR_SHARE * scaled[:, 0] + (1 - _PSNR_SHARE) * scaled[:, 1]
        return anomaly, torch.cat([video[:, :, : self._history], predicted], dim=2)
