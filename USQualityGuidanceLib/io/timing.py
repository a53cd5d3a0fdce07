"""Which frames of a source can be used, and when each was taken."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.problems import ProblemKind

SECONDS_PER_UNIT = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}

_RESTART_S = 1.0
_UNDEFINED_FROM_S = 1e15
"""PLUS writes the largest double for a time that it does not know."""
_STEPS_S = (1e-4, 3600.0)
"""The shortest usual step between frames that is believed, and the longest of any."""
_STRAY_GAP_S, _STRAY_GAP_STEPS, _MOST_STRAYS = 60.0, 100, 3


@dataclass(frozen=True, eq=False)
class Timeline:
    indices: NDArray[np.intp]
    """The usable frames, rising."""
    times_s: NDArray[np.float64] | None
    """One for each of `indices`, strictly rising from 0."""
    problems: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float | None:
        return None if self.times_s is None else float(self.times_s[-1])

    def between(self, start: int, stop: int | None) -> dict[int, float | None]:
        """The time of each usable frame with `start <= index < stop`, in order."""
        part = slice(*np.searchsorted(self.indices, [start, math.inf if stop is None else stop]))
        indices = self.indices[part].tolist()
        if self.times_s is None:
            return dict.fromkeys(indices)
        return dict(zip(indices, self.times_s[part].tolist(), strict=True))


def check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < math.inf:
        raise UsageError(f"the frame rate must be a positive number, not {fps}")


def make_timeline(
    count: int, stamps_s: ArrayLike | None, fps: float | None, has_image: NDArray[np.bool_] | None = None
) -> Timeline:
    """`stamps_s` is NaN where a frame has none. `fps` counts only where the source has no timing of its own."""
    check_fps(fps)
    indices = np.arange(count)
    problems = []
    if has_image is not None and not has_image.all():
        problems.append(f"{name_frames(indices[~has_image])} left out: the image is damaged or marked invalid")
        indices = indices[has_image]
    if len(indices) < 2:
        return Timeline(indices, None, tuple(problems))
    stamps = np.full(len(indices), np.nan) if stamps_s is None else np.asarray(stamps_s, np.float64)[indices]
    stamped = np.abs(stamps) < _UNDEFINED_FROM_S
    steps_s = np.abs(np.diff(stamps[stamped]))
    if steps_s.any():
        step_s = float(np.sort(steps_s[steps_s > 0])[(np.count_nonzero(steps_s) - 1) // 2])
        if _STEPS_S[0] <= step_s <= _STEPS_S[1]:
            if not stamped.all():
                problems.append(f"{name_frames(indices[~stamped])} left out: no timestamp")
            indices, stamps = _in_order(indices[stamped], stamps[stamped], problems)
            indices, stamps = _without_strays(indices, stamps, step_s, problems)
            return Timeline(indices, _without_jumps(indices, stamps, problems), tuple(problems))
        problems.append(f"its timestamps are not used: they put frames {step_s:.3g} s apart")
    if fps is None:
        return Timeline(indices, None, (*problems, ProblemKind.NO_TIMING.saying("give the frame rate with --fps")))
    assumed = ProblemKind.ASSUMED_TIMING.saying(f"{fps:g} frames a second")
    return Timeline(indices, (indices - indices[0]) / fps, (*problems, assumed))


def without_unset(stamps_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN for each 0 that stands for no timestamp: one that the clock did not go on from."""
    following = np.append(stamps_s[1:], np.nan)
    steps_s = np.diff(stamps_s[np.abs(stamps_s) < _UNDEFINED_FROM_S])
    soon_s = max(_RESTART_S, 10 * float(np.median(steps_s))) if len(steps_s) else np.inf
    goes_on = np.isnan(following) | ((following > 0) & (following <= soon_s))
    return np.where((stamps_s == 0) & ~goes_on, np.nan, stamps_s)


def name_frames(indices: NDArray[np.intp]) -> str:
    listed = ", ".join(map(str, indices[:8]))
    if len(indices) == 1:
        return f"frame {listed}"
    return f"frames {listed}" + (f" and {len(indices) - 8} more" if len(indices) > 8 else "")


def _in_order(
    indices: NDArray[np.intp], stamps: NDArray[np.float64], problems: list[str]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    if (np.diff(stamps) <= 0).any():
        # A clock that restarts stays low, unlike one stray stamp: the frames after it are kept, past a gap.
        restarts = np.flatnonzero(np.maximum(stamps[2:-1], stamps[3:]) < np.minimum(stamps[:-3], stamps[1:-2])) + 2
        restarts = restarts[stamps[restarts] < stamps[restarts - 1] - _RESTART_S]
        runs = (stamps[restarts - 2] < stamps[restarts - 1]) & (stamps[restarts] < stamps[restarts + 1])
        restarts = restarts[runs]
        if len(restarts):
            problems.append(f"the clock restarts at {name_frames(indices[restarts])}: read as a {_RESTART_S:g} s gap")
            shifts = np.zeros(len(stamps))
            shifts[restarts] = stamps[restarts - 1] - stamps[restarts] + _RESTART_S
            stamps = stamps + np.cumsum(shifts)
        rising = _longest_rise(stamps)
        if not rising.all():
            problems.append(f"{name_frames(indices[~rising])} left out: timestamp repeated or out of order")
        indices, stamps = indices[rising], stamps[rising]
    return indices, stamps


def _without_strays(
    indices: NDArray[np.intp], stamps: NDArray[np.float64], step_s: float, problems: list[str]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """A wild stamp at either end is still in order, but a long gap parts it from the rest."""
    most = min(_MOST_STRAYS, (len(stamps) - 1) // 2)
    after_gaps = np.flatnonzero(np.diff(stamps) > max(_STRAY_GAP_S, _STRAY_GAP_STEPS * step_s)) + 1
    start = after_gaps[after_gaps <= most].max(initial=0)
    stop = after_gaps[after_gaps >= len(stamps) - most].min(initial=len(stamps))
    if stop - start < len(stamps):
        strays = np.concatenate([indices[:start], indices[stop:]])
        problems.append(f"{name_frames(strays)} left out: timestamp far from all the others")
    return indices[start:stop], stamps[start:stop]


def _without_jumps(indices: NDArray[np.intp], stamps: NDArray[np.float64], problems: list[str]) -> NDArray[np.float64]:
    """Times from 0. A computer that sets its clock during a scan does not make the scan last for years."""
    steps_s = np.diff(stamps, prepend=stamps[0])
    jumps = steps_s > _STEPS_S[1]
    if not jumps.any():
        return stamps - stamps[0]
    problems.append(f"the clock jumps at {name_frames(indices[jumps])}: read as a {_RESTART_S:g} s gap")
    return np.cumsum(np.where(jumps, _RESTART_S, steps_s))


def _longest_rise(stamps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The longest strictly rising subsequence, so that one wild stamp costs one frame and not all that follow."""
    ends: list[float] = []
    lengths = []
    for stamp in reversed(stamps.tolist()):
        place = bisect_left(ends, -stamp)
        ends[place : place + 1] = [-stamp]
        lengths.append(place + 1)
    keep = np.zeros(len(stamps), bool)
    wanted = len(ends)
    for position, length in enumerate(reversed(lengths)):
        if length == wanted:
            keep[position] = True
            wanted -= 1
    return keep
