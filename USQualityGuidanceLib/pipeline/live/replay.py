"""Serves a recording in real time, as a PLUS server would."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import probe_to_model
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.formats.sequence import SequenceRecording
from USQualityGuidanceLib.io.igtl.address import DEFAULT_PORT, LOOPBACK
from USQualityGuidanceLib.io.igtl.content import image_message, string_message, transform_message
from USQualityGuidanceLib.io.igtl.framing import Message
from USQualityGuidanceLib.io.igtl.server import IgtlServer
from USQualityGuidanceLib.io.pixels import Pixels
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.live.types import DOPPLER_KEY, SIMULATED_KEY

_TICK_S = 0.05
_LATE_S = 0.1
"""A sender that is later than this shifts its schedule, and does not catch up in a burst."""


def replay(
    source: AnyPath | Recording | None = None,
    port: int = DEFAULT_PORT,
    *,
    host: str = LOOPBACK,
    loop: bool = False,
    once: bool = False,
    fps: float | None = None,
    config: AnyPath | None = None,
    on_ready: Callable[[int, Recording], None] = lambda port, recording: None,
    stop: Callable[[], bool] = lambda: False,
) -> None:
    """Serves a file, or a simulated scan if `source` is None, until `stop` says so.

    It plays from the start whenever a client connects and no other is there, so that no frame goes unseen.
    After the last frame it falls silent, or starts again if `loop`, or returns if `once`. Port 0 picks a free one.
    """
    if loop and once:
        raise UsageError("a replay can loop or play once, not both")
    recording = _open(source, fps, config)
    with IgtlServer(port, host) as server:
        on_ready(server.port, recording)
        _serve(server, recording, loop, once, stop)


@contextmanager
def replaying(source: AnyPath | Recording | None = None, *, loop: bool = False) -> Iterator[int]:
    """Serves from a thread, on a free loopback port, which it gives."""
    recording, stopped = _open(source, None, None), threading.Event()
    with IgtlServer(0) as server:
        thread = threading.Thread(target=_serve, args=(server, recording, loop, False, stopped.is_set), daemon=True)
        thread.start()
        try:
            yield server.port
        finally:
            stopped.set()
            thread.join()


def messages_of(recording: Recording, frame: Frame, timestamp_s: float) -> list[Message]:
    """The image, with each tool's status in its metadata, and then the tools that are in view."""
    info, pose = recording.info, frame.image_to_reference
    tools: Mapping[str, Matrix | None] = {}
    if isinstance(recording, SequenceRecording):
        tools = recording.transforms(frame.index)
    elif pose is not None:
        tools = {"ProbeToReference": probe_to_model(pose, frame.pixels.shape)}
    embedded = {"ImageToReference": pose} if info.tracked_frames else {}
    metadata = {
        "Timestamp": f"{timestamp_s:.6f}",
        **{f"{name}TransformStatus": "INVALID" if at is None else "OK" for name, at in {**tools, **embedded}.items()},
        **{key: "true" for key, holds in ((SIMULATED_KEY, info.simulated), (DOPPLER_KEY, frame.doppler)) if holds},
    }
    if embedded:
        image = image_message("Image_Reference", timestamp_s, _as_shown(frame), pose, metadata)
    else:
        spacing = np.diag([frame.stated.pixel_aspect, 1, 1, 1])
        image = image_message("Image_Image", timestamp_s, _as_shown(frame), spacing, metadata)
    messages = [image, *(transform_message(name, timestamp_s, at) for name, at in tools.items() if at is not None)]
    # Version 1 has no metadata.
    return [string_message(SIMULATED_KEY, timestamp_s, "true"), *messages] if info.simulated else messages


def _as_shown(frame: Frame) -> Pixels:
    """In colour where the source was, so that flow and tints reach the client."""
    if frame.chroma is None:
        return frame.pixels
    luma = Image.fromarray(frame.pixels)
    cb, cr = (Image.fromarray(plane).resize(luma.size, Image.Resampling.NEAREST) for plane in frame.chroma)
    return np.asarray(Image.merge("YCbCr", (luma, cb, cr)).convert("RGB"))


def _open(source: AnyPath | Recording | None, fps: float | None, config: AnyPath | None) -> Recording:
    if source is None:
        from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

        return simulated_scan(ScanSettings() if fps is None else ScanSettings(fps=fps))
    recording = open_recording(source, fps=fps, config=config) if isinstance(source, str | os.PathLike) else source
    info = recording.info
    if info.frames < 2 or not info.width:
        raise InputError(info.source, "is a still, not a video" if info.frames and info.width else "holds no images")
    if info.duration_s is None:
        raise InputError(info.source, "has no timing: give its frame rate with --fps")
    return recording


def _serve(server: IgtlServer, recording: Recording, loop: bool, once: bool, stop: Callable[[], bool]) -> None:
    while not stop():
        server.serve(_TICK_S)
        audience = server.audience
        if server.has_clients and _play(server, recording, loop, stop):
            while (server.has_unsent if once else server.audience == audience) and not stop():
                server.serve(_TICK_S)
            if once:
                return


def _play(server: IgtlServer, recording: Recording, loop: bool, stop: Callable[[], bool]) -> bool:
    """Whether it reached the end."""
    audience, stamp_s, due_s = server.audience, time.time(), time.perf_counter()
    period_s = (recording.info.duration_s or 0.0) / (recording.info.frames - 1)
    while True:
        time_s = 0.0
        for frame in recording.frames():
            time_s = frame.time_s or 0.0
            messages = messages_of(recording, frame, stamp_s + time_s)
            due_s = max(due_s, time.perf_counter() - time_s - _LATE_S)
            while True:
                server.serve(min(due_s + time_s - time.perf_counter(), _TICK_S))
                if stop() or server.audience != audience:
                    return False
                if time.perf_counter() >= due_s + time_s:
                    break
            server.send(messages)
        if not loop:
            return True
        stamp_s, due_s = stamp_s + time_s + period_s, due_s + time_s + period_s
