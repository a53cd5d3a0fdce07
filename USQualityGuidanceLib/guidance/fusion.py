"""Registers a tracker to the fetal model, from the poses that the images give."""

from collections import deque

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Matrix, Points
from USQualityGuidanceLib.guidance.planes import half_size_mm

WINDOW_S = 9.0
"""A move of the fetus is followed once it fills half of this."""
_SAMPLE_EVERY_S = 0.06
_FIT_EVERY_S = 0.25
_FEWEST_SAMPLES = 12
_ARM_MM = 25.0
_WORST_FIT_MM = 12.0


def _cross(plane: Numbers) -> Points:
    """Four points around the image's centre. Their size is fixed, since the image's own is only estimated."""
    arms = plane[1:] * _ARM_MM / half_size_mm(plane)[:, None]
    return plane[0] + np.vstack([arms, -arms])


class TrackerFusion:
    def __init__(self) -> None:
        self.reference_to_model: Matrix | None = None
        """None until enough frames agree on one."""
        self._samples: deque[tuple[float, Points, Points, float]] = deque()
        self._fitted_s = -np.inf

    def add(self, time_s: float, in_reference: Numbers, in_model: Numbers, confidence: float) -> None:
        """One frame's plane by the tracker, and by the image."""
        if self._samples and time_s < self._samples[-1][0]:
            self._samples.clear()
            self._fitted_s = -np.inf
        if self._samples and time_s - self._samples[-1][0] < _SAMPLE_EVERY_S:
            return
        self._samples.append((time_s, _cross(in_reference), _cross(in_model), confidence))
        while time_s - self._samples[0][0] > WINDOW_S and len(self._samples) > _FEWEST_SAMPLES:
            self._samples.popleft()
        if len(self._samples) >= _FEWEST_SAMPLES and time_s - self._fitted_s >= _FIT_EVERY_S:
            self._fitted_s = time_s
            self._fit()

    def _fit(self) -> None:
        """Reweighted least squares that settles on the majority. While there is none, the last registration stays."""
        _, tracked, seen, confidence = map(np.array, zip(*self._samples, strict=True))
        source, target = tracked.reshape(-1, 3), seen.reshape(-1, 3)
        weights = trust = confidence + 0.01
        for _ in range(6):
            fitted = geometry.fit_rigid(source, target, np.repeat(weights, 4))
            errors_mm = (
                np.linalg.norm(geometry.transform_points(fitted, source) - target, axis=1).reshape(-1, 4).mean(1)
            )
            typical_mm = float(np.median(errors_mm))
            weights = trust / (1 + (errors_mm / (1.5 * typical_mm + 0.5)) ** 2) ** 2
        if typical_mm <= _WORST_FIT_MM:
            self.reference_to_model = fitted
