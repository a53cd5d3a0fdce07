"""Where the bytes of each frame lie in a DICOM file (PS3.5 8.2 and A.4), so that one is read without the rest."""

import io
import struct
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pydicom

from USQualityGuidanceLib.core.errors import InputError

type Span = tuple[int, int]
"""An offset in the file and a length, in bytes."""

_BYTE_ORDER_OF_TAG: dict[bytes, Literal["<", ">"]] = {b"\xe0\x7f\x10\x00": "<", b"\x7f\xe0\x00\x10": ">"}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _END_OF_ITEMS = (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
_STARTS_OF_PICTURES = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")


@dataclass(frozen=True, eq=False)
class PixelElement:
    path: Path
    spans: list[Span]
    """The fragments of compressed pixels, or the one block of plain ones."""
    compressed: bool = False
    byte_order: Literal["<", ">"] = "<"
    in_words: bool = False
    """Whether it is stored as 16-bit words, whatever the size of a pixel."""
    inflated: bytes | None = None
    """The pixels of a deflated file, which cannot be read in parts."""

    @property
    def length(self) -> int:
        return sum(length for _, length in self.spans)

    def open(self, spans: list[Span] | None = None) -> io.BufferedReader:
        """These spans, or all, as one file."""
        file = self.path.open("rb") if self.inflated is None else io.BytesIO(self.inflated)
        return io.BufferedReader(_Joined(file, self.spans if spans is None else spans))

    def pictures(self, count: int) -> list[list[Span]]:
        """The fragments of each compressed frame. The offset table is not used, as it is often empty or wrong."""
        if len(self.spans) <= count:
            return [[span] for span in self.spans]
        starts = [0]
        with self.path.open("rb") as file:
            for number, (offset, _) in enumerate(self.spans[1:], 1):
                file.seek(offset)
                if file.read(6).startswith(_STARTS_OF_PICTURES):
                    starts.append(number)
        return [self.spans[start:stop] for start, stop in pairwise([*starts, None])]


def find_pixel_element(path: Path, file: BinaryIO, deflated: bool) -> PixelElement:
    """`file` stands where pydicom stopped, before the pixels. The element shows its own encoding, which some file
    headers misstate."""
    if deflated:
        pixels = pydicom.dcmread(path).PixelData
        return PixelElement(path, [(0, len(pixels))], inflated=pixels)
    tag, representation = file.read(4), file.read(4)
    if tag not in _BYTE_ORDER_OF_TAG:
        raise InputError(path, "is truncated, or its pixel data was removed")
    order = _BYTE_ORDER_OF_TAG[tag]
    explicit = representation in (b"OB\0\0", b"OW\0\0", b"UN\0\0")
    (length,) = struct.unpack(f"{order}L", file.read(4) if explicit else representation)
    if length == _UNDEFINED_LENGTH:
        return PixelElement(path, _fragments(path, file), compressed=True)
    present = min(length, path.stat().st_size - file.tell())
    return PixelElement(path, [(file.tell(), present)], byte_order=order, in_words=representation == b"OW\0\0")


def _fragments(path: Path, file: BinaryIO) -> list[Span]:
    items: list[Span] = []
    while len(head := file.read(8)) == 8:
        group, element, length = struct.unpack("<HHL", head)
        if (group, element) == _END_OF_ITEMS:
            return items[1:]  # The first item is the offset table.
        if (group, element) != _ITEM:
            raise InputError(path, "is damaged: its compressed pixels break off")
        items.append((file.tell(), length))
        file.seek(length, io.SEEK_CUR)
    raise InputError(path, "is truncated: it ends within its compressed pixels")


class _Joined(io.RawIOBase):
    """Parts of a file, end to end."""

    def __init__(self, file: BinaryIO, spans: list[Span]) -> None:
        self._file, self._spans = file, spans
        self._starts = [0, *accumulate(length for _, length in spans)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._starts[-1]}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        number = bisect_right(self._starts, self._position) - 1
        if number == len(self._spans):
            return 0
        offset, length = self._spans[number]
        skipped = self._position - self._starts[number]
        self._file.seek(offset + skipped)
        data = self._file.read(min(len(buffer), length - skipped))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
