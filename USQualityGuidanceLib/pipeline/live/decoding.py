"""OpenIGTLink messages to the images, poses and notes that a live run takes."""

import time
from dataclasses import dataclass

from USQualityGuidanceLib.io.igtl import content
from USQualityGuidanceLib.io.igtl.framing import Message
from USQualityGuidanceLib.pipeline.live.types import ImageArrival, PoseArrival

_WALL_CLOCK_S = time.time() - time.perf_counter()


@dataclass(frozen=True)
class NoteArrival:
    """A message that is only listed."""

    kind: str
    device: str
    arrived_s: float
    text: str


def decode(message: Message) -> list[ImageArrival | PoseArrival | NoteArrival]:
    """Raises BadMessage. A message without a timestamp gets the time at which it came."""
    kind, device, arrived_s = message.kind, message.device, message.arrived_s
    timestamp_s = message.timestamp_s or arrived_s + _WALL_CLOCK_S
    if kind == "IMAGE":
        image = content.read_image(message)
        return [ImageArrival(device, timestamp_s, arrived_s, image.pixels, image.image_to_world, message.metadata)]
    if kind in content.POSE_KINDS:
        poses = content.read_poses(message)
        return [PoseArrival(pose.name, timestamp_s, arrived_s, pose.matrix, pose.status, kind) for pose in poses]
    if kind in content.TEXT_KINDS:
        text = content.read_text(message)
        is_keep_alive = not device and text == "OK"
        return [] if is_keep_alive else [NoteArrival(kind, device, arrived_s, text)]
    is_acknowledgement = kind.startswith("RTS_")
    return [] if is_acknowledgement else [NoteArrival(kind, device, arrived_s, "this type is skipped")]
