"""Causal filters over time. All follow a jump at once."""

from collections import deque

import numpy as np
from scipy.spatial.distance import cdist

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.guidance.search import Candidates

_TEMPERATURE = 0.12
_STEP = 0.12
"""In image widths: how far the candidates of one frame may lie from those of the last."""
_JUMP_CHANCE = 0.0005
_GAINS = np.array([1.0, 0.7, 0.5, 0.33, 0.2])[:, None]
_MEMORY = 0.06
_REST_S, _REST_MM, _CUT_MM = 0.8, 3.0, 12.0


class BeliefFilter:
    """The forward pass of a hidden Markov model over the candidates: of two places that look alike, keep to the one."""

    def __init__(self, width_mm: float) -> None:
        self._step_mm = _STEP * width_mm
        self._last: tuple[Numbers, Numbers] | None = None

    def update(self, found: Candidates) -> Numbers:
        """Each candidate's probability."""
        belief = np.exp((found.distances[0] - found.distances.astype(float)) / _TEMPERATURE)
        if self._last is not None:
            poses, before = self._last
            belief *= np.exp(-cdist(found.poses[:, :9], poses) / self._step_mm) @ before + _JUMP_CHANCE
        belief /= belief.sum()
        self._last = found.poses[:, :9], belief
        return belief


class MotionFilter:
    """Alpha-beta filters of several gains, of which the one that has lately predicted best answers.

    They carry a velocity, so a steady sweep has no lag; and the choice suits any frame rate and any hand.
    """

    def __init__(self, pose: Numbers, width_mm: float) -> None:
        self._poses = np.tile(pose, (len(_GAINS), 1))
        self._velocities = np.zeros_like(self._poses)
        self._misses = np.zeros(len(_GAINS))
        self._jump_mm = 0.25 * width_mm

    def update(self, pose: Numbers, step_s: float) -> Numbers:
        predicted = self._poses + self._velocities * step_s
        surprise = pose - predicted
        misses_mm = np.linalg.norm(surprise, axis=1)
        if misses_mm.min() > self._jump_mm:
            self._poses[:], self._velocities[:] = pose, 0
            return pose
        self._misses += _MEMORY * (misses_mm - self._misses)
        self._poses = predicted + _GAINS * surprise
        # Frames that arrive in a burst would otherwise look like a great speed.
        self._velocities += 0.6 * _GAINS**2 / (2 - _GAINS) * surprise / max(step_s, 0.01)
        return self._poses[self._misses.argmin()].copy()


class MotionWatch:
    """Whether the probe is on its way. A still shows no motion, and nor does the first image after a cut."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Numbers]] = deque()
        self._began_s: float | None = None

    def is_moving(self, plane: Numbers, time_s: float | None) -> bool:
        """A scan starts on its way."""
        if time_s is None:
            return False
        self._began_s = time_s if self._began_s is None else self._began_s
        while self._recent and not 0 < time_s - self._recent[0][0] <= _REST_S:
            self._recent.popleft()
        if self._recent and np.linalg.norm(plane - self._recent[-1][1]) > _CUT_MM:
            self._recent.clear()
        self._recent.append((time_s, plane))
        return abs(time_s - self._began_s) < _REST_S / 2 or bool(np.linalg.norm(plane - self._recent[0][1]) > _REST_MM)
