"""Sends a live run's results to other programs over OpenIGTLink, from a thread of its own."""

import json
import threading
from collections import deque
from dataclasses import replace
from typing import Self

from USQualityGuidanceLib.core.results import Speaker
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.igtl.address import LOOPBACK, check_port
from USQualityGuidanceLib.io.igtl.content import string_message, transform_message
from USQualityGuidanceLib.io.igtl.framing import Message
from USQualityGuidanceLib.io.igtl.server import IgtlServer
from USQualityGuidanceLib.pipeline.live.types import LinkState, LiveClip, LiveEvent, LivePose, LiveStatus

POSE_DEVICE, QUALITY_DEVICE, DIRECTIONS_DEVICE = "ImageToModel", "Quality", "Directions"

_TICK_S = 0.005
_MOST_WAITING = 256
_MOST_BACKLOG_BYTES = 256 << 10
"""About half a minute of results, beyond what the system holds for a client."""
_WITHOUT_IMAGES = (LinkState.SILENT, LinkState.DISCONNECTED)


class ResultServer:
    """It listens from when it is made, and serves within its `with` block."""

    def __init__(self, port: int, host: str = LOOPBACK) -> None:
        check_port(port)
        self._server = IgtlServer(port, host, _MOST_BACKLOG_BYTES)
        self._waiting: deque[LivePose | LiveClip | LiveStatus] = deque(maxlen=_MOST_WAITING)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._last_directed_s: float | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._server.close()

    def tell(self, event: LiveEvent) -> None:
        """From any thread. It never waits."""
        if isinstance(event, LivePose | LiveClip | LiveStatus):
            self._waiting.append(event)

    def _serve(self) -> None:
        while self._waiting or not self._stopped.is_set():
            while self._waiting:
                if messages := self._messages_of(self._waiting.popleft()):
                    self._server.send(messages)
            self._server.serve(_TICK_S)

    def _messages_of(self, event: LivePose | LiveClip | LiveStatus) -> list[Message]:
        if isinstance(event, LiveClip):
            return [_quality_message(event)]
        if isinstance(event, LivePose):
            self._last_directed_s = event.timestamp_s
            words = event.directions.words if event.directions else "No directions"
            return [*_pose_messages(event), string_message(DIRECTIONS_DEVICE, event.timestamp_s, words)]
        if event.state in _WITHOUT_IMAGES and self._last_directed_s is not None:
            # A client shows the last text that it got, which must not go on saying "hold still".
            timestamp_s, self._last_directed_s = self._last_directed_s, None
            return [string_message(DIRECTIONS_DEVICE, timestamp_s, "No directions: no images are coming")]
        return []


def _pose_messages(live: LivePose) -> list[Message]:
    """None for a frame without a pose, as from PLUS: a client of header version 1 could not see a status."""
    pose, bearing = live.pose, live.pose.bearing
    if bearing and bearing.speaker is Speaker.TRACKER and pose.tracked_image_to_model is not None:
        matrix, source, confidence = pose.tracked_image_to_model, Speaker.TRACKER, bearing.confidence
    elif pose.state is State.OK and pose.image_to_model is not None:
        matrix, source, confidence = pose.image_to_model, Speaker.IMAGE, pose.confidence
    else:
        return []
    message = transform_message(POSE_DEVICE, live.timestamp_s, matrix)
    return [replace(message, metadata={**message.metadata, "Source": source.value, "Confidence": f"{confidence:.3f}"})]


def _quality_message(live: LiveClip) -> Message:
    clip = live.clip
    facts = {
        "state": clip.state.value,
        "quality": None if clip.quality is None else round(float(clip.quality), 1),
        "flagged": None if clip.flagged is None else bool(clip.flagged),
        "plane": clip.plane,
        "failed": clip.failed,
        "advice": clip.advice,
        "simulated": clip.simulated,
    }
    return string_message(QUALITY_DEVICE, live.timestamp_s, json.dumps(facts))
