"""Turns what a source delivers into posed frames, and knows the state of the link."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.io.igtl import content as igtl_content
from USQualityGuidanceLib.io.igtl.client import LinkChange
from USQualityGuidanceLib.io.igtl.framing import BadMessage, Message
from USQualityGuidanceLib.io.pixels import MAX_SIDE, Window, to_grey, window_of
from USQualityGuidanceLib.pipeline.live.devices import DeviceList, printable
from USQualityGuidanceLib.pipeline.live.pairing import Pairer
from USQualityGuidanceLib.pipeline.live.types import (
    DOPPLER_KEY,
    SIMULATED_KEY,
    ImageArrival,
    LinkState,
    LiveFrame,
    PoseArrival,
    Preflight,
)
from USQualityGuidanceLib.quality import freeze

POSE_WAIT_S = 0.025
"""How long an image is held for poses that are due."""
SILENT_S = 0.35
FROZEN_S = 0.35
LOST_S = 0.1
"""How long images, changes of the picture, or poses must have stayed away before the state says so."""

_CLOCK_JUMP_S = 30.0
_PROBLEM_SHOWN_S = 5.0

type Arrival = Message | BadMessage | LinkChange | ImageArrival | PoseArrival


class Source(Protocol):
    """`IgtlClient`, or the panel's feed of scene nodes. Its `str` says where the stream comes from."""

    def receive(self, timeout_s: float) -> Sequence[Arrival]: ...

    def close(self) -> None: ...


class Intake:
    def __init__(self, source: Source, configured: Mapping[str, Matrix], image: str | None = None) -> None:
        """`image` names the device to use; by default it is the first that sends a 2D image."""
        self._source, self._configured, self._wanted = source, configured, image
        self.reconnects = self.bad_messages = 0
        self.simulated = False
        self._connected: bool | None = None
        self._cause = ""
        self._problem = ("", -np.inf)
        self._wall_s = time.time() - time.perf_counter()
        self._connection = self._count = 0
        self._clock: tuple[float, float, float] | None = None
        """The last frame's stamp, arrival and time in the run."""
        self._period_s = 0.0
        self._held: ImageArrival | None = None
        self._held_s = 0.0
        self._ready: list[LiveFrame] = []
        self._begin()

    def receive(self, timeout_s: float) -> list[LiveFrame]:
        if self._held is not None:
            timeout_s = min(timeout_s, max(self._held_s + POSE_WAIT_S - time.perf_counter(), 0.0))
        for arrival in self._source.receive(timeout_s):
            try:
                self._take(arrival)
            except BadMessage as error:
                self._take(error)
        if self._held and (
            time.perf_counter() >= self._held_s + POSE_WAIT_S or not self._pairer.is_waiting(self._held)
        ):
            self._release()
        ready, self._ready = self._ready, []
        return ready

    def finish(self) -> list[LiveFrame]:
        self._release()
        return self._ready

    def state(self, now_s: float) -> tuple[LinkState, str]:
        if not self._connected:
            state = LinkState.CONNECTING if self._connected is None else LinkState.DISCONNECTED
            return state, f"{self._source}: {self._cause}; trying again" if self._cause else str(self._source)
        if now_s - self._imaged_s > max(SILENT_S, 2 * self._period_s):
            return LinkState.SILENT, f"no image for {now_s - self._imaged_s:.0f} s"
        if self._picture is None:
            return LinkState.CONNECTING, "waiting for the first image"
        if self._frozen:
            return LinkState.FROZEN, "the scanner repeats one picture"
        return (LinkState.TOOL_LOST, printable(self._lost)) if self._lost else (LinkState.LIVE, "")

    def problem(self, now_s: float) -> str:
        text, since_s = self._problem
        return text if now_s - since_s < _PROBLEM_SHOWN_S else ""

    def preflight(self, now_s: float) -> Preflight:
        devices = self._devices.devices(now_s)
        if self._picture is not None:
            return Preflight(devices, printable(self._image or ""), self._pairer.described, self._pairer.missing)
        if not self._connected:
            return Preflight(missing=f"Not connected to {self._source}: {self._cause or 'no answer yet'}.")
        cause = self.problem(now_s) or "in PLUS, the server's DefaultClientInfo must list IMAGE and an image name"
        return Preflight(devices, missing=f"No {self._wanted or '2D'} image has come: {cause}.")

    def _begin(self) -> None:
        """A server that has restarted may send other devices."""
        self._pairer, self._devices, self._image = Pairer(self._configured), DeviceList(), self._wanted
        self._imaged_s = time.perf_counter()
        self._picture: tuple[tuple[int, ...], np.ndarray, float] | None = None
        self._window: Window | None = None
        self._frozen, self._lost, self._posed_s = False, "", -np.inf

    def _take(self, arrival: Arrival) -> None:
        if isinstance(arrival, Message):
            self._decode(arrival)
        elif isinstance(arrival, BadMessage):
            self.bad_messages += 1
            self._problem = (f"skipped {printable(str(arrival))}", time.perf_counter())
        elif isinstance(arrival, LinkChange):
            self._release()
            self._cause = arrival.cause
            if arrival.connected:
                self.reconnects += self._connected is not None
                self._begin()
            if arrival.connected or self._connected:
                self._connected = arrival.connected
        elif isinstance(arrival, PoseArrival):
            self._devices.note(arrival.kind, arrival.device, arrival.arrived_s, arrival.status)
            self._pairer.add_pose(arrival)
        else:
            self._hold(arrival)

    def _decode(self, message: Message) -> None:
        kind, device, arrived_s = message.kind, message.device, message.arrived_s
        timestamp_s = message.timestamp_s or arrived_s + self._wall_s
        if kind == "IMAGE":
            image = igtl_content.read_image(message)
            self._hold(
                ImageArrival(device, timestamp_s, arrived_s, image.pixels, image.image_to_world, message.metadata)
            )
        elif kind in igtl_content.POSE_KINDS:
            for pose in igtl_content.read_poses(message):
                self._take(PoseArrival(pose.name, timestamp_s, arrived_s, pose.matrix, pose.status, kind))
        elif kind in igtl_content.TEXT_KINDS:
            text = igtl_content.read_text(message)
            if device == SIMULATED_KEY:
                self.simulated = True
            elif device or text != "OK":  # The nameless OK is a keep-alive.
                self._devices.note(kind, device, arrived_s, text)
        elif not kind.startswith("RTS_"):
            self._devices.note(kind, device, arrived_s, "this type is skipped")

    def _hold(self, image: ImageArrival) -> None:
        height, width, channels = (*image.pixels.shape, 1)[:3]
        if max(height, width) > MAX_SIDE or channels > 4:
            raise BadMessage(f"IMAGE {image.device}, past the limits of {MAX_SIDE} pixels a side and 4 channels")
        self._image = image.device if self._image is None else self._image
        used = image.device == self._image
        note = f"{width}x{height} {'colour' if channels > 2 else 'grey'}{'' if used else ', not used'}"
        self._devices.note("IMAGE", image.device, image.arrived_s, note)
        if used:
            self._release()
            self._pairer.add_image(image)
            self._held, self._held_s = image, time.perf_counter()
            self._imaged_s = self._held_s

    def _release(self) -> None:
        image, self._held = self._held, None
        if image is None:
            return
        time_s, step_s = self._time_of(image)
        if image.pixels.dtype != np.uint8:
            # The window only widens, so that brightness does not follow each frame's brightest pixel.
            self._window = window_of([np.array(self._window or (0,), image.pixels.dtype), image.pixels])
        grey, doppler = to_grey(image.pixels, self._window)
        pairing = self._pairer.pair(image, min(step_s, 0.1) if self._has_changed(grey, time_s) else 0.0)
        if not pairing.lost:
            self._posed_s = time_s
        self._lost = pairing.lost if time_s - self._posed_s >= LOST_S else ""
        self.simulated |= image.metadata.get(SIMULATED_KEY) == "true"
        doppler |= image.metadata.get(DOPPLER_KEY) == "true"
        frame = Frame(self._count, time_s, grey, pairing.image_to_reference, doppler)
        live = LiveFrame(frame, image.arrived_s, grey, pairing.transforms, self._connection, self.simulated)
        if image.pixels.dtype == np.uint8 and image.pixels.shape[2:] >= (3,):
            live = replace(live, original=image.pixels[..., :3])
        self._ready.append(live)
        self._count += 1

    def _time_of(self, image: ImageArrival) -> tuple[float, float]:
        """The time in the run, and the step to it. It follows the sender's stamps for as long as they make sense."""
        time_s = step_s = 0.0
        if self._clock is not None:
            stamp_s, arrived_s, time_s = self._clock
            step_s, waited_s = image.timestamp_s - stamp_s, max(image.arrived_s - arrived_s, 1e-3)
            if self._picture is None or not 0 <= step_s < waited_s + _CLOCK_JUMP_S:
                self._connection += 1
                step_s = waited_s
            step_s = step_s or waited_s
            # The state allows for a slow scanner, but one long pause must not make it slow to speak up.
            self._period_s = min(step_s, self._period_s + 0.05)
        self._clock = (image.timestamp_s, image.arrived_s, time_s + step_s)
        return round(time_s + step_s, 6), step_s

    def _has_changed(self, grey: GreyImage, time_s: float) -> bool:
        """Kept apart from the scorer's own test, so that a slow model cannot delay the state."""
        fingerprint = freeze.fingerprint(grey)
        if self._picture is not None and self._picture[0] == grey.shape:
            _, first, since_s = self._picture
            if freeze.repeats(first, fingerprint, self._frozen):
                self._frozen = time_s - since_s >= FROZEN_S
                return False
        self._picture, self._frozen = (grey.shape, fingerprint, time_s), False
        return True
