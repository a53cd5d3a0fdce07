"""Images that are already in memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.pixels import Pixels, Window, frame_of, window_of
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

_CHANNELS = (1, 3, 4)


class ArrayRecording(Recording):
    """One grey or RGB image, or a stack or sequence of them, which is read item by item and never copied whole.

    `image_to_reference` is one matrix for all frames, or one for each, None where the probe was not tracked.
    """

    def __init__(
        self,
        pixels: Pixels | Sequence[Pixels],
        times_s: ArrayLike | None = None,
        *,
        fps: float | None = None,
        image_to_reference: Matrix | Sequence[Matrix | None] | None = None,
        source: str = "array",
        simulated: bool = False,
    ) -> None:
        self._images = [pixels] if isinstance(pixels, np.ndarray) and _is_image(pixels) else pixels
        self._source = source
        count = len(self._images)
        height, width = self._image(0).shape[:2] if count else (0, 0)
        poses: Sequence[Matrix | None] | Matrix = [None] * count if image_to_reference is None else image_to_reference
        if isinstance(poses, np.ndarray) and poses.shape == (4, 4):
            poses = [poses] * count
        if len(poses) != count or (times_s is not None and np.shape(times_s) != (count,)):
            raise InputError(source, f"has {count} frames, and needs as many times and poses")
        self._poses = [None if pose is None or not np.isfinite(pose).all() else np.array(pose, float) for pose in poses]
        self._timeline = make_timeline(count, times_s, fps)
        kept = self._timeline.indices
        self.info = RecordingInfo(
            source,
            len(kept),
            width,
            height,
            self._timeline.duration_s,
            tracked_frames=sum(self._poses[index] is not None for index in kept),
            problems=self._timeline.problems,
            simulated=simulated,
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        for index, time_s in self._timeline.between(start, stop).items():
            yield frame_of(index, time_s, self._image(index), lambda: self._window, self._poses[index])

    @cached_property
    def _window(self) -> Window:
        return window_of(self._image(index) for index in range(len(self._images)))

    def _image(self, index: int) -> Pixels:
        image = np.asarray(self._images[index])
        if not _is_image(image) or image.dtype.kind not in "buif" or not image.size:
            raise InputError(
                self._source,
                f"frame {index} is {image.dtype} of shape {image.shape}, not (rows, columns) or (rows, columns, 3)",
            )
        return image


def _is_image(array: Pixels) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
