"""Which planes of an exam have been held, which one to look for now, and what each took."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.live_summary import HeldClip, LiveSummary, PlaneRecord
from USQualityGuidanceLib.pipeline.live.types import ChecklistRow, LiveChecklist, Mark

HOLD_S = 1.0
"""For how long a plane's clips must stay good. One lucky clip ticks nothing off."""
_SLACK_S = 0.002


class Moment(NamedTuple):
    time_s: float
    """From the run's first frame."""
    path_mm: float | None = None
    """How far the tracked probe has gone by then. None until there is one."""


@dataclass
class _Hold:
    """An unbroken stretch of good clips of one plane."""

    plane: str
    first_end_s: float
    best: ClipScore
    counted_s: float = 0.0
    ticked: bool = False
    """Whether this is the hold that ticked its plane off."""


class Checklist:
    """Any thread may call it. The clips it takes are timed from the start of the run, as by `in_run`."""

    def __init__(self, planes: Sequence[str]) -> None:
        self._records = {plane: PlaneRecord() for plane in planes}
        self._marks = dict.fromkeys(planes, Mark.MISSING)
        self._current = planes[0]
        self._passed: list[str] = []
        """The planes ticked off or skipped, the latest last."""
        self._asked_again_s: dict[str, float] = {}
        self._hold: _Hold | None = None
        self._last_end_s: float | None = None
        self._search_start = Moment(0.0)
        self._ticks = 0
        self._lock = threading.Lock()

    def take(self, clip: ClipScore, path_mm: float | None = None) -> None:
        """The next clip, and how far the tracked probe had gone at its end."""
        start_s, end_s = clip.start_s or 0.0, clip.end_s or 0.0
        with self._lock:
            follows = self._last_end_s is not None and start_s < self._last_end_s
            added_s = end_s - (self._last_end_s or 0.0) if follows else 0.0
            self._last_end_s = end_s
            plane = clip.plane or next(iter(self._records))  # A model whose plane has no name judges only that one.
            judged = clip.state is State.OK and plane in self._records
            if judged and clip.flagged:
                self._note_misses(plane, clip, added_s)
            if not judged or clip.flagged or start_s < self._asked_again_s.get(plane, 0.0):
                self._hold = None
                return
            if self._hold is None or self._hold.plane != plane or not follows:
                self._hold = _Hold(plane, end_s, clip)
            self._go_on_holding(self._hold, clip, Moment(end_s, path_mm))

    def skip(self, now: Moment) -> None:
        """Gives up the plane that is looked for. With none left it repeats the last, so that one pedal does both."""
        with self._lock:
            if self._current:
                self._end_search(self._current, now)
                self._records[self._current] = replace(self._records[self._current], skipped=True)
                self._pass(self._current, Mark.SKIPPED)
            else:
                self._go_back(now)

    def repeat(self, now: Moment) -> None:
        """Goes back to the plane last ticked off or skipped. What it has earned stays in its record."""
        with self._lock:
            self._go_back(now)

    def shown(self) -> LiveChecklist:
        with self._lock:
            rows = tuple(ChecklistRow(plane, mark, self._records[plane]) for plane, mark in self._marks.items())
            return LiveChecklist(rows, self._current, self._ticks)

    def records(self, now: Moment) -> dict[str, PlaneRecord]:
        """With the search that is under way."""
        with self._lock:
            records = dict(self._records)
            if self._current:
                records[self._current] = self._searched(records[self._current], now)
            return records

    def _note_misses(self, plane: str, clip: ClipScore, added_s: float) -> None:
        missed_s = dict(self._records[plane].missed_s)
        for criterion in clip.failed or filter(None, [clip.detail]):  # Release 0.1.0 named one cause, in `detail`.
            missed_s[criterion] = round(missed_s.get(criterion, 0.0) + added_s, 3)
        self._records[plane] = replace(self._records[plane], missed_s=missed_s)

    def _go_on_holding(self, hold: _Hold, clip: ClipScore, now: Moment) -> None:
        plane, held_s = hold.plane, now.time_s - hold.first_end_s
        hold.best = max(hold.best, clip, key=merit)
        if held_s < HOLD_S - _SLACK_S:
            return
        if self._marks[plane] is not Mark.DONE:
            self._end_search(plane, now)
            self._pass(plane, Mark.DONE)
            self._ticks += 1
            hold.ticked = True
        if hold.ticked:  # Holding a plane for longer must not count against the next.
            self._start_search(now)
        record = self._records[plane]
        self._records[plane] = replace(
            record,
            reached_s=round(now.time_s, 3) if record.reached_s is None else record.reached_s,
            held_s=round(record.held_s + held_s - hold.counted_s, 3),
            best=record.best if record.best and merit(record.best) >= merit(hold.best) else held_clip(hold.best),
        )
        hold.counted_s = held_s

    def _go_back(self, now: Moment) -> None:
        if not self._passed:
            return
        if self._current:
            self._end_search(self._current, now)
        plane = self._current = self._passed.pop()
        self._marks[plane], self._asked_again_s[plane], self._search_start = Mark.MISSING, now.time_s, now
        self._records[plane] = replace(self._records[plane], repeats=self._records[plane].repeats + 1)

    def _pass(self, plane: str, mark: Mark) -> None:
        self._marks[plane] = mark
        self._passed = [*(other for other in self._passed if other != plane), plane]
        if plane == self._current:
            self._current = next((other for other, its in self._marks.items() if its is Mark.MISSING), "")

    def _end_search(self, plane: str, now: Moment) -> None:
        """The time and the path since the last search ended count for `plane`, whichever was asked for."""
        self._records[plane] = self._searched(self._records[plane], now)
        self._start_search(now)

    def _start_search(self, now: Moment) -> None:
        """A clip may come after a key that was pressed later than its end."""
        self._search_start = max(now, self._search_start, key=lambda moment: moment.time_s)

    def _searched(self, record: PlaneRecord, now: Moment) -> PlaneRecord:
        start = self._search_start
        if record.reached_s is not None:
            return record
        record = replace(record, search_s=round(record.search_s + max(now.time_s - start.time_s, 0.0), 3))
        if now.path_mm is None:
            return record
        gone_mm = max(now.path_mm - (start.path_mm or 0.0), 0.0)
        return replace(record, path_length_mm=round((record.path_length_mm or 0.0) + gone_mm, 1))


def merit(clip: ClipScore | HeldClip) -> tuple[float, float]:
    """Higher is better. Quality comes first, since each plane's anomaly has a scale of its own."""
    return clip.quality or 0.0, -(clip.anomaly or 0.0)


def in_run(clip: ClipScore, offset_s: float) -> ClipScore:
    """Timed from the start of the run, and named by its file alone, so that the folder may move."""
    start_s, end_s = (clip.start_s or 0.0) + offset_s, (clip.end_s or 0.0) + offset_s
    return replace(clip, source=_file_of(clip), start_s=start_s, end_s=end_s, gaze=())


def clips_in_run(clips: Iterable[ClipScore], summary: LiveSummary) -> list[ClipScore]:
    offsets_s = {part.file: part.start_s for part in summary.recordings}
    return [in_run(clip, offsets_s.get(_file_of(clip), summary.duration_s)) for clip in clips]


def planes_from_clips(clips: Iterable[ClipScore], summary: LiveSummary) -> dict[str, PlaneRecord]:
    """For a run of release 0.1.0, which had one plane, that of its model, and kept no checklist."""
    checklist = Checklist([summary.model])
    for clip in clips:
        checklist.take(clip)
    return checklist.records(Moment(summary.duration_s))


def _file_of(clip: ClipScore) -> str:
    return clip.source.replace("\\", "/").rpartition("/")[2]


def held_clip(clip: ClipScore) -> HeldClip:
    times_s = round(clip.start_s or 0.0, 3), round(clip.end_s or 0.0, 3)
    quality, anomaly = float(clip.quality or 0.0), float(clip.anomaly or 0.0)
    return HeldClip(clip.source, clip.first_frame or 0, clip.last_frame or 0, *times_s, quality, anomaly)
