"""The pictures of a video file by their numbers, through FFmpeg."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.layout import stated_aspect
from USQualityGuidanceLib.io.pixels import MAX_SIDE, check_size

# FFmpeg goes by content, and a playlist under a video's name would make it open other files or the network.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf,ogg,flv,gif,dv,mxf"
_BARE_STREAMS = ("mpegvideo", "h264", "hevc")
_SLACK_S = 0.25


class VideoTrack:
    """Opening one lists its packets without decoding them, since headers misstate or omit the number of frames.

    `embedded` opens a video that is part of the file at `path`.
    """

    count: int
    stamps_s: NDArray[np.float64] | None
    problems: tuple[str, ...] = ()

    def __init__(self, path: Path, threads: int = 0, embedded: Callable[[], BinaryIO] | None = None) -> None:
        self._path, self._threads, self._embedded = path, threads, embedded
        with self._opened(threads=1) as (container, stream):
            self._list_packets(container, stream)
        with self._opened(threads=1) as (container, stream):
            first = next(container.decode(stream), None)
            self.pixel_aspect = stated_aspect(float(stream.sample_aspect_ratio or 1), 1)
        if first is None or not self.count:
            raise InputError(path, "is truncated or damaged: no frame of it can be decoded")
        self.first: av.VideoFrame = first
        check_size(path, first.width, first.height, self.count)

    def read(self, indices: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """The pictures at these rising indices, each with its index."""
        if not indices:
            return
        wanted, found = set(indices), 0
        for index, picture in self._pictures(indices[0]):
            if index in wanted:
                found += 1
                yield index, picture
            if index >= indices[-1]:
                break
        if not found:
            raise InputError(self._path, f"is damaged: frames {indices[0]} to {indices[-1]} cannot be decoded")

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

    def _list_packets(self, container: InputContainer, stream: av.VideoStream) -> None:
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
        self.count = len(stamps)
        if container.format.name in _BARE_STREAMS:  # FFmpeg makes up a rate for these.
            self.stamps_s = self._index_of_pts = None
        elif len(known) == len(stamps):
            self.stamps_s = np.array(self._pts) * tick_s
        else:
            self.stamps_s = np.arange(len(stamps)) / float(stream.guessed_rate or np.nan)

    @contextmanager
    def _opened(self, threads: int) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        limit = {"max_pixels": str(MAX_SIDE**2)}
        formats = ",".join([_CONTAINERS, *_BARE_STREAMS]) if self._embedded else _CONTAINERS
        allowed = {"protocol_whitelist": "file", "format_whitelist": formats}
        try:
            with ExitStack() as stack:
                source = stack.enter_context(self._embedded()) if self._embedded else str(self._path.absolute())
                container = stack.enter_context(av.open(source, "r", options=limit, container_options=allowed))
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(self._path, "holds no video that can be decoded")
                codec = stream.codec_context
                check_size(self._path, codec.width, codec.height, 0)
                codec.thread_type, codec.thread_count = "AUTO", threads
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(self._path, f"is truncated, damaged or not a video ({error.strerror})") from error
