"""Probe paths: a hand that searches for a plane, and smooth wandering within pose ranges.

An offset from a pose is six numbers in that image's own axes (lateral, depth, elevation): millimetres along them, then
degrees about them, turning about the image's centre.
"""

from dataclasses import astuple, dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.simulation.scanner import Shape

HEAD_RANGES = (15.0, 6.0, 25.0, 20.0, 46.0, 26.0)
"""The largest offsets, either way, of a scan of the head."""

_TREMOR = np.array([0.06, 0.04, 0.06, 0.08, 0.08, 0.08])
_DRIFT = np.array([0.6, 0.3, 0.35, 0.6, 0.8, 0.8])


class Phase(StrEnum):
    SEARCH = "search"
    APPROACH = "approach"
    SETTLED = "settled"
    FROZEN = "frozen"


@dataclass(frozen=True, eq=False)
class ProbePath:
    times_s: Numbers
    image_to_model: Matrix
    """(n, 4, 4)."""
    phases: tuple[Phase, ...]

    def __len__(self) -> int:
        return len(self.times_s)


@dataclass(frozen=True)
class Timing:
    """How long each phase lasts. Any may be 0."""

    search_s: float = 5.0
    approach_s: float = 4.0
    settled_s: float = 4.0
    frozen_s: float = 1.0

    def lasting(self, duration_s: float) -> "Timing":
        """The same phases in a scan of this length. Beyond twice their own, the search takes the rest."""
        lengths_s = np.array(astuple(self))
        lengths_s *= min(duration_s / lengths_s.sum(), 2.0)
        lengths_s[0] += duration_s - lengths_s.sum()
        return Timing(*lengths_s.tolist())


def offset_poses(image_to_model: Matrix, shape: Shape, offsets: ArrayLike) -> Matrix:
    """One pose moved by an offset, (6,), or by each of many, (n, 6)."""
    moves = np.asarray(offsets, dtype=float)
    frame = geometry.rigid(geometry.image_axes(image_to_model), geometry.image_centre(image_to_model, shape))
    local = geometry.rigid(Rotation.from_rotvec(moves[..., 3:], degrees=True).as_matrix(), moves[..., :3])
    return frame @ local @ np.linalg.solve(frame, image_to_model)


def random_poses(
    centre: Matrix, shape: Shape, count: int, rng: np.random.Generator, ranges: ArrayLike = HEAD_RANGES
) -> Matrix:
    """Independent poses, uniform within `ranges` of `centre`."""
    return offset_poses(centre, shape, rng.uniform(-1, 1, (count, 6)) * np.asarray(ranges))


def wandering_path(
    centre: Matrix,
    shape: Shape,
    duration_s: float,
    rng: np.random.Generator,
    *,
    fps: float = 30.0,
    ranges: ArrayLike = HEAD_RANGES,
    turn_s: float = 2.5,
) -> ProbePath:
    """A smooth path that spreads evenly within `ranges` of `centre` and changes course about every `turn_s`."""
    times_s = np.arange(round(duration_s * fps)) / fps
    offsets = _wander(times_s, turn_s, rng) * np.asarray(ranges)
    return ProbePath(times_s, offset_poses(centre, shape, offsets), (Phase.SEARCH,) * len(times_s))


def hand_path(
    target: Matrix,
    shape: Shape,
    rng: np.random.Generator,
    timing: Timing | None = None,
    *,
    fps: float = 30.0,
    ranges: ArrayLike = HEAD_RANGES,
    unsteadiness: float = 1.0,
) -> ProbePath:
    """Searches within `ranges` of `target`, closes in, holds it with a hand's tremor and drift, and freezes.

    `unsteadiness` scales the tremor and drift: about 10 is a shaking hand.
    """
    timing = timing or Timing()
    ends_s = np.cumsum(astuple(timing))
    times_s = np.arange(round(ends_s[-1] * fps)) / fps
    phases = tuple(list(Phase)[number] for number in np.searchsorted(ends_s, times_s + 1e-9, side="right"))
    moving_s = np.minimum(times_s, max(np.ceil(ends_s[2] * fps - 1e-6) - 1, 0) / fps)

    # The search keeps to one side of the plane, so that it does not find it by luck.
    away = _wander(moving_s, 2.0, rng) * 0.75
    away[:, 2] = rng.choice([-1, 1]) * (0.65 + 0.4 * away[:, 2])
    remaining = 1 - ease((moving_s + 1e-6 - ends_s[0]) / max(timing.approach_s, 1e-9))
    hand = _wander(moving_s, 1.3, rng) * _DRIFT + _wander(moving_s, 0.06, rng) * _TREMOR
    offsets = away * np.asarray(ranges) * remaining[:, None] + hand * unsteadiness
    return ProbePath(times_s, offset_poses(target, shape, offsets), phases)


def ease(progress: Numbers) -> Numbers:
    """0 up to a progress of 0, and 1 from 1 on, with a gentle start and stop between."""
    done = np.clip(progress, 0, 1)
    return done**2 * (3 - 2 * done)


def _wander(times_s: Numbers, turn_s: float, rng: np.random.Generator) -> Numbers:
    """Six smooth signals between -1 and 1, shape (n, 6)."""
    knots_s = np.arange(-2, times_s.max(initial=0) / turn_s + 3) * turn_s
    signals = CubicSpline(knots_s, rng.uniform(-1, 1, (len(knots_s), 6)))(times_s + rng.uniform(0, turn_s))
    # The spline overshoots its knots: round the peaks off instead of cutting them.
    return signals / (1 + signals**8) ** (1 / 8)
