"""How well guidance does on frames whose poses are known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, Points
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.planes import half_size_mm, pose_of, top_centre
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.guidance.surveying import usable_frames

RANKS = 20
_FINE_SHAPE = (1000, 1000)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry a frame. A frame without a pose has infinite errors, and so counts as a miss."""

    found: NDArray[np.bool_]
    """(n, RANKS): whether any of the first so many landmarks is near the true probe position."""
    errors: Numbers
    """(n, 3): of the probe position and of the corners in mm, and the angle in degrees."""
    confidence: Numbers | None = None

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        rated = [part.confidence for part in parts if part.confidence is not None]
        found, errors = np.concatenate([part.found for part in parts]), np.concatenate([part.errors for part in parts])
        return cls(found, errors, np.concatenate(rated) if len(rated) == len(parts) else None)

    @property
    def recall(self) -> Numbers:
        """In per cent, at 1 to `RANKS`."""
        return 100 * self.found.mean(axis=0)

    def summary(self) -> dict[str, float]:
        """Shares are in per cent."""
        position_mm = self.errors[:, 0]
        figures = {"frames": len(position_mm), "with_pose": 100 * np.isfinite(position_mm).mean()}
        figures |= {f"recall_at_{rank}": self.recall[rank - 1] for rank in (1, 5, 10, 20)}
        figures["within_15_mm"] = 100 * (position_mm <= HIT_RADIUS_MM).mean()
        names = ("median_position_mm", "median_corner_mm", "median_angle_deg")
        figures |= dict(zip(names, np.median(self.errors, axis=0), strict=True))
        if self.confidence is not None:
            figures["mean_confidence"] = 100 * self.confidence.mean()
        return {name: value if name == "frames" else round(float(value), 1) for name, value in figures.items()}


def found_by_rank(ranked: Sequence[int], positions_mm: Points, truth_mm: Points) -> NDArray[np.bool_]:
    """(RANKS,): the paper's test of one query, for each N."""
    near = np.zeros(RANKS, bool)
    near[: len(ranked)] = np.linalg.norm(positions_mm[list(ranked[:RANKS])] - truth_mm, axis=1) <= HIT_RADIUS_MM
    return np.logical_or.accumulate(near)


def _errors(pose: Numbers | None, truth: Numbers, shape: Sequence[int]) -> list[float]:
    if pose is None:
        return [np.inf] * 3
    distances = (geometry.position_error_mm(pose, truth, shape), geometry.corner_error_mm(pose, truth, shape))
    return [*map(float, distances), float(geometry.angle_deg(pose, truth))]


def plain_retrieval(landmarks: Floats, landmark_planes: Numbers, queries: Floats, query_planes: Numbers) -> Outcomes:
    """The paper's method: landmarks ranked by the distance between unit descriptors, and the first one's pose."""
    found, errors = [], []
    for query, plane in zip(queries, query_planes, strict=True):
        ranked = np.argsort(-(landmarks @ query))[:RANKS].tolist()
        found.append(found_by_rank(ranked, top_centre(landmark_planes), top_centre(plane)))
        pose, truth = (pose_of(each, half_size_mm(each), _FINE_SHAPE) for each in (landmark_planes[ranked[0]], plane))
        errors.append(_errors(pose, truth, _FINE_SHAPE))
    return Outcomes(np.array(found), np.array(errors))


def measure(locator: Locator, recordings: Iterable[Recording]) -> Outcomes:
    """What `usqg locate` answers. The recordings' Reference frame must be the set's; their poses are kept from it."""
    rows = []
    for recording in recordings:
        locator.reset()
        for frame, truth in usable_frames(recording):
            estimate, shape = locator.push(replace(frame, image_to_reference=None)), frame.pixels.shape
            listed = () if estimate.image_to_model is None else estimate.landmarks
            found = found_by_rank(listed, locator.landmarks.positions_mm, geometry.probe_position(truth, shape))
            rows.append((found, _errors(estimate.image_to_model, truth, shape), estimate.confidence))
    return Outcomes(*map(np.array, zip(*rows, strict=True)))
