"""The little of a JPEG stream (ITU T.81 annex B) that its decoders keep to themselves."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

START = b"\xff\xd8"
HOLE = bytes(512)
"""A disk loses at least a sector."""

_END = b"\xff\xd9"
_SEQUENTIAL, _LS = (0xC0, 0xC1), 0xF7
_FRAMES = (*_SEQUENTIAL, 0xC2, 0xC3, _LS)
_HUFFMAN_TABLES, _SCAN = 0xC4, 0xDA
_TABLE_HEADER_BYTES = 17
_END_OF_BLOCK = b"\0"


class FrameHeader(NamedTuple):
    is_jpeg_ls: bool
    bits: int
    rows: int
    columns: int
    samples: int


def frame_header(data: bytes) -> FrameHeader:
    for marker, start, _ in _segments(data):
        if marker in _FRAMES:
            return FrameHeader(marker == _LS, *struct.unpack_from(">BHHB", data, start))
    raise ValueError("a frame's JPEG header is broken")


def has_hole(data: bytes) -> bool:
    """Whether zeros stand in for part of the picture, which decoders would paint as stripes without a word.

    A long run of zeros is sound only where the shortest code means an empty block, as in a mostly black picture.
    """
    if HOLE not in data:
        return False
    for marker, start, stop in _segments(data):
        if marker in _FRAMES and marker not in _SEQUENTIAL:
            return False
        if marker == _HUFFMAN_TABLES and _END_OF_BLOCK in _shortest_ac_symbols(data[start:stop]):
            return False
        if marker == _SCAN:
            return HOLE in data[stop:].partition(_END)[0]
    return True


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, with where its content starts and stops. Decoders skip stray bytes between them too."""
    position = data.find(START) + len(START)
    while (position := data.find(b"\xff", position)) >= 0 and position + 4 <= len(data):
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker == 0xFF:
            position += 1
        else:
            yield marker, position + 4, position + 2 + length
            position += 2 + length


def _shortest_ac_symbols(tables: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(tables):
        symbols_at = position + _TABLE_HEADER_BYTES
        if tables[position] >> 4:
            yield tables[symbols_at : symbols_at + 1]
        position = symbols_at + sum(tables[position + 1 : symbols_at])
