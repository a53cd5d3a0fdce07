"""Trains the head finder: skulls from HC18 and the masks, and other anatomy as images with no head."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from monai.losses import DiceLoss
from torch.nn.functional import binary_cross_entropy_with_logits

from USQualityGuidanceLib.core.types import Floats, Progress
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.roi_network import build_roi_network
from USQualityGuidanceLib.picture.region import FINDER_SIZE, cut_out, finder_input, shrink
from USQualityGuidanceTraining.loop import Budget, Schedule, train
from USQualityGuidanceTraining.quality import augment
from USQualityGuidanceTraining.quality.stills import HEAD_PLANES, Still

_BATCH = 24
_STORED_SIZE = (2 * FINDER_SIZE[0], 2 * FINDER_SIZE[1])


def train_head_finder(stills: Sequence[Still], schedule: Schedule, work: Path, progress: Progress) -> Budget:
    """Writes `work/roi.onnx`."""
    masked = [_stored(still) for still in stills if still.skull is not None and still.mask is not None]
    outlined = [_stored(still) for still in stills if still.given_skull is not None]
    headless = [_stored(still) for still in stills if still.plane not in (*HEAD_PLANES, "head")]
    torch.manual_seed(schedule.seed)
    network = build_roi_network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    dice = DiceLoss(sigmoid=True, batch=True)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        pools = [(masked, outlined, headless)[pick] for pick in rng.choice(3, _BATCH, p=(0.35, 0.33, 0.32))]
        pairs = [_example(rng, *pool[rng.integers(len(pool))]) for pool in pools]
        images, targets = (torch.as_tensor(np.stack(column))[:, None] for column in zip(*pairs, strict=True))
        logits = network(images)
        return binary_cross_entropy_with_logits(logits, targets) + dice(logits, targets)

    budget = train(network, batch_loss, schedule, work / "roi.pt", progress)
    export_onnx(network, [torch.zeros(1, 1, *FINDER_SIZE[::-1])], ["head"], work / "roi.onnx")
    return budget


def _stored(still: Still) -> tuple[np.ndarray, np.ndarray]:
    inside = np.zeros_like(still.pixels)
    if still.skull is not None:
        cv2.fillConvexPoly(inside, still.skull.outline(64).round().astype(np.int32), 255)
    return shrink(still.pixels, _STORED_SIZE), shrink(inside, _STORED_SIZE)


def _example(rng: np.random.Generator, pixels: np.ndarray, inside: np.ndarray) -> tuple[Floats, Floats]:
    if rng.random() < 0.04:
        pixels, inside = augment.not_anatomy(rng, pixels.shape), np.zeros_like(inside)
    zoom = (0.45, 0.9) if rng.random() < 0.25 else (0.8, 1.35)
    move = augment.random_move(rng, FINDER_SIZE, rng.choice([8, 8, 35]), zoom, 0.07)
    stretch = np.exp(rng.normal(0, 0.1))  # Frames of any shape are squeezed into one.
    squeeze = np.array([[stretch, 0, (1 - stretch) * FINDER_SIZE[0] / 2], [0, 1, 0], [0, 0, 1]])
    to_stored = np.array([[2, 0, 0.5], [0, 2, 0.5]]) @ move @ squeeze
    image = augment.vary_scanner(rng, cut_out(pixels, to_stored, FINDER_SIZE))
    if rng.random() < 0.25:
        image = augment.to_grey(image * (1 - augment.shadow_mask(rng, image.shape)))
    return finder_input(image), (cut_out(inside, to_stored, FINDER_SIZE) / 255).astype(np.float32)
