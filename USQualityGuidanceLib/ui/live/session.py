"""A live run as the panel sees it: its job in a worker of its own, its results, and the views they are drawn in."""

import time
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import Cancelled, UsqgError
from USQualityGuidanceLib.io.live_summary import LiveSummary
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.pipeline.live.board import LiveBoard
from USQualityGuidanceLib.pipeline.live.types import (
    LiveChecklist,
    LiveImage,
    LiveRequest,
    LiveStart,
    LiveTarget,
    Preflight,
    Steering,
    Step,
    Way,
)
from USQualityGuidanceLib.pipeline.worker.client import Job, WorkerDied
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.live_nodes import NodeFeed
from USQualityGuidanceLib.scene.live_view import LiveView
from USQualityGuidanceLib.scene.nodes import in_scene
from USQualityGuidanceLib.ui.common.qt import timer
from USQualityGuidanceLib.ui.workspace import Workspace

MOST_RESTARTS = 3
_WORDS_MS, _GUIDANCE_MS, _NODES_MS = 50, 66, 8


class LiveSession:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.worker = workspace.new_worker()
        self.view = LiveView(workspace.stage, workspace.display)
        self.board = LiveBoard()
        self.overview: SetOverview | None = None
        self.steering = Steering()
        self.show_gaze = True
        self.folder: Path | None = None
        """Of the run in progress, or else of the last."""
        self.summary: LiveSummary | None = None
        self.activity = self.trouble = ""
        """What is being waited for, and what has gone wrong."""
        self.about = ""
        """What judges and guides the run, and whose it is."""
        self.changed, self.ticked = Signal(), Signal()
        self._job: Job | None = None
        self._request, self._runs, self._volume = LiveRequest(), Path(), None
        self._feed: NodeFeed | None = None
        self._restarts = 0
        self._steering_sent = True
        self._unsent_steps: list[Step] = []
        # Each part of the drawing has its own timer, so that no one callback is long.
        self._timers = [timer(_WORDS_MS, self._draw_words), timer(_GUIDANCE_MS, self._draw_guidance)]
        self._node_timer = timer(_NODES_MS, self._send_nodes)

    @property
    def busy(self) -> bool:
        """Whether a run or a check is under way."""
        return self._job is not None

    @property
    def running(self) -> bool:
        return self.view.volume is not None

    def check(self, request: LiveRequest, volume: Any = None) -> None:
        """The pre-flight check, whose answer goes to `board.preflight`."""

        def done(preflight: Preflight) -> None:
            self.board.preflight = preflight
            self._end()

        self._request, self._volume, self.trouble, self.board.preflight = request, volume, "", None
        self._begin("live.check", {"request": request}, done, "Listening…")

    def start(self, request: LiveRequest, runs: Path, volume: Any = None) -> None:
        """Records into a new folder within `runs`. `volume` is the image node to follow, where that is the way in."""
        self._request, self._runs, self._volume = request, runs, volume
        self.board, self.trouble, self._restarts = LiveBoard(), "", 0
        self._launch()

    def stop(self) -> None:
        """Returns at once. The worker finishes the files, and `changed` follows."""
        if self._job is not None:
            self._job.cancel()
            self._let_go()
            self.activity = "Finishing…"
            self.changed.emit()

    def steer(self, steering: Steering) -> None:
        self.steering, self._steering_sent = steering, False
        self.board.pose = None  # Its directions lead to the old target.
        self.show()

    def step(self, step: Step) -> None:
        if self.board.checklist is not None:
            self._unsent_steps.append(step)

    def show(self) -> None:
        """Takes the views back for the stream."""
        if self.running:
            self._take_over()
            self.view.draw_image(self.board)

    def reset(self) -> None:
        """For a scene that is closing. The worker still finishes the files."""
        if self._job is not None:
            self._job.abandon()
        self._job, self.activity, self._volume = None, "", None
        self._let_go(give_back=False)
        self.changed.emit()

    def _launch(self) -> None:
        name = f"{'rehearsal' if self._request.way is Way.REHEARSAL else 'scan'} {datetime.now():%Y-%m-%d %H.%M.%S}"
        folders = (self._runs.absolute() / (name if n == 1 else f"{name} ({n})") for n in count(1))
        self.folder = next(folder for folder in folders if not folder.exists())
        self.summary = self.overview = None
        self.about, self._unsent_steps = "", []
        arguments = {"request": self._request, "out": str(self.folder), "steering": self.steering}
        self._begin("live.run", arguments, self._finished, "Starting…")
        self._take_over()
        for one in self._timers:
            one.start()
        self.changed.emit()

    def _begin(self, name: str, arguments: dict[str, Any], on_done: Any, activity: str) -> None:
        self._job = self.worker.start(
            name, arguments, on_item=self._take, on_progress=self._progress, on_done=on_done, on_failed=self._failed
        )
        self.activity = activity
        self.changed.emit()

    def _take_over(self) -> None:
        self.view.take_over(self.overview, self.board.target, self.steering.exam)

    def _progress(self, fraction: float, message: str) -> None:
        self.activity = f"{message}… {fraction:.0%}" if fraction else f"{message}…"
        self.changed.emit()

    def _take(self, event: Any) -> None:
        if isinstance(event, LiveStart):
            self._started(event)
            return
        if isinstance(event, LiveChecklist) and self.board.checklist and event.ticks > self.board.checklist.ticks:
            self.ticked.emit()
        self.board.take(event)
        if isinstance(event, LiveImage):
            self.view.draw_image(self.board)
        elif isinstance(event, LiveTarget) and self.view.showing:
            self._take_over()

    def _started(self, start: LiveStart) -> None:
        if start.overview is not None:
            self.overview, self.activity = start.overview, ""
            trainee = f"Trainee: {self._request.trainee}. " if self._request.trainee.strip() else ""
            self.about = f"{trainee}Judged by: {start.model}. Landmarks: {start.overview.name}."
            self.steering = Steering(start.target, self.steering.exam)
            if self.view.showing:
                self._take_over()
            self.changed.emit()
        if self._request.way is Way.NODES:
            if in_scene(self._volume):
                self._feed = NodeFeed(self._workspace.stage.scene, self._volume)
            self._node_timer.start()

    def _send_nodes(self) -> None:
        if self._feed is None or not in_scene(self._feed.volume):
            self.trouble = "The image node that was followed has been removed."
            self.stop()
        elif self._job is not None and (arrivals := self._feed.poll()):
            self._job.send(arrivals)

    def _draw_words(self) -> None:
        if not self._steering_sent and self._job is not None and self.overview is not None:
            self._steering_sent = self._job.send(self.steering)
        if self._unsent_steps and self._job is not None and self._job.send(self._unsent_steps[0]):
            del self._unsent_steps[0]
        if self.view.showing and not in_scene(self.view.volume):  # The user has deleted it.
            self.show()
        self.view.draw_words(self.board, time.perf_counter(), gaze=self.show_gaze, exam=self.steering.exam)

    def _draw_guidance(self) -> None:
        if not self.steering.exam and self.overview is not None:
            self.view.draw_guidance(self.board, time.perf_counter())

    def _finished(self, summary: LiveSummary) -> None:
        self.summary = summary
        self.trouble = self.trouble or " ".join(f"{one[:1].upper()}{one[1:]}." for one in summary.problems)
        self._end()

    def _failed(self, error: UsqgError) -> None:
        streamed = self.running and self.board.status is not None
        if not isinstance(error, Cancelled):
            self.trouble = str(error)
        if isinstance(error, WorkerDied) and streamed:
            self.trouble = f"The background process ended. What it had recorded is in {self.folder}."
            self.worker.start("live.debrief", {"folder": str(self.folder), "frames": self._request.frames})
            if self._restarts < MOST_RESTARTS:
                self._restarts += 1
                self._node_timer.stop()
                self.board = LiveBoard(best=self.board.best)
                self._launch()
                self._draw_words()
                return
        self._end()

    def _end(self) -> None:
        self._job, self.activity = None, ""
        self._let_go()
        self.changed.emit()

    def _let_go(self, *, give_back: bool = True) -> None:
        for one in (*self._timers, self._node_timer):
            one.stop()
        self._feed = None
        self.board = LiveBoard(preflight=self.board.preflight, best=self.board.best, checklist=self.board.checklist)
        showing = self.view.showing
        self.view.close()
        if showing and give_back:
            self._workspace.show_recording()
