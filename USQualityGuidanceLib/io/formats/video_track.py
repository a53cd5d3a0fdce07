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
from USQualityGuidanceLib.io.formats.video_damage import PacketList
from USQualityGuidanceLib.io.pixels import MAX_SIDE, check_size

# FFmpeg goes by content, and a playlist under a video's name would make it open other files or the network.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf,ogg,flv,gif,dv,mxf"
_BARE_STREAMS = ("mpegvideo", "h264", "hevc")
_MOST_REORDERED = 4


class VideoTrack:
    """Opening one lists its packets without decoding them, since headers misstate or omit the number of frames.

    `embedded` opens a video that is part of the file at `path`.
    """

    count: int
    stamps_s: NDArray[np.float64] | None
    is_sound: NDArray[np.bool_]
    """For each frame. It is False where the container shows damage."""
    problems: tuple[str, ...] = ()

    def __init__(self, path: Path, threads: int = 0, embedded: Callable[[], BinaryIO] | None = None) -> None:
        self._path, self._threads, self._embedded = path, threads, embedded
        with self._opened(threads=1) as (container, stream):
            self._list_packets(container, stream)
        with self._opened(threads=1) as (container, stream):
            first = next(self._decoded(container, stream), None)
            self.pixel_aspect = stated_aspect(float(stream.sample_aspect_ratio or 1), 1)
        if first is None or not self.is_sound.any():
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
                if picture.is_corrupt:
                    raise InputError(self._path, f"is damaged: frame {index} cannot be decoded")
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
            yield from self._numbered(self._decoded(container, stream))

    def _after_seeking(
        self, container: InputContainer, stream: av.VideoStream, first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        try:
            container.seek(self._pts[first], stream=stream)
        except av.FFmpegError:
            return
        yield from self._numbered(self._decoded(container, stream))

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Reads on past the damage that is known."""
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                if self.is_sound.all():
                    raise

    def _numbered(self, pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        previous = -1
        for position, picture in enumerate(pictures):
            index = position if self._index_of_pts is None else self._index_of_pts.get(picture.pts, -1)
            if index > previous:
                previous = index
                yield index, picture

    def _list_packets(self, container: InputContainer, stream: av.VideoStream) -> None:
        packets = PacketList(container, stream)
        with self._embedded() if self._embedded else self._path.open("rb") as file:
            is_cut, spoiled = packets.is_cut_short(file), packets.spoiled(file)
        kind, codec = container.format.name, stream.codec_context
        if is_cut and (kind == "avi" or "mov" in kind or ("matroska" in kind and len(container.streams) == 1)):
            raise InputError(self._path, f"is truncated or damaged: it has {len(spoiled)} frames, fewer than it states")
        stamps = [packet.stamp for packet in packets.facts if packet.is_shown]
        spoiled = spoiled[[packet.is_shown for packet in packets.facts]]
        known = [stamp for stamp in stamps if stamp is not None]
        self.count, self._pts = len(stamps), sorted(known)
        is_reordered_avi = kind == "avi" and (codec.has_b_frames or codec.name in ("h264", "hevc"))
        by_pts = len(set(known)) == len(stamps) and not is_reordered_avi and kind not in _BARE_STREAMS
        self._index_of_pts: dict[int | None, int] | None = None
        if by_pts:
            self._index_of_pts = {pts: index for index, pts in enumerate(self._pts)}
        elif spoiled[:-1].any():  # Pictures are then numbered by counting them.
            spoiled[max(int(spoiled.argmax()) - _MOST_REORDERED, 0) :] = True
        if is_cut:
            spoiled[-1 if by_pts else -_MOST_REORDERED :] = True
            self.problems = (f"is cut short: it ends within frame {max(self.count - 1, 0)}",)
        self.is_sound = ~(spoiled[np.argsort(known)] if by_pts else spoiled)
        if kind in _BARE_STREAMS:  # FFmpeg makes up a rate for these.
            self.stamps_s = None
        elif len(known) == len(stamps):
            self.stamps_s = np.array(self._pts) * float(stream.time_base or 0)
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
