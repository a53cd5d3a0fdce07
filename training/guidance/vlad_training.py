"""Trains Transformer-VLAD, or one of its baselines, as the paper does."""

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
from USQualityGuidanceTraining import loop, pretrained
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages
from USQualityGuidanceTraining.guidance.triplets import LOSSES, TripletSampler

LEARNING_RATE = 1e-4


def new_network(settings: VladSettings, seed: int) -> TransformerVlad:
    """VGG-16 starts from ImageNet. The ViT starts from nothing."""
    torch.manual_seed(seed)
    network = TransformerVlad(settings)
    if isinstance(network.backbone, Vgg16):
        network.backbone.load_imagenet(pretrained.imagenet_weights(pretrained.VGG16))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def as_batch(images: NDArray[np.uint8]) -> Tensor:
    return torch.as_tensor(images)[:, None] / 255


@torch.no_grad()
def local_features(network: TransformerVlad, images: NDArray[np.uint8], progress: Progress = no_progress) -> Tensor:
    parts = []
    for start in range(0, len(images), 8):
        parts.append(network.local_features(as_batch(images[start : start + 8])))
        progress(start / len(images), "extracting local features")
    return torch.cat(parts)


def train_vlad(
    network: TransformerVlad,
    data: TrackedImages,
    loss: str,
    schedule: loop.Schedule,
    *,
    features: Tensor | None = None,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> loop.Budget:
    """`features` are the images' `local_features`, for a frozen backbone: they are computed here unless given."""
    sampler = TripletSampler(top_centre(data.planes), data.subjects)
    if features is None and network.settings.frozen_backbone:
        features = local_features(network, data.images, progress)
    triplets = 16 if max(network.settings.input_shape) <= 160 else 4

    def tokens_of(frames: NDArray[np.int64]) -> Tensor:
        if features is None:
            return network.local_features(as_batch(data.images[frames]))
        return features[torch.from_numpy(frames)].to(network.position.device)

    if not isinstance(network.pooling, MaxPooling):
        with torch.no_grad():
            some = np.random.default_rng(schedule.seed).permutation(len(data.images))[: 12 * triplets]
            tokens = torch.cat([network.in_context(tokens_of(part)) for part in np.array_split(some, 6)])
        clusters = KMeans(network.settings.clusters, n_init=1, random_state=schedule.seed)
        clusters.fit(functional.normalize(tokens.flatten(0, 1)).numpy())
        network.pooling.start_from(torch.from_numpy(clusters.cluster_centers_))

    def batch_loss(rng: Generator) -> Tensor:
        return LOSSES[loss](*network.aggregate(tokens_of(sampler.draw(triplets, rng).ravel())).chunk(3))

    return loop.train(network, batch_loss, schedule, checkpoint, progress)
