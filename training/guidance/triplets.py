"""The paper's self-supervision: triplets from a KD-tree of probe positions, and its two losses."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM

MARGIN = 0.3
TEMPERATURE = 0.5


class Views(NamedTuple):
    """A batch of one subject's frames."""

    images: Tensor
    positions_mm: Tensor
    """(n, 3): the probe's."""


class PairSampler:
    """Draws frames of one subject: anchors, and for each a positive within `radius_mm` of its probe position."""

    def __init__(self, positions_mm: Points, subjects: NDArray[np.int64], radius_mm: float = HIT_RADIUS_MM) -> None:
        # A fourth coordinate keeps the subjects out of each other's reach.
        self._points = np.column_stack([positions_mm, subjects * 3 * radius_mm])
        self._tree, self._subjects, self._radius_mm = KDTree(self._points), subjects, radius_mm
        near = self._tree.query_ball_point(self._points, radius_mm, return_length=True)
        self._anchors = np.flatnonzero((near > 1) & (near < np.bincount(subjects)[subjects]))
        if not len(self._anchors):
            raise UsageError(f"triplets need probe positions both within and beyond {radius_mm:g} mm of each other")

    def draw(self, pairs: int, rng: Generator) -> NDArray[np.int64]:
        """(2, pairs) frame numbers: anchors and positives."""
        subject = self._subjects[rng.choice(self._anchors)]
        anchors = rng.choice(self._anchors[self._subjects[self._anchors] == subject], pairs)
        neighbours = self._tree.query_ball_point(self._points[anchors], self._radius_mm, return_sorted=True)
        positives = []
        for anchor, inside in zip(anchors, neighbours, strict=True):
            inside.remove(anchor)
            positives.append(inside[rng.integers(len(inside))])
        return np.array([anchors, positives])


def triplet_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Equation 5, of an anchor's cosines with the two. Unit vectors lie sqrt(2 - 2 cosine) apart."""
    near, far = ((2 - 2 * cosine).clamp(min=1e-6).sqrt() for cosine in (positive, negative))
    return functional.relu(near - far + MARGIN)


def infonce_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Equation 6: the cross-entropy of picking the positive from the pair."""
    return functional.softplus((negative - positive) / TEMPERATURE)


LOSSES = {"triplet": triplet_loss, "infonce": infonce_loss}


def mined_loss(descriptors: Tensor, positions_mm: Tensor, loss: str, hard_negatives: int) -> Tensor:
    """The mean over a batch's triplets: every frame as the anchor, with each of its positives, and with the
    `hard_negatives` whose descriptors lie nearest to it. 0 takes every negative.
    """
    with torch.autocast(descriptors.device.type, enabled=False):
        unit = functional.normalize(descriptors.float())
        cosines = unit @ unit.T
        near = (positions_mm[:, None] - positions_mm).norm(dim=2) <= HIT_RADIUS_MM
        is_positive = near & ~torch.eye(len(near), dtype=torch.bool, device=near.device)
        count = min(hard_negatives or len(near), len(near))
        negatives = cosines.masked_fill(near, -2).topk(count, dim=1).indices
        counted = is_positive[:, :, None] & ~near.gather(1, negatives)[:, None]
        losses = LOSSES[loss](cosines[:, :, None], cosines.gather(1, negatives)[:, None])
        return (losses * counted).sum() / counted.sum().clamp(min=1)
