"""Video files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Stated
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.formats.video_track import VideoTrack
from USQualityGuidanceLib.io.pixels import BYTE_WINDOW, coarse, frame_of, unless_grey
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

_PLANAR_YUV = {f"yuv{full}{sampling}p" for full in ("", "j") for sampling in (410, 411, 420, 422, 440, 444)}


class VideoRecording(Recording):
    def __init__(self, path: Path, fps: float | None, threads: int = 0) -> None:
        self._track = track = VideoTrack(path, threads)
        try:
            self._quarter_turns = round(track.first.rotation / 90) % 4
        except ValueError as error:
            raise InputError(path, "is damaged: the rotation in its header is no angle") from error
        width, height, aspect = track.first.width, track.first.height, track.pixel_aspect
        if self._quarter_turns % 2:
            width, height, aspect = height, width, 1 / aspect
        self._stated = Stated(pixel_aspect=aspect)
        self._timeline = make_timeline(track.count, track.stamps_s, fps, track.is_sound)
        self.info = RecordingInfo(
            str(path),
            len(self._timeline.indices),
            width,
            height,
            self._timeline.duration_s,
            problems=(*track.problems, *self._timeline.problems),
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        for index, picture in self._track.read(list(times_s)):
            frame = _as_stored(index, times_s[index], picture)
            pixels = np.ascontiguousarray(np.rot90(frame.pixels, self._quarter_turns))
            chroma = None if frame.chroma is None else np.rot90(frame.chroma, self._quarter_turns, axes=(1, 2)).copy()
            yield replace(frame, pixels=pixels, chroma=chroma, stated=self._stated)


def _as_stored(index: int, time_s: float | None, picture: av.VideoFrame) -> Frame:
    name = picture.format.name
    if name not in _PLANAR_YUV:
        pixels = np.array(picture.to_ndarray(format="gray" if name == "gray" else "rgb24"))
        return frame_of(index, time_s, pixels, lambda: BYTE_WINDOW)
    # The luma plane is the grey image already; going through RGB would cost as much as decoding.
    luma, cb, cr = map(_view, picture.planes)
    grey = luma.copy() if "j" in name or picture.color_range == ColorRange.JPEG else _to_full_range(luma)
    return Frame(index, time_s, grey, chroma=unless_grey(np.stack([coarse(cb), coarse(cr)])))


def _view(plane: Any) -> GreyImage:
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]


def _to_full_range(luma: GreyImage) -> GreyImage:
    """Video's 16-235 to 0-255. Within one level of 255/219, and three times as fast as a table."""
    grey = luma.clip(np.uint8(16), np.uint8(235))
    grey -= 16
    grey += (grey + 2) // 6
    return grey
