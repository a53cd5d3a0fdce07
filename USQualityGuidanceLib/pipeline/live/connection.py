"""What is known of a stream for as long as one connection lasts. A server that restarts may send other devices."""

import time
from collections.abc import Mapping

import numpy as np

from USQualityGuidanceLib.core.layout import Layout, Stated
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.igtl.framing import BadMessage
from USQualityGuidanceLib.io.pixels import MAX_SIDE
from USQualityGuidanceLib.picture.picture import Picture
from USQualityGuidanceLib.pipeline.live.clock import RunClock
from USQualityGuidanceLib.pipeline.live.devices import DeviceList, printable
from USQualityGuidanceLib.pipeline.live.lag import LagEstimator
from USQualityGuidanceLib.pipeline.live.pairing import Pairer
from USQualityGuidanceLib.pipeline.live.pictures import StreamPictures
from USQualityGuidanceLib.pipeline.live.types import ImageArrival, LinkState, PoseArrival, Preflight

SILENT_S = 0.35
LOST_S = 0.1
"""How long images, or poses, must have stayed away before the state says so."""

_MOST_MOVED_S = 0.1


class Connection:
    def __init__(self, configured: Mapping[str, Matrix], image: str | None, stated: Stated) -> None:
        """`image` names the device to use; by default it is the first that sends a 2D image."""
        self.devices = DeviceList()
        self._image = image
        self._layout: Layout | None = None
        self._pairer, self._pictures, self._lag = Pairer(configured), StreamPictures(stated), LagEstimator()
        self._imaged_s = time.perf_counter()
        self._lost, self._posed_s = "", -np.inf

    @property
    def has_frames(self) -> bool:
        return self._layout is not None

    @property
    def problem(self) -> str:
        return self._pictures.problem

    @property
    def lag_s(self) -> float:
        return self._lag.lag_s

    def add_pose(self, pose: PoseArrival) -> None:
        self.devices.note(pose.kind, pose.device, pose.arrived_s, pose.status)
        self._pairer.add_pose(pose)

    def uses(self, image: ImageArrival) -> bool:
        """Lists the image's device, and says whether it is the chosen one. Raises BadMessage."""
        height, width, channels = (*image.pixels.shape, 1)[:3]
        if max(height, width) > MAX_SIDE or channels > 4:
            raise BadMessage(f"IMAGE {image.device}, past the limits of {MAX_SIDE} pixels a side and 4 channels")
        self._image = image.device if self._image is None else self._image
        used = image.device == self._image
        note = f"{width}x{height} {'colour' if channels > 2 else 'grey'}{'' if used else ', not used'}"
        self.devices.note("IMAGE", image.device, image.arrived_s, note)
        return used

    def add_image(self, image: ImageArrival) -> None:
        self._pairer.add_image(image)
        self._imaged_s = time.perf_counter()

    def is_waiting(self, image: ImageArrival) -> bool:
        """Whether poses for this image may still come."""
        return self._pairer.is_waiting(image, self.lag_s)

    def picture_of(
        self, image: ImageArrival, index: int, clock: RunClock
    ) -> tuple[Picture, Mapping[str, Matrix | None]]:
        """The image's picture with its pose, and the transforms to record. Call it once for each image added."""
        time_s, pictures = round(clock.time_s, 6), self._pictures
        # The picture needs the pose, so a stuck tool is judged by whether the picture before it moved.
        pairing = self._pairer.pair(image, min(clock.step_s, _MOST_MOVED_S) if pictures.is_new else 0.0, self.lag_s)
        picture = pictures.read(image, index, time_s, pairing.image_to_reference)
        if self._pairer.chain is not None:
            grey = None if pictures.frozen else picture.source.pixels
            self._lag.add(image.timestamp_s, grey, pairing.image_to_reference)
        if not pairing.lost:
            self._posed_s = time_s
        self._lost = pairing.lost if time_s - self._posed_s >= LOST_S else ""
        self._layout = picture.layout
        return picture, pairing.transforms

    def state(self, now_s: float, period_s: float) -> tuple[LinkState, str]:
        if now_s - self._imaged_s > max(SILENT_S, 2 * period_s):
            return LinkState.SILENT, f"no image for {now_s - self._imaged_s:.0f} s"
        if not self.has_frames:
            return LinkState.CONNECTING, "waiting for the first image"
        if self._pictures.frozen:
            return LinkState.FROZEN, "the scanner repeats one picture"
        return (LinkState.TOOL_LOST, printable(self._lost)) if self._lost else (LinkState.LIVE, "")

    def preflight(self, now_s: float) -> Preflight:
        """Once `has_frames`."""
        return Preflight(
            self.devices.devices(now_s),
            image=printable(self._image or ""),
            chain=self._pairer.described,
            missing=self._pairer.missing,
            image_lag_s=self.lag_s,
            picture=self._layout.describe() if self._layout else "",
        )
