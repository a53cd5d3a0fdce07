"""Video files, through FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.pixels import MAX_SIDE, check_size, flow_samples, shows_flow, to_grey
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

# FFmpeg goes by content, and a playlist under a video's name would make it open other files or the network.
_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": "mov,avi,matroska,mpeg,mpegts,asf,ogg,flv,gif,dv,mxf"}
_PLANAR_YUV = {f"yuv{full}{sampling}p" for full in ("", "j") for sampling in (410, 411, 420, 422, 440, 444)}
_SLACK_S = 0.25


class VideoRecording(Recording):
    """Opening one lists its packets without decoding them, since headers misstate or omit the number of frames."""

    def __init__(self, path: Path, fps: float | None, threads: int = 0) -> None:
        self._path, self._threads = path, threads
        with self._opened(threads=1) as (container, stream):
            stamps_s = self._list_packets(container, stream)
        with self._opened(threads=1) as (container, stream):
            first = next(container.decode(stream), None)
            if first is None or not len(stamps_s):
                raise InputError(path, "is truncated or damaged: no frame of it can be decoded")
            try:
                self._quarter_turns = round(first.rotation / 90) % 4
            except ValueError as error:
                raise InputError(path, "is damaged: the rotation in its header is no angle") from error
            height, width = self._grey(first)[0].shape
        check_size(path, width, height, len(stamps_s))
        self._timeline = make_timeline(len(stamps_s), stamps_s, fps)
        self.info = RecordingInfo(
            str(path),
            len(self._timeline.indices),
            width,
            height,
            self._timeline.duration_s,
            problems=self._timeline.problems,
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        if not times_s:
            return
        first, last = min(times_s), max(times_s)
        found = 0
        for index, picture in self._pictures(first):
            if index in times_s:
                grey, doppler = self._grey(picture)
                found += 1
                yield Frame(index, times_s[index], grey, doppler=doppler)
            if index >= last:
                break
        if not found:
            raise InputError(self._path, f"is damaged: frames {first} to {last} cannot be decoded")

    def _pictures(self, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Decoded pictures with their indices, from `first` or before it."""
        if self._index_of_pts is not None and first > 0:
            with self._opened(self._threads) as (container, stream):
                pictures = self._after_seeking(container, stream, first)
                if (landed := next(pictures, None)) and landed[0] <= first:
                    yield landed
                    yield from pictures
                    return
        with self._opened(self._threads) as (container, stream):
            yield from self._numbered(container.decode(stream))

    def _after_seeking(
        self, container: InputContainer, stream: av.VideoStream, first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        try:
            container.seek(self._pts[first], stream=stream)
        except av.FFmpegError:
            return
        yield from self._numbered(container.decode(stream))

    def _numbered(self, pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        previous = -1
        for position, picture in enumerate(pictures):
            index = position if self._index_of_pts is None else self._index_of_pts.get(picture.pts, -1)
            if index > previous:
                previous = index
                yield index, picture

    def _list_packets(self, container: InputContainer, stream: av.VideoStream) -> np.ndarray:
        """Each frame's time in seconds."""
        is_avi = container.format.name == "avi"
        stamps, packets, damaged, end = [], 0, False, 0
        for packet in container.demux(stream):
            if packet.size:
                packets += 1
                damaged = packet.is_corrupt
                # AVI stores the order of decoding alone, and FFmpeg's guess at the order of display can be wrong.
                stamp = packet.dts if is_avi else packet.pts
                end = max(end, (stamp or 0) + (packet.duration or 0))
                if not packet.is_discard:
                    stamps.append(stamp)
        tick_s = float(stream.time_base or 0)
        if is_avi:
            short = (stream.frames - end) * tick_s > _SLACK_S and stream.frames < 1 << 30
        elif "matroska" in container.format.name and len(container.streams) == 1:
            short = (container.duration or 0) / av.time_base - end * tick_s > _SLACK_S
        else:
            short = "mov" in container.format.name and packets < len(stream.index_entries)
        if damaged or short:
            raise InputError(self._path, f"is truncated: it ends after {packets} frames, before its header says")
        known = [stamp for stamp in stamps if stamp is not None]
        self._pts = sorted(known)
        by_pts = len(set(known)) == len(stamps) and not (is_avi and stream.codec_context.has_b_frames)
        by_pts = by_pts and not (is_avi and stream.codec_context.name in ("h264", "hevc"))
        self._index_of_pts: dict[int | None, int] | None = (
            {pts: index for index, pts in enumerate(self._pts)} if by_pts else None
        )
        if len(known) == len(stamps):
            return np.array(self._pts) * tick_s
        return np.arange(len(stamps)) / float(stream.guessed_rate or np.nan)

    def _grey(self, picture: av.VideoFrame) -> tuple[GreyImage, bool]:
        name = picture.format.name
        if name in _PLANAR_YUV:
            # The luma plane is the grey image already; going through RGB would cost as much as decoding.
            luma, cb, cr = map(_view, picture.planes)
            grey = luma.copy() if "j" in name or picture.color_range == ColorRange.JPEG else _to_full_range(luma)
            doppler = shows_flow(flow_samples(grey), flow_samples(cb), flow_samples(cr))
        else:
            grey, doppler = to_grey(np.array(picture.to_ndarray(format="gray" if name == "gray" else "rgb24")))
        return np.ascontiguousarray(np.rot90(grey, self._quarter_turns)), doppler

    @contextmanager
    def _opened(self, threads: int) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        limit = {"max_pixels": str(MAX_SIDE**2)}
        try:
            with av.open(str(self._path.absolute()), options=limit, container_options=_OPTIONS) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(self._path, "holds no video that can be decoded")
                codec = stream.codec_context
                check_size(self._path, codec.width, codec.height, 0)
                codec.thread_type, codec.thread_count = "AUTO", threads
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(self._path, f"is truncated, damaged or not a video ({error.strerror})") from error


def _view(plane: Any) -> GreyImage:
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]


def _to_full_range(luma: GreyImage) -> GreyImage:
    """Video's 16-235 to 0-255. Within one level of 255/219, and three times as fast as a table."""
    grey = luma.clip(np.uint8(16), np.uint8(235))
    grey -= 16
    grey += (grey + 2) // 6
    return grey
