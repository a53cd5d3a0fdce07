"""Streams frames out of the block of raw or deflated pixels that follows a MetaImage or NRRD header."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from zlib_ng import zlib_ng as zlib  # It inflates twice as fast as the standard library.

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.pixels import Pixels

_BEST_DEFLATE_RATIO = 1032
_READ_BYTES = 1 << 16
_BLOCK_BYTES = 32 << 20
_SPOOL_BYTES = 256 << 20
_BOOKMARKS = 256
_MOST_PADDING_BYTES = 16
_FLUSHED = b"\0\0\xff\xff"
"""How a deflated stream ends that its writer meant to go on with."""
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

type _Bookmarks = dict[int, tuple[int, Any]]
"""By position in the pixels: the offset in the file, and zlib's state there."""


@dataclass(frozen=True, eq=False)
class Raster:
    source: str
    data_path: Path
    offset: int
    dtype: np.dtype
    width: int
    height: int
    channels: int
    count: int
    encoding: Literal["raw", "zlib", "gzip"] = "raw"
    compressed_bytes: int = 0
    """As the header states it; 0 if it does not."""
    interleaved: bool = False
    """Whether time is the fastest axis, as in older Slicer sequences."""

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * self.channels * self.dtype.itemsize

    def check_length(self, may_run_on: bool) -> list[str]:
        """Refuses a file that does not hold what its header claims, without decoding it. Returns lesser problems."""
        needed = self.frame_bytes * self.count
        if not needed:
            return []
        if not self.data_path.is_file():
            raise InputError(self.source, f"its pixel file {self.data_path.name} is missing")
        present = self.data_path.stat().st_size - self.offset
        least = needed if self.encoding == "raw" else max(self.compressed_bytes, needed // _BEST_DEFLATE_RATIO, 8)
        if present < least or self.offset < 0:
            raise InputError(self.source, f"is truncated: its header needs {least:,} bytes of pixels, not {present:,}")
        if self.encoding == "gzip":
            with self.data_path.open("rb") as file:
                file.seek(-4, os.SEEK_END)
                if int.from_bytes(file.read(4), "little") != needed % (1 << 32):
                    raise InputError(self.source, "is truncated: its compressed pixels do not match its header")
        surplus = present - needed
        if self.encoding != "raw" or may_run_on or surplus <= _MOST_PADDING_BYTES:
            return []
        # A crash leaves a frame or so that the header does not count yet. A wrong width or height leaves many.
        if surplus % self.frame_bytes > _MOST_PADDING_BYTES or surplus >= needed:
            size = f"{self.width}x{self.height}"
            raise InputError(self.source, f"is damaged: its pixels are not {self.count} frames of {size}")
        return [f"holds {present // self.frame_bytes} frames, though its header says {self.count}: the rest are unread"]

    def read(self, indices: Sequence[int]) -> Iterator[Pixels]:
        """The frames at these rising indices, each (rows, columns, channels)."""
        if not indices:
            return
        with self._opened() as file:
            stream = _Plain(file, self.offset) if self.encoding == "raw" else _Inflater(file, self, self._bookmarks)
            for data in (self._gather if self.interleaved else self._in_turn)(stream, indices):
                yield np.frombuffer(data, self.dtype).reshape(self.height, self.width, self.channels)

    @cached_property
    def _bookmarks(self) -> _Bookmarks:
        """Damage shows only in the checksum at the end, so all is inflated once before any frame is handed out."""
        bookmarks: _Bookmarks = {}
        with self._opened() as file:
            if not _Inflater(file, self, bookmarks).ends_as_stated():
                raise InputError(self.source, "its compressed pixels are damaged: they do not end where they should")
        return bookmarks

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with self.data_path.open("rb") as file:
                yield file
        except EOFError:
            raise InputError(self.source, "is truncated or damaged: its pixels end before its last frame") from None
        except zlib.error as error:  # type: ignore[misc]
            raise InputError(self.source, f"its compressed pixels are damaged ({error})") from error

    def _in_turn(self, stream: "_Plain | _Inflater", indices: Sequence[int]) -> Iterator[bytearray]:
        for index in indices:
            yield stream.read_at(index * self.frame_bytes, self.frame_bytes)

    def _gather(self, stream: "_Plain | _Inflater", indices: Sequence[int]) -> Iterator[bytearray]:
        """Every frame is spread over the whole file, so the wanted ones are sorted into a spool in one pass."""
        sample_bytes = self.channels * self.dtype.itemsize
        step = max(1, _BLOCK_BYTES // (self.count * sample_bytes))
        total = self.width * self.height
        blocks = []
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            for first in range(0, total, step):
                samples = min(step, total - first)
                data = stream.read_at(first * self.count * sample_bytes, samples * self.count * sample_bytes)
                block = np.frombuffer(data, f"V{sample_bytes}").reshape(samples, self.count)
                blocks.append((spool.tell(), samples * sample_bytes))
                spool.write(block.T[list(indices)].tobytes())
            for position in range(len(indices)):
                frame = bytearray()
                for start, size in blocks:
                    spool.seek(start + position * size)
                    frame += spool.read(size)
                yield frame


class _Plain:
    def __init__(self, file: BinaryIO, offset: int) -> None:
        self._file, self._offset = file, offset

    def read_at(self, position: int, size: int) -> bytearray:
        self._file.seek(self._offset + position)
        data = bytearray(size)
        if self._file.readinto(data) < size:  # type: ignore[attr-defined]
            raise EOFError
        return data


class _Inflater:
    """Reads forwards only. It leaves bookmarks, from which later readers start."""

    def __init__(self, file: BinaryIO, raster: Raster, bookmarks: _Bookmarks) -> None:
        self._file, self._bookmarks = file, bookmarks
        self._stated_end = raster.offset + raster.compressed_bytes
        self._total = raster.frame_bytes * raster.count
        self._spacing = max(8 << 20, self._total // _BOOKMARKS)
        self._position = 0
        self._zlib: Any = zlib.decompressobj(_ZLIB_OR_GZIP)
        self._pending = b""
        file.seek(raster.offset)

    def read_at(self, position: int, size: int) -> bytearray:
        mark = position - position % self._spacing
        while mark > self._position and mark not in self._bookmarks:
            mark -= self._spacing
        if mark > self._position:
            offset, state = self._bookmarks[mark]
            self._file.seek(offset)
            self._position, self._zlib, self._pending = mark, state.copy(), b""
        while self._position < position:
            self._inflate(min(position - self._position, 1 << 20))
        data = bytearray()
        while len(data) < size:
            data += self._inflate(size - len(data))
        return data

    def ends_as_stated(self) -> bool:
        """Inflates everything, which makes zlib compare the checksum."""
        self.read_at(self._total, 0)
        read_to = self._file.tell() - len(self._pending)
        if not self._zlib.eof and abs(read_to - self._stated_end) <= _MOST_PADDING_BYTES:
            self._file.seek(self._stated_end - len(_FLUSHED))
            if self._file.read(len(_FLUSHED)) == _FLUSHED:
                return True  # A recording that a crash cut off has no checksum.
        self._file.seek(read_to)
        surplus = b"" if self._zlib.eof else self._zlib.decompress(self._file.read(_READ_BYTES), 1)
        return bool(self._zlib.eof and not surplus)

    def _inflate(self, most: int) -> bytes:
        if self._zlib.eof:  # Some writers append one stream for each batch of frames.
            self._zlib = zlib.decompressobj(_ZLIB_OR_GZIP)
        compressed = self._pending or self._file.read(_READ_BYTES)
        data = self._zlib.decompress(compressed, min(most, self._spacing - self._position % self._spacing))
        if not data and not compressed:
            raise EOFError
        self._pending = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
        self._position += len(data)
        if data and self._position % self._spacing == 0:
            self._bookmarks[self._position] = (self._file.tell() - len(self._pending), self._zlib.copy())
        return data
