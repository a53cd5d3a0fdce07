"""Quality and guidance on an OpenIGTLink stream, and the check to make before it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, Stated, checked_flip
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.storage import DEFAULT_SET
from USQualityGuidanceLib.io.igtl.address import DEFAULT_PORT, LOOPBACK, RESULTS_PORT
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.io.live_summary import LiveSummary
from USQualityGuidanceLib.io.overruled import Crop
from USQualityGuidanceLib.io.transforms import Configuration, read_configuration
from USQualityGuidanceLib.picture.reader import read_picture
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.live.debrief import debrief
from USQualityGuidanceLib.pipeline.live.intake import Intake, Source
from USQualityGuidanceLib.pipeline.live.record import check_folder
from USQualityGuidanceLib.pipeline.live.run import PATIENCE_S, LiveRun, checked_trainee
from USQualityGuidanceLib.pipeline.live.serving import ResultServer
from USQualityGuidanceLib.pipeline.live.types import LiveEvent, Preflight, Steering, Step
from USQualityGuidanceLib.quality.model import DEFAULT_MODEL, QualityModel

PREFLIGHT_S = 2.0


def open_intake(
    source: Source,
    config: AnyPath | None = None,
    image: str | None = None,
    crop: Crop | None = None,
    flip: str | None = None,
) -> Intake:
    configured = Configuration() if config is None else read_configuration(config)
    box = None if crop is None else Box.parse(crop)
    return Intake(source, configured, image, Stated(configured.clip_rectangle, crop=box, flip=checked_flip(flip)))


def open_models(model: AnyPath | QualityModel, landmarks: AnyPath | Locator) -> tuple[QualityModel, Locator]:
    """Each on one thread, since the two run side by side, and warmed up, since a first call is slow."""
    model = model if isinstance(model, QualityModel) else QualityModel.load(model, threads=1)
    locator = landmarks if isinstance(landmarks, Locator) else open_locator(landmarks, threads=1)
    noise = Frame(0, 0.0, np.random.default_rng(0).integers(0, 255, (96, 128), np.uint8))
    read_picture(noise)
    model.gaze_of(noise)
    locator.push(noise)
    locator.reset()
    return model, locator


def check_ports(host: str, port: int, serve: int | None) -> None:
    if serve == port and host.lower() in (LOOPBACK, "localhost"):
        raise UsageError(f"the images come from port {port}, so the results need another, such as {RESULTS_PORT}")


@contextmanager
def serving(port: int | None, host: str, tell: Callable[[LiveEvent], None]) -> Iterator[Callable[[LiveEvent], None]]:
    """Gives a listener that passes each event to `tell` and, if there is a `port`, to its clients."""
    if port is None:
        yield tell
        return
    with ResultServer(port, host) as server:

        def tell_both(event: LiveEvent) -> None:
            server.tell(event)
            tell(event)

        yield tell_both


def listen(intake: Intake, duration_s: float, stop: Callable[[], bool] = lambda: False) -> Preflight:
    end_s = time.perf_counter() + duration_s
    while time.perf_counter() < end_s and not stop():
        intake.receive(0.05)
    return intake.preflight(time.perf_counter())


def preflight(
    port: int = DEFAULT_PORT,
    *,
    host: str = LOOPBACK,
    config: AnyPath | None = None,
    image: str | None = None,
    crop: Crop | None = None,
    flip: str | None = None,
    duration_s: float = PREFLIGHT_S,
) -> Preflight:
    """Listens for a moment, and gives the devices seen and the transform chain, or names the missing link."""
    with closing(IgtlClient(host, port)) as client:
        return listen(open_intake(client, config, image, crop, flip), duration_s)


def live(
    out: AnyPath,
    port: int = DEFAULT_PORT,
    *,
    host: str = LOOPBACK,
    duration_s: float | None = None,
    model: AnyPath | QualityModel = DEFAULT_MODEL,
    landmarks: AnyPath | Locator = DEFAULT_SET,
    target: str | None = None,
    trainee: str = "",
    config: AnyPath | None = None,
    image: str | None = None,
    crop: Crop | None = None,
    flip: str | None = None,
    frames: bool = False,
    serve: int | None = None,
    serve_host: str = LOOPBACK,
    on_event: Callable[[LiveEvent], None] = lambda event: None,
    stop: Callable[[], bool] = lambda: False,
    steps: Callable[[], Iterable[Step | str]] = tuple,
    patience_s: float = PATIENCE_S,
) -> LiveSummary:
    """Scores, locates and records a stream into the folder `out`, for `duration_s` or until `stop` says so.

    The directions lead to the next missing plane of the checklist, unless `target` names one plane of the set.
    `trainee` is an ID for `compare`. `steps` is asked many times a second for any "skip" or "repeat" since the last.
    `frames` puts the best clips' pictures in the debrief. `crop` and `flip` overrule where the ultrasound is found, and
    which way up. `on_event` is called from several threads, and must not wait. `serve` is a port on which to send the
    results over OpenIGTLink.
    """
    if duration_s is not None and not duration_s > 0:
        raise UsageError(f"the duration must be more than 0 s, not {duration_s:g}")
    check_ports(host, port, serve)
    trainee = checked_trainee(trainee)
    with closing(IgtlClient(host, port)) as client, serving(serve, serve_host, on_event) as tell:
        check_folder(Path(out))
        intake = open_intake(client, config, image, crop, flip)
        model, locator = open_models(model, landmarks)
        if target is None and len(model.planes) == 1 and model.name in locator.landmarks.targets:
            target = model.name
        run = LiveRun(intake, out, model, locator, Steering(target), tell, patience_s, trainee)
        end_s = time.perf_counter() + (duration_s or math.inf)

        def is_over() -> bool:
            for step in steps():
                run.step(Step(step))
            return stop() or time.perf_counter() >= end_s

        try:
            return run.run(is_over)
        finally:
            debrief(out, frames=frames)
