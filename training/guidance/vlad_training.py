"""Trains Transformer-VLAD, or one of its baselines, as the paper does."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.guidance.planes import top_centre
from USQualityGuidanceLib.networks.aggregation import MaxPooling
from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad, Vgg16, VladSettings
from USQualityGuidanceTraining import loop, pretrained, processes
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages
from USQualityGuidanceTraining.guidance.triplets import PairSampler, Views, mined_loss

DrawViews = Callable[[int, Generator], Views]
"""Draws so many frames on the network's device, as its `fixed_features` gives them."""

_CLUSTERED_TOKENS = 4000
_LARGEST_CACHE_BYTES = 2**31


def new_network(settings: VladSettings, seed: int) -> TransformerVlad:
    """VGG-16 starts from ImageNet. The ViT starts from nothing."""
    torch.manual_seed(seed)
    network = TransformerVlad(settings)
    if isinstance(network.backbone, Vgg16):
        network.backbone.load_imagenet(pretrained.imagenet_weights(pretrained.VGG16))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def as_batch(images: NDArray[np.uint8], device: torch.device | str = "cpu") -> Tensor:
    return torch.from_numpy(images).to(device, non_blocking=True)[:, None] / 255


def train_vlad(
    network: TransformerVlad,
    data: TrackedImages,
    loss: str,
    schedule: loop.Schedule,
    *,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> loop.Budget:
    """Learns from tracked frames. On a CPU, what the frozen layers make of a frame is kept for its next turn."""
    device = processes.choose_device(schedule.device)
    positions_mm = top_centre(data.planes).astype(np.float32)
    sampler = PairSampler(positions_mm, data.subjects)
    kept: dict[int, Tensor] = {}

    def fixed_features(frame: int) -> Tensor:
        if frame in kept:
            return kept[frame]
        features = network.fixed_features(as_batch(data.images[frame : frame + 1])).half()
        if len(kept) * features.nbytes < _LARGEST_CACHE_BYTES:
            kept[frame] = features
        return features

    def draw(count: int, rng: Generator) -> Views:
        frames = sampler.draw(count // 2, rng).ravel()
        if device.type == "cpu":
            features = torch.cat([fixed_features(frame) for frame in frames.tolist()]).float()
        else:
            features = network.fixed_features(as_batch(data.images[frames], device))
        return Views(features, torch.from_numpy(positions_mm[frames]).to(device, non_blocking=True))

    return train_on_views(network, draw, loss, schedule, checkpoint, progress)


def train_on_views(
    network: TransformerVlad,
    draw: DrawViews,
    loss: str,
    schedule: loop.Schedule,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> loop.Budget:
    settings = network.settings
    network.to(processes.choose_device(schedule.device))
    _start_clusters(network, draw, schedule.seed)

    def batch_loss(rng: Generator) -> Tensor:
        features, positions_mm = draw(settings.batch, rng)
        return mined_loss(network.describe(features), positions_mm, loss, settings.hard_negatives)

    return loop.train(
        network, batch_loss, replace(schedule, learning_rate=settings.learning_rate), checkpoint, progress
    )


@torch.no_grad()
def _start_clusters(network: TransformerVlad, draw: DrawViews, seed: int) -> None:
    """As NetVLAD does: the centres start where k-means puts them among the untrained network's tokens."""
    if isinstance(network.pooling, MaxPooling):
        return
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    parts: list[Tensor] = []
    while sum(map(len, parts)) < _CLUSTERED_TOKENS and len(parts) < 8:
        parts.append(network.tokens(draw(8, rng).images).flatten(0, 1))
    tokens = functional.normalize(torch.cat(parts)).cpu()
    clusters = KMeans(network.settings.clusters, n_init=1, max_iter=30, random_state=seed).fit(tokens.numpy())
    centres = torch.from_numpy(clusters.cluster_centers_)
    # NetVLAD's rule: on average, a token's nearest centre gets 100 times the weight of its second.
    nearest, second = torch.cdist(tokens, centres).square().topk(2, largest=False).values.mean(dim=0).tolist()
    network.pooling.start_from(centres, float(np.log(100)) / max(second - nearest, 0.01))
