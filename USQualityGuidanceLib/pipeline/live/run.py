"""One live run: frames from a source, through both jobs, to a listener and to disk."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.geometry import probe_position
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.io.live_summary import LiveSummary, write_summary
from USQualityGuidanceLib.pipeline.live.analysis import LiveGuidance, LiveQuality, Outlets
from USQualityGuidanceLib.pipeline.live.checklist import Checklist, Moment
from USQualityGuidanceLib.pipeline.live.intake import Intake
from USQualityGuidanceLib.pipeline.live.lanes import Lane
from USQualityGuidanceLib.pipeline.live.measures import Latencies, PathLength
from USQualityGuidanceLib.pipeline.live.record import RecordedFrame, Recorder
from USQualityGuidanceLib.pipeline.live.types import (
    LiveChecklist,
    LiveEvent,
    LiveFrame,
    LiveImage,
    LiveStatus,
    LiveTarget,
    Steering,
    Step,
)
from USQualityGuidanceLib.quality.model import QualityModel

_log = logging.getLogger(__name__)

PATIENCE_S = 0.15
"""How long a frame may wait for guidance before a newer one takes its place. A clip may wait twice that."""
_TICK_S, _STATUS_S, _REPORT_S = 0.025, 0.2, 1.0
_LONGEST_ID = 60


def checked_trainee(trainee: str) -> str:
    trainee = " ".join(trainee.split())
    if len(trainee) > _LONGEST_ID or not trainee.isprintable():
        raise UsageError(f"a trainee's ID is plain text of at most {_LONGEST_ID} letters, such as T07")
    return trainee


def planes_of(model: QualityModel) -> tuple[str, ...]:
    """The checklist's. A model whose plane has no name lends it its own."""
    return model.planes or (model.name,)


class LiveRun:
    def __init__(
        self,
        intake: Intake,
        out: AnyPath,
        model: QualityModel,
        locator: Locator,
        steering: Steering,
        tell: Callable[[LiveEvent], None],
        patience_s: float = PATIENCE_S,
        trainee: str = "",
    ) -> None:
        """`tell` is called from several threads, and must not wait. `run` must follow."""
        if steering.target:
            locator.landmarks.target(steering.target)
        self._trainee, self._started = checked_trainee(trainee), datetime.now().astimezone()
        self._checklist = Checklist(planes_of(model))
        self._told: LiveChecklist | None = None
        self._targets = {name.casefold(): name for name in locator.landmarks.targets}
        self._intake, self._tell, self._patience_s = intake, tell, patience_s
        self._names = model.name, locator.landmarks.name
        self._recorder = Recorder(out, simulated_poses=locator.landmarks.simulated)
        self._latencies = Latencies()
        outlets = Outlets(self._recorder, self._latencies, tell, self._drop)
        self._quality = LiveQuality(model, self._checklist, outlets, 2 * patience_s)
        self._guidance = LiveGuidance(locator, outlets)
        self._path = PathLength(step_mm=2.0)
        self._lock = threading.Lock()
        self._received = self._dropped = 0
        self._duration_s = 0.0
        self._seconds_in_state: dict[str, float] = defaultdict(float)
        self._problems: dict[str, str] = {}
        self._chain, self._picture, self._image_lag_s = "", "", 0.0
        self._exam = True
        self.steer(steering)

    def steer(self, steering: Steering) -> None:
        self._steering, self._guidance.shown = steering, not steering.exam
        self._exam = steering.exam and (self._exam or not self._received)
        self._aim(self._checklist.shown())

    def step(self, step: Step) -> None:
        """From any thread."""
        if step is Step.SKIP:
            self._checklist.skip(self._now())
        else:
            self._checklist.repeat(self._now())

    def run(self, stop: Callable[[], bool]) -> LiveSummary:
        """Until `stop` says so. The files are finished however it ends."""
        lanes = [
            Lane(partial(self._guarded, "guidance", self._guidance.push), self._drop, self._patience_s),
            Lane(partial(self._guarded, "quality", self._quality.push), self._drop, 10 * self._patience_s),
        ]
        try:
            self._follow(stop, lanes)
        finally:
            for live in self._intake.finish():
                self._accept(live, lanes)
            for lane in lanes:
                lane.close()
            try:
                self._quality.finish()
            finally:
                self._recorder.close()
                self._tell(self._checklist.shown())
                summary = self._summary(finished=True)
                write_summary(self._recorder.folder, summary)
        return summary

    def _follow(self, stop: Callable[[], bool], lanes: list[Lane[RecordedFrame]]) -> None:
        status = self._status(last_s := time.perf_counter())
        self._tell(status)
        report_s = last_s
        while not stop():
            frames = self._intake.receive(_TICK_S)
            for live in frames:
                self._accept(live, lanes)
            self._follow_checklist()
            now_s = time.perf_counter()
            with self._lock:
                self._seconds_in_state[status.state.value] += now_s - last_s
            last_s = now_s
            changed = self._intake.state(now_s)[0] is not status.state
            if changed or now_s - status.now_s >= _STATUS_S:
                self._tell(status := self._status(now_s))
            if changed or now_s >= report_s:
                report_s = now_s + _REPORT_S
                self._tell(preflight := self._intake.preflight(now_s))
                self._chain = preflight.chain or self._chain
                self._picture = preflight.picture if preflight.image else self._picture
                self._image_lag_s = preflight.image_lag_s or self._image_lag_s
                self._recorder.add_summary(self._summary)

    def _follow_checklist(self) -> None:
        if (shown := self._checklist.shown()) != self._told:
            if self._told is not None and shown.current != self._told.current:
                self._aim(shown)
            self._told = shown
            self._tell(shown)

    def _aim(self, checklist: LiveChecklist) -> None:
        """A plane that the set lacks gets no directions. With none missing, they go on leading to the last."""
        name = self._steering.target
        if name is None and checklist.current:
            name = self._targets.get(checklist.current.casefold(), "")
        if name is not None:
            self._guidance.aim_at(name)
        self._tell(LiveTarget(self._guidance.target.name if self._guidance.target else ""))

    def _now(self) -> Moment:
        return Moment(self._duration_s, self._path.length_mm if self._path.count else None)

    def _accept(self, live: LiveFrame, lanes: list[Lane[RecordedFrame]]) -> None:
        frame = live.frame
        self._duration_s = frame.time_s or 0.0
        if (pose := live.picture.image_to_reference) is not None:
            self._path.add(self._duration_s, probe_position(pose, live.picture.pixels.shape))
        recorded = self._recorder.add_frame(live)
        with self._lock:
            self._received += 1
            self._dropped += recorded is None
        if recorded is None:
            self._problems["disk"] = "frames were lost, since the disk is too slow for the stream"
        else:
            recorded.path_mm = self._now().path_mm
            for lane in lanes:
                lane.put(recorded, live.original.nbytes)
        self._tell(LiveImage(frame.pixels, live.arrived_s))
        if self._intake.lasting_problem:
            self._problems["picture"] = self._intake.lasting_problem

    def _guarded(self, job: str, push: Callable[[RecordedFrame], None], recorded: RecordedFrame) -> None:
        """A frame that a model cannot take must not end the scan, nor its recording."""
        try:
            push(recorded)
        except Exception as error:
            if job not in self._problems:
                _log.exception("Live %s failed", job)
                self._problems[job] = f"{job} failed at frame {recorded.live.frame.index}: {error}"
            self._drop(recorded)

    def _drop(self, recorded: RecordedFrame) -> None:
        with self._lock:
            self._dropped += not recorded.dropped
            recorded.dropped = True

    def _all_problems(self) -> tuple[str, ...]:
        return tuple(filter(None, [self._recorder.failure, *self._problems.copy().values()]))

    def _status(self, now_s: float) -> LiveStatus:
        return LiveStatus(
            *self._intake.state(now_s),
            now_s,
            self._received,
            self._dropped,
            self._latencies.percentile_ms(99),
            self._intake.simulated,
            next(iter(self._all_problems()), self._intake.problem(now_s)),
        )

    def _summary(self, finished: bool = False) -> LiveSummary:
        guidance = self._guidance
        tracked = self._path.count * 2 >= guidance.path.count
        path = self._path if tracked else guidance.path
        with self._lock:
            seconds_in_state = {state: round(seconds, 1) for state, seconds in self._seconds_in_state.items()}
        return LiveSummary(
            frames_received=self._received,
            frames_dropped=self._dropped,
            latency_ms_p99=self._latencies.percentile_ms(99),
            reconnects=self._intake.reconnects,
            latency_ms_p50=self._latencies.percentile_ms(50),
            latency_ms_max=self._latencies.percentile_ms(100),
            frames_recorded=self._recorder.frames_written,
            frames_tracked=self._path.count,
            frames_located=guidance.path.count,
            clips=self._quality.clips,
            bad_messages=self._intake.bad_messages,
            duration_s=self._duration_s,
            time_to_plane_s=self._quality.time_to_plane_s,
            time_to_target_s=guidance.time_to_target_s,
            path_length_mm=round(path.length_mm, 1) if path.count else None,
            path_from=("tracker" if tracked else "images") if path.count else "",
            seconds_in_state=seconds_in_state,
            model=self._names[0],
            landmarks=self._names[1],
            target=guidance.target.name if guidance.target else "",
            chain=self._chain,
            image_lag_s=self._image_lag_s,
            picture=self._picture,
            exam=self._exam,
            simulated=self._intake.simulated,
            recordings=tuple(self._recorder.parts),
            problems=self._all_problems(),
            finished=finished,
            trainee=self._trainee,
            started=self._started.isoformat(timespec="seconds"),
            planes=self._checklist.records(self._now()),
        )
