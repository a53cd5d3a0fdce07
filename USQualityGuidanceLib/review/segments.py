"""Turns a recording's overlapping scored windows of one plane into clips that share no frame."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State

WINDOW_S = 2.0
LONGEST_CLIP_S = 6.0
"""Longer runs are cut into equal parts, flagged or not, so that one verdict can speak for a whole clip."""


@dataclass(frozen=True)
class Segment:
    first_frame: int
    last_frame: int
    start_s: float | None
    end_s: float | None
    flagged: bool
    anomaly: float | None
    """Of the worst window of the same kind that shares frames with it, as are `quality` and `failed`."""
    quality: float | None
    failed: tuple[str, ...] = ()

    @property
    def length(self) -> float:
        """In 2 s windows. A still counts as one."""
        if self.start_s is None or self.end_s is None:
            return 1.0
        return max(1.0, (self.end_s - self.start_s) / WINDOW_S)


def merge_windows(scores: Iterable[ClipScore]) -> list[Segment]:
    """One recording's flagged runs, and the unflagged runs that touch none of them, in frame order."""
    windows = [
        Segment(
            row.first_frame,
            row.last_frame,
            row.start_s,
            row.end_s,
            bool(row.flagged),
            row.anomaly,
            row.quality,
            row.failed,
        )
        for row in scores
        if row.state == State.OK and row.first_frame is not None and row.last_frame is not None
    ]
    windows.sort(key=lambda window: (window.first_frame, window.last_frame))
    flagged = list(_runs(window for window in windows if window.flagged))
    starts, ends = [run[0].first_frame for run in flagged], [_last_frame(run) for run in flagged]

    def is_clear(window: Segment) -> bool:
        before = bisect.bisect_right(starts, window.last_frame)
        return before == 0 or ends[before - 1] < window.first_frame

    runs = [*flagged, *_runs(filter(is_clear, windows))]
    return sorted((part for run in runs for part in _parts(run)), key=lambda part: part.first_frame)


def _last_frame(run: Sequence[Segment]) -> int:
    return max(window.last_frame for window in run)


def _runs(windows: Iterable[Segment]) -> Iterator[list[Segment]]:
    run: list[Segment] = []
    reach = -1
    for window in windows:
        if run and window.first_frame > reach:
            yield run
            run = []
        run.append(window)
        reach = max(reach, window.last_frame)
    if run:
        yield run


def _parts(run: Sequence[Segment]) -> Iterator[Segment]:
    first, stop = run[0].first_frame, _last_frame(run) + 1
    known = {window.last_frame: window.end_s for window in run} | {window.first_frame: window.start_s for window in run}
    timed = sorted((frame, time_s) for frame, time_s in known.items() if time_s is not None)
    frames, times_s = np.array(timed, dtype=float).reshape(-1, 2).T

    def time_of(frame: int) -> float | None:
        return round(float(np.interp(frame, frames, times_s)), 4) if timed else None

    edges = [first, stop]
    if timed and times_s[-1] - times_s[0] > LONGEST_CLIP_S:
        count = math.ceil((times_s[-1] - times_s[0]) / LONGEST_CLIP_S)
        cuts = np.interp(np.linspace(times_s[0], times_s[-1], count + 1)[1:-1], times_s, frames)
        edges = sorted({first, stop, *(math.ceil(cut) for cut in cuts)})
    firsts = [window.first_frame for window in run]
    reach = np.maximum.accumulate([window.last_frame for window in run]).tolist()
    for start, end in itertools.pairwise(edges):
        touching = run[bisect.bisect_left(reach, start) : bisect.bisect_left(firsts, end)]
        worst = max(touching, key=lambda window: window.anomaly or 0.0)
        yield replace(worst, first_frame=start, last_frame=end - 1, start_s=time_of(start), end_s=time_of(end - 1))
