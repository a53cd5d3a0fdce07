"""Turns what a source delivers into posed frames, and knows the state of the link."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from USQualityGuidanceLib.core.layout import NOTHING_STATED, Stated
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.igtl.client import LinkChange
from USQualityGuidanceLib.io.igtl.framing import BadMessage, Message
from USQualityGuidanceLib.pipeline.live.clock import RunClock
from USQualityGuidanceLib.pipeline.live.connection import Connection
from USQualityGuidanceLib.pipeline.live.decoding import NoteArrival, decode
from USQualityGuidanceLib.pipeline.live.devices import printable
from USQualityGuidanceLib.pipeline.live.types import (
    SIMULATED_KEY,
    ImageArrival,
    LinkState,
    LiveFrame,
    PoseArrival,
    Preflight,
)

POSE_WAIT_S = 0.025
"""How long an image is held for poses that are due."""

_PROBLEM_SHOWN_S = 5.0

type Arrival = Message | BadMessage | LinkChange | ImageArrival | PoseArrival


class Source(Protocol):
    """`IgtlClient`, or the panel's feed of scene nodes. Its `str` says where the stream comes from."""

    def receive(self, timeout_s: float) -> Sequence[Arrival]: ...

    def close(self) -> None: ...


class Intake:
    def __init__(
        self,
        source: Source,
        configured: Mapping[str, Matrix],
        image: str | None = None,
        stated: Stated = NOTHING_STATED,
    ) -> None:
        """`image` names the device to use; by default it is the first that sends a 2D image."""
        self._source, self._wanted = source, image
        self._new_connection = partial(Connection, configured, image, stated)
        self.reconnects = self.bad_messages = 0
        self.simulated = False
        self._connected: bool | None = None
        """None until the first connection."""
        self._cause = ""
        self._problem = ("", -np.inf)
        self._connection, self._clock = self._new_connection(), RunClock()
        self._held: ImageArrival | None = None
        self._held_until_s = 0.0
        self._ready: list[LiveFrame] = []
        self._count = 0

    def receive(self, timeout_s: float) -> list[LiveFrame]:
        if self._held is not None:
            timeout_s = min(timeout_s, max(self._held_until_s - time.perf_counter(), 0.0))
        for arrival in self._source.receive(timeout_s):
            try:
                self._take(arrival)
            except BadMessage as error:
                self._take(error)
        if self._held and (time.perf_counter() >= self._held_until_s or not self._connection.is_waiting(self._held)):
            self._release()
        ready, self._ready = self._ready, []
        return ready

    def finish(self) -> list[LiveFrame]:
        self._release()
        return self._ready

    def state(self, now_s: float) -> tuple[LinkState, str]:
        if self._connected:
            return self._connection.state(now_s, self._clock.period_s)
        state = LinkState.CONNECTING if self._connected is None else LinkState.DISCONNECTED
        return state, f"{self._source}: {self._cause}; trying again" if self._cause else str(self._source)

    @property
    def lasting_problem(self) -> str:
        """One that bears on the run's results."""
        return self._connection.problem

    def problem(self, now_s: float) -> str:
        text, since_s = self._problem
        return text if now_s - since_s < _PROBLEM_SHOWN_S else ""

    def preflight(self, now_s: float) -> Preflight:
        if self._connection.has_frames:
            return self._connection.preflight(now_s)
        if not self._connected:
            return Preflight(missing=f"Not connected to {self._source}: {self._cause or 'no answer yet'}.")
        cause = self.problem(now_s) or "in PLUS, the server's DefaultClientInfo must list IMAGE and an image name"
        devices = self._connection.devices.devices(now_s)
        return Preflight(devices, missing=f"No {self._wanted or '2D'} image has come: {cause}.")

    def _take(self, arrival: Arrival | NoteArrival) -> None:
        match arrival:
            case Message():
                for part in decode(arrival):
                    self._take(part)
            case BadMessage():
                self.bad_messages += 1
                self._problem = (f"skipped {printable(str(arrival))}", time.perf_counter())
            case LinkChange():
                self._change_link(arrival)
            case NoteArrival() if arrival.device == SIMULATED_KEY:
                self.simulated = True
            case NoteArrival():
                self._connection.devices.note(arrival.kind, arrival.device, arrival.arrived_s, arrival.text)
            case PoseArrival():
                self._connection.add_pose(arrival)
            case ImageArrival() if self._connection.uses(arrival):
                self._release()
                self._connection.add_image(arrival)
                self._held, self._held_until_s = arrival, time.perf_counter() + POSE_WAIT_S

    def _change_link(self, change: LinkChange) -> None:
        self._release()
        self._cause = change.cause
        if change.connected:
            self.reconnects += self._connected is not None
            self._connection = self._new_connection()
        if change.connected or self._connected:
            self._connected = change.connected

    def _release(self) -> None:
        image, self._held = self._held, None
        if image is None:
            return
        self._clock.advance(image, reconnected=not self._connection.has_frames)
        picture, transforms = self._connection.picture_of(image, self._count, self._clock)
        self.simulated |= image.metadata.get(SIMULATED_KEY) == "true"
        pixels = np.atleast_3d(image.pixels)
        original = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        self._ready.append(
            LiveFrame(
                picture.source,
                picture,
                image.timestamp_s,
                image.arrived_s,
                original,
                transforms,
                self._clock.breaks,
                self.simulated,
            )
        )
        self._count += 1
