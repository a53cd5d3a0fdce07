"""The worker's jobs for the Live tab."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from USQualityGuidanceLib.core.errors import Cancelled
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient, LinkChange
from USQualityGuidanceLib.io.live_summary import LiveSummary
from USQualityGuidanceLib.pipeline.compare.verbs import compare as compare_runs
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.pipeline.live import verbs as live
from USQualityGuidanceLib.pipeline.live.debrief import debrief as write_debrief
from USQualityGuidanceLib.pipeline.live.intake import Arrival, Intake, Source
from USQualityGuidanceLib.pipeline.live.run import LiveRun
from USQualityGuidanceLib.pipeline.live.types import (
    LinkState,
    LiveEvent,
    LiveRequest,
    LiveStart,
    LiveStatus,
    Preflight,
    Steering,
    Step,
    Way,
)
from USQualityGuidanceLib.pipeline.worker.context import JobContext
from USQualityGuidanceLib.quality.model import QualityModel


class _Panel:
    """What the panel sends: steering and, when it follows nodes, their images and poses. It is then the `Source`."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._arrivals: list[Arrival] = [LinkChange(True)]
        self.steering: Steering | None = None
        self.steps: list[Step] = []

    def __str__(self) -> str:
        return "the scene's nodes"

    def poll(self, timeout_s: float) -> None:
        with suppress(Cancelled):
            message = self._context.receive(timeout_s)
            if isinstance(message, Steering):
                self.steering = message
            elif isinstance(message, Step):
                self.steps.append(message)
            elif message is not None:
                self._arrivals += message

    def receive(self, timeout_s: float) -> Sequence[Arrival]:
        self.poll(0 if self._arrivals else timeout_s)
        arrivals, self._arrivals = self._arrivals, []
        return arrivals

    def close(self) -> None:
        """The channel is the worker's."""


def check(context: JobContext, request: LiveRequest) -> Preflight:
    with _source(request, _Panel(context)) as source:
        intake = _intake(source, request)
        context.emit(LiveStart())
        return live.listen(intake, live.PREFLIGHT_S, lambda: context.cancelled)


def run(context: JobContext, request: LiveRequest, out: str, steering: Steering) -> LiveSummary:
    """Until it is cancelled, or a rehearsal ends. Either way it finishes its files and returns."""
    panel, ended = _Panel(context), threading.Event()
    context.progress(0.0, "Loading the models")
    with ExitStack() as stack:
        frames = None
        if request.way is Way.SERVER:
            live.check_ports(request.host, request.port, request.serve)
        emit = stack.enter_context(live.serving(request.serve, request.serve_host, partial(_emit, context)))
        landmarks: str | Locator = request.landmarks
        if request.way is Way.REHEARSAL:
            request, landmarks, frames = stack.enter_context(_rehearsal(context, Path(out).parent))
        intake = _intake(stack.enter_context(_source(request, panel)), request)
        model, locator = live.open_models(request.model, landmarks)
        steering = replace(steering, target=_first_target(steering.target, model, locator))
        context.emit(LiveStart(SetOverview.of(locator.landmarks), steering.target, model.name))

        def tell(event: LiveEvent) -> None:
            emit(event)
            if isinstance(event, LiveStatus) and event.state is LinkState.SILENT and event.frames_received == frames:
                ended.set()

        def stop() -> bool:
            if request.way is not Way.NODES:
                panel.poll(0)
            if panel.steering is not None:
                running.steer(panel.steering)
                panel.steering = None
            while panel.steps:
                running.step(panel.steps.pop(0))
            return context.cancelled or ended.is_set()

        running = LiveRun(intake, out, model, locator, steering, tell, trainee=request.trainee)
        summary = running.run(stop)
    write_debrief(out, frames=request.frames)
    return summary


def debrief(context: JobContext, folder: str, frames: bool) -> Path:
    return write_debrief(folder, frames=frames)


def compare(context: JobContext, runs: str, expert: list[str], out: str, overwrite: bool = False) -> Path:
    return compare_runs(runs, out, expert=expert, overwrite=overwrite).report


def _first_target(wanted: str | None, model: QualityModel, locator: Locator) -> str | None:
    """None to follow the checklist. A model whose plane has no name takes the target of its name, or the first."""
    targets = locator.landmarks.targets
    if wanted == "" or wanted in targets:
        return wanted
    return None if model.planes or model.name in targets else next(iter(targets), "")


def _emit(context: JobContext, event: LiveEvent) -> None:
    context.emit_latest(type(event).__name__, event)


def _intake(source: Source, request: LiveRequest) -> Intake:
    return live.open_intake(source, request.config, request.image, request.crop, request.flip)


def _source(request: LiveRequest, panel: _Panel) -> "closing[Source]":
    return closing(panel if request.way is Way.NODES else IgtlClient(request.host, request.port))


@contextmanager
def _rehearsal(context: JobContext, runs: Path) -> Iterator[tuple[LiveRequest, Locator, int]]:
    """Serves a simulated exam, and gives the request that connects to it, its locator and its number of frames."""
    from USQualityGuidanceLib.pipeline.live import rehearsal
    from USQualityGuidanceLib.pipeline.live.replay import replaying

    protocol = rehearsal.rehearsal_protocol(
        runs, lambda done, _: context.progress(done, "Preparing the rehearsal, this once")
    )
    scan = rehearsal.rehearsal_scan()
    with replaying(scan) as port:
        # Its own ID keeps a rehearsal out of any trainee's learning curve.
        request = LiveRequest(Way.REHEARSAL, LOOPBACK, port, str(protocol), trainee="rehearsal")
        yield request, rehearsal.rehearsal_locator(), scan.info.frames
