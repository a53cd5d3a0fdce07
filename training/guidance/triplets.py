"""The paper's self-supervision: triplets from a KD-tree of probe positions, and its two losses."""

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


class TripletSampler:
    """A positive lies within `radius_mm` of the anchor's probe position, and a negative outside it, on one subject."""

    def __init__(self, positions_mm: Points, subjects: NDArray[np.int64], radius_mm: float = HIT_RADIUS_MM) -> None:
        # A fourth coordinate keeps the subjects out of each other's reach.
        self._points = np.column_stack([positions_mm, subjects * 3 * radius_mm])
        self._tree, self._subjects, self._radius_mm = KDTree(self._points), subjects, radius_mm
        near = self._tree.query_ball_point(self._points, radius_mm, return_length=True)
        self._anchors = np.flatnonzero((near > 1) & (near < np.bincount(subjects)[subjects]))
        if not len(self._anchors):
            raise UsageError(f"triplets need probe positions both within and beyond {radius_mm:g} mm of each other")

    def draw(self, count: int, rng: Generator) -> NDArray[np.int64]:
        """(3, count) frame numbers: anchors, positives and negatives."""
        triplets = []
        for anchor in rng.choice(self._anchors, count):
            inside = self._tree.query_ball_point(self._points[anchor], self._radius_mm, return_sorted=True)
            outside = self._subjects == self._subjects[anchor]
            outside[inside] = False
            inside.remove(anchor)
            triplets.append((anchor, rng.choice(inside), rng.choice(np.flatnonzero(outside))))
        return np.array(triplets).T


def triplet_loss(anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Equation 5, with Euclidean distances."""
    return functional.triplet_margin_loss(anchor, positive, negative, margin=MARGIN)


def infonce_loss(anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Equation 6: the cross-entropy of picking the positive from the pair."""
    logits = torch.stack([(anchor * positive).sum(dim=1), (anchor * negative).sum(dim=1)], dim=1) / TEMPERATURE
    return -logits.log_softmax(dim=1)[:, 0].mean()


LOSSES = {"triplet": triplet_loss, "infonce": infonce_loss}
