"""The two jobs on a live run's frames. Each runs in a lane of its own, so a slow one never delays the other."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import probe_position
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.direction_table import direction_row
from USQualityGuidanceLib.pipeline.live.checklist import Checklist, in_run, merit
from USQualityGuidanceLib.pipeline.live.measures import Latencies, PathLength
from USQualityGuidanceLib.pipeline.live.record import RecordedFrame, Recorder
from USQualityGuidanceLib.pipeline.live.types import BestClip, LiveClip, LiveEvent, LivePose
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.quality.clip import CLIP_S, HOP_S
from USQualityGuidanceLib.quality.model import QualityModel

LIVE_HOP_S = HOP_S / 3
"""Six clips a second, of which every third is one of the file's."""
_THUMBNAIL_WIDTH = 200


@dataclass(frozen=True)
class Outlets:
    recorder: Recorder
    latencies: Latencies
    tell: Callable[[LiveEvent], None]
    drop: Callable[[RecordedFrame], None]


class _HurriedScorer(ClipScorer):
    """Cutting is cheap and scoring is not. So a slow model skips whole clips, and those it scores lack no frame."""

    def push_in_time(self, frame: Frame, due_s: float) -> Iterator[ClipScore | None]:
        """None for each clip that is skipped because `due_s` has passed. The clip before a freeze never is."""
        for window in self._cutter.push(frame):
            late = time.perf_counter() > due_s and window.state is State.OK and not window.before_freeze
            yield None if late else self._score(window)


class LiveQuality:
    def __init__(self, model: QualityModel, checklist: Checklist, outlets: Outlets, patience_s: float) -> None:
        self._model, self._checklist, self._outlets, self._patience_s = model, checklist, outlets, patience_s
        self._scorer: _HurriedScorer | None = None
        self._recent: deque[RecordedFrame] = deque()
        self._best: ClipScore | None = None
        self.clips = 0
        self.time_to_plane_s: float | None = None

    def push(self, recorded: RecordedFrame) -> None:
        live, recent = recorded.live, self._recent
        if recent and (recent[-1].part, recent[-1].live.connection) != (recorded.part, live.connection):
            self.finish()
        if self._scorer is None:
            source = self._outlets.recorder.path_of(recorded.part)
            self._scorer = _HurriedScorer(self._model, source, hop_s=LIVE_HOP_S, simulated=live.simulated)
        for clip in self._scorer.push_in_time(live.picture_as(recorded.in_part), live.arrived_s + self._patience_s):
            if clip is None:
                self._outlets.drop(recorded)
            else:
                self._report(clip)
                self._outlets.latencies.add(time.perf_counter() - live.arrived_s)
        recent.append(recorded)
        while (live.frame.time_s or 0.0) - (recent[0].live.frame.time_s or 0.0) > CLIP_S:
            recent.popleft()

    def finish(self) -> None:
        """Ends the clip in progress. The next frame starts another."""
        scorer, self._scorer = self._scorer, None
        for clip in scorer.finish() if scorer else ():
            self._report(clip)
        self._recent.clear()

    def _report(self, clip: ClipScore) -> None:
        index = (clip.last_frame or 0) + self._recent[-1].part.first_frame
        at_end = min(self._recent, key=lambda recorded: abs(recorded.live.frame.index - index))
        last, time_s = at_end.live, at_end.live.frame.time_s or 0.0
        self._checklist.take(in_run(clip, at_end.part.start_s), at_end.path_mm)
        self._outlets.tell(LiveClip(clip, last.frame.pixels.shape, last.arrived_s, last.timestamp_s))
        self._outlets.recorder.add_clip(clip)
        self.clips += 1
        if clip.flagged is False and self.time_to_plane_s is None:
            self.time_to_plane_s = time_s
        if clip.anomaly is not None and (self._best is None or merit(clip) > merit(self._best)):
            self._best = clip
            height, width = last.frame.pixels.shape
            size = (_THUMBNAIL_WIDTH, min(max(1, height * _THUMBNAIL_WIDTH // width), 2 * _THUMBNAIL_WIDTH))
            self._outlets.tell(BestClip(clip, time_s, cv2.resize(last.frame.pixels, size)))


class LiveGuidance:
    def __init__(self, locator: Locator, outlets: Outlets) -> None:
        self._locator, self._outlets = locator, outlets
        self._run: object = None
        self.target: Target | None = None
        self.time_to_target_s: float | None = None
        self.shown = True
        """False while exam mode hides the directions."""
        self.path = PathLength(step_mm=5.0)

    def aim_at(self, name: str | None) -> None:
        target = self._locator.landmarks.target(name) if name else None
        if target is not self.target:
            self.target, self.time_to_target_s = target, None

    def push(self, recorded: RecordedFrame) -> None:
        live, target = recorded.live, self.target
        frame, shape = live.picture_as(live.frame), live.frame.pixels.shape
        if (run := (recorded.part, live.connection)) != self._run:
            self._run = run
            self._locator.restart()
        pose = self._locator.push(frame)
        directions = None if target is None else directions_to(target, pose, shape)
        self._outlets.tell(LivePose(pose, shape, live.arrived_s, directions, live.timestamp_s))
        self._outlets.latencies.add(time.perf_counter() - live.arrived_s)
        self._outlets.recorder.add_pose(pose, live.simulated)
        if directions is not None:
            given = {"time_s": round(frame.time_s or 0.0, 6), "target": directions.target, "shown": self.shown}
            self._outlets.recorder.add_directions(
                direction_row(pose, directions) | given | {"simulated": live.simulated}
            )
        if pose.state is State.OK and pose.image_to_model is not None:
            self.path.add(frame.time_s or 0.0, probe_position(*pose.of_picture(pose.image_to_model, shape)))
        if directions and directions.on_target and target is self.target and self.time_to_target_s is None:
            self.time_to_target_s = frame.time_s
