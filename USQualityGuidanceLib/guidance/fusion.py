"""Keeps a tracker registered to the fetal model, from the poses that the images give."""

from collections import deque
from dataclasses import replace

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.results import TrackerProblem
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.guidance.planes import half_size_mm
from USQualityGuidanceLib.guidance.registration import HALF_TURNS, Fit, Pairs, cross_of, frame_of

WINDOW_S = 9.0
"""A move of the fetus is followed once it fills half of this."""
_HALF_LIFE_S = 30.0
"""Of the trust in a registration that no image confirms, since the fetus may have moved meanwhile."""
_SAMPLE_EVERY_S = 0.06
_FIT_EVERY_S, _CHECK_EVERY_S = 0.25, 1.5
_FEWEST_SAMPLES = 12
_WORST_FIT_MM = 12.0
_LEAST_FAULT_MM = 10.0


def _clearly_better(fit: Fit, other: Fit, times: float = 1.5) -> bool:
    return times * fit.error_mm + 0.7 < other.error_mm


class TrackerFusion:
    def __init__(self, mirror: Matrix | None = None) -> None:
        """`mirror` is a head's own, through its midline. The images then leave open which side the probe is on."""
        self.reference_to_model: Matrix | None = None
        """None until enough frames agree on one, and while there is a `problem`."""
        self.problem: TrackerProblem | None = None
        self.side_open = mirror is not None
        self._sides = [np.eye(4)] if mirror is None else [np.eye(4), mirror]
        self.side = self._sides[0]
        """Takes an image's own pose to the side that the probe's motion shows."""
        self._samples: deque[tuple[float, Matrix, Numbers, float]] = deque()
        self._fitted_s = self._checked_s = self._registered_s = -np.inf
        self._confidence = 0.0
        self._suspected: Fit | None = None

    def confidence_at(self, time_s: float) -> float:
        """In a pose by the tracker alone."""
        return self._confidence * 0.5 ** (abs(time_s - self._registered_s) / _HALF_LIFE_S)

    def add(self, time_s: float, in_reference: Numbers, in_model: Numbers, confidence: float) -> None:
        """One frame's plane by the tracker, and by the image alone."""
        if self._samples and time_s < self._samples[-1][0]:
            self._samples.clear()
            self._fitted_s = self._checked_s = -np.inf
        if self._samples and time_s - self._samples[-1][0] < _SAMPLE_EVERY_S:
            return
        seen = cross_of(in_model, half_size_mm(in_reference))
        self._samples.append((time_s, frame_of(in_reference), seen, confidence))
        while time_s - self._samples[0][0] > WINDOW_S and len(self._samples) > _FEWEST_SAMPLES:
            self._samples.popleft()
        if len(self._samples) >= _FEWEST_SAMPLES and time_s - self._fitted_s >= _FIT_EVERY_S:
            self._fitted_s = time_s
            self._register(time_s)

    def _register(self, time_s: float) -> None:
        """While the poses agree on no registration, the last one stays."""
        _, tracked, seen, confidence = map(np.array, zip(*self._samples, strict=True))
        pairs = Pairs(tracked, seen, confidence + 0.01, scaled=len(self._sides) > 1)
        by_side = [replace(pairs, seen=geometry.transform_points(side, seen)) for side in self._sides]
        fits = [each.fit() for each in by_side]
        if time_s - self._checked_s >= _CHECK_EVERY_S:
            self._checked_s = time_s
            self._check(by_side, min(fits, key=lambda fit: fit.error_mm))
        if self.problem is not None:
            self.reference_to_model, self.side, self.side_open = None, self._sides[0], len(self._sides) > 1
            return
        if len(fits) > 1:
            for side, fit, other in zip(self._sides, fits, fits[::-1], strict=True):
                if _clearly_better(fit, other) and self._suspected is None:
                    self.side, self.side_open = side, False
        fit = fits[self.side is not self._sides[0]]
        if fit.error_mm <= _WORST_FIT_MM:
            self.reference_to_model, self._registered_s = fit.reference_to_model, time_s
            self._confidence = float(np.average(confidence, weights=fit.weights))

    def _check(self, by_side: list[Pairs], plain: Fit) -> None:
        """A problem is reported once two checks in a row find it, and until the probe's motion refutes it."""
        if self.problem is not None and self._suspected is not None:
            if all(_clearly_better(plain, pairs.fit(self._suspected.correction), 1.2) for pairs in by_side):
                self.problem = self._suspected = None
            return
        if plain.error_mm < 0.25 * _LEAST_FAULT_MM:
            self._suspected = None
            return
        starts = [(pairs.fit(turn, rounds=2), pairs) for pairs in by_side for turn in (None, *HALF_TURNS)]
        start, pairs = min(starts, key=lambda entry: entry[0].error_mm)
        best = pairs.recalibrated(start)
        faulty = _clearly_better(best, plain) and best.correction_mm > _LEAST_FAULT_MM and best.error_mm < _WORST_FIT_MM
        if faulty and self._suspected is not None:
            flipped = best.correction[2, 2] < 0 or best.correction[0, 0] < 0
            self.problem = TrackerProblem.MIRRORED if flipped else TrackerProblem.CALIBRATION
        self._suspected = best if faulty else None
