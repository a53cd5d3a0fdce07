"""The text headers of MetaImage (.mha, .mhd) and NRRD (.nrrd, .nhdr) files, read to one form."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.formats.raster import Raster
from USQualityGuidanceLib.io.pixels import check_size

MAX_HEADER_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 16
_MAX_FIELDS = 500_000
_MAX_FRAME_FIELDS = 1000
_HOLE = bytes(4)

_META_END = re.compile(rb"ElementDataFile[ \t]*=.*\n?")
_NRRD_END = re.compile(rb"\n\r?\n")
_FRAME_LINE = re.compile(r"\n[ \t]*+Seq_Frame(\d{1,9})_([^\s:=]++)[ \t]*+:?=(.*)")
_OTHER_LINE = re.compile(r"\n[ \t]*+(?!Seq_Frame\d|#)(\S.*)")
_TYPES = {
    "u1": "met_uchar, uchar, unsigned char, uint8, uint8_t",
    "i1": "met_char, signed char, int8, int8_t",
    "u2": "met_ushort, ushort, unsigned short, unsigned short int, uint16, uint16_t",
    "i2": "met_short, short, short int, signed short, signed short int, int16, int16_t",
    "u4": "met_uint, met_ulong, uint, unsigned int, uint32, uint32_t",
    "i4": "met_int, met_long, int, signed int, int32, int32_t",
    "u8": "met_ulong_long, ulonglong, unsigned long long, unsigned long long int, uint64, uint64_t",
    "i8": "met_long_long, longlong, long long, long long int, int64, int64_t",
    "f4": "met_float, float",
    "f8": "met_double, double",
}
_DTYPES = {name: code for code, names in _TYPES.items() for name in names.split(", ")}
_COLOUR_KINDS = ("vector", "rgb-color", "rgba-color", "3-color", "4-color", "3-vector", "4-vector")
_TIME_KINDS = ("list", "time")


@dataclass(frozen=True, eq=False)
class SequenceHeader:
    raster: Raster
    fields: dict[str, str]
    """Keys are in lower case without spaces, so both formats give "ultrasoundimagetype"."""
    time_axis: int | None
    """Its place among the file's axes."""
    text: str = field(repr=False)

    @cached_property
    def frame_fields(self) -> dict[str, dict[int, str]]:
        """Such as `frame_fields["Timestamp"][12]`. These are nearly all of a long header, so they are read last."""
        found: dict[str, dict[int, str]] = defaultdict(dict)
        for match in _FRAME_LINE.finditer(self.text):
            index, name, value = match.groups()
            found[name][int(index)] = value.strip()
            if len(found) > _MAX_FRAME_FIELDS:
                raise InputError(self.raster.source, f"has over {_MAX_FRAME_FIELDS} kinds of field for each frame")
        return dict(found)

    def is_ok(self, name: str, count: int, absent: bool) -> NDArray[np.bool_]:
        """For each frame, whether its status field of this name says OK."""
        is_ok = np.full(count, absent)
        for index, status in self.frame_fields.get(name, {}).items():
            if index < count:
                is_ok[index] = status.upper() == "OK"
        return is_ok


def read_header(path: Path) -> SequenceHeader:
    data = _header_bytes(path)
    is_nrrd = data.startswith(b"NRRD")
    text = "\n" + data.decode("utf-8-sig", "replace")
    fields = {}
    for count, match in enumerate(_OTHER_LINE.finditer(text)):
        if count > _MAX_FIELDS:
            raise InputError(path, f"has over {_MAX_FIELDS:,} fields in its header")
        key, _, value = match[1].partition("=" if not is_nrrd else ":=" if ":=" in match[1] else ":")
        fields["".join(key.lower().split())] = value.strip()
    try:
        raster, time_axis = (_nrrd_raster if is_nrrd else _meta_raster)(path, fields, len(data))
    except KeyError as error:
        raise InputError(path, f"is truncated or damaged: its header lacks the field {error}") from None
    except ValueError as error:
        raise InputError(path, f"has a damaged header: {error}") from error
    return SequenceHeader(raster, fields, time_axis, text)


def _header_bytes(path: Path) -> bytearray:
    """Up to the line that ends the header, or the end of a file that is all header."""
    data = bytearray()
    with path.open("rb") as file:
        # Each block ends with a whole line, so the header's last line is never split between two.
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            searched = max(0, len(data) - 1)
            data += block
            if end := (_NRRD_END if data.startswith(b"NRRD") else _META_END).search(data, searched):
                del data[end.end() :]
                break
            if b"\0" in block or len(data) > MAX_HEADER_BYTES:
                raise InputError(path, "is damaged, or is neither MetaImage nor NRRD: its header does not end")
    if _HOLE in data:
        raise InputError(path, "is damaged: part of its header is zeroed")
    return data


def _meta_raster(path: Path, fields: dict[str, str], end: int) -> tuple[Raster, int | None]:
    def is_true(key: str) -> bool:
        return fields.get(key, "").lower() in ("true", "1")

    data_file = fields["elementdatafile"]
    if "binarydata" in fields and not is_true("binarydata"):
        raise InputError(path, "stores its pixels as text; save it as binary")
    if _is_tracking_alone(fields["dimsize"]):
        return _no_pixels(path), None
    dtype = _dtype(fields["elementtype"], is_true("binarydatabyteordermsb") or is_true("elementbyteordermsb"))
    channels = int(fields.get("elementnumberofchannels", 1))
    raster, time_axis = _layout(path, fields["dimsize"], fields.get("kinds", ""), dtype, channels)
    if is_true("compresseddata"):
        raster = replace(raster, encoding="zlib", compressed_bytes=int(fields.get("compresseddatasize", 0)))
    local = data_file.upper() == "LOCAL"
    return _placed(raster, None if local else data_file, end, int(fields.get("headersize", 0))), time_axis


def _nrrd_raster(path: Path, fields: dict[str, str], end: int) -> tuple[Raster, int | None]:
    if _is_tracking_alone(fields["sizes"]):
        return _no_pixels(path), None
    dtype = _dtype(fields["type"], fields.get("endian") == "big")
    raster, time_axis = _layout(path, fields["sizes"], fields.get("kinds", ""), dtype, 1)
    encoding = fields["encoding"].lower()
    if encoding in ("gz", "gzip"):
        raster = replace(raster, encoding="gzip")
    elif encoding != "raw":
        raise InputError(path, f'uses the encoding "{encoding}"; save it as raw or gzip')
    if int(fields.get("lineskip", 0)):
        raise InputError(path, 'uses "line skip", which is not supported')
    return _placed(raster, fields.get("datafile"), end, int(fields.get("byteskip", 0))), time_axis


def _is_tracking_alone(sizes_text: str) -> bool:
    """PLUS then gives its frames no pixel or one, and a pixel type such as MET_OTHER."""
    frame = sizes_text.split()[:-1]
    return len(frame) >= 2 and set(frame) <= {"0", "1"}


def _no_pixels(path: Path) -> Raster:
    return Raster(str(path), path, 0, np.dtype(np.uint8), width=0, height=0, channels=1, count=0)


def _dtype(name: str, big_endian: bool) -> np.dtype:
    if name.lower() not in _DTYPES:
        raise ValueError(f'unknown pixel type "{name}"')
    return np.dtype((">" if big_endian else "<") + _DTYPES[name.lower()])


def _layout(path: Path, sizes_text: str, kinds_text: str, dtype: np.dtype, channels: int) -> tuple[Raster, int | None]:
    """Sorts the axes into colour, columns, rows and time. With no axis of kind list, the last is time."""
    sizes = [int(word) for word in sizes_text.split()]
    kinds = kinds_text.lower().split()
    if len(kinds) != len(sizes):
        kinds = ["domain"] * len(sizes)
    axes = list(range(len(sizes)))
    if len(axes) > 2 and kinds[0] in _COLOUR_KINDS:
        channels = sizes[axes.pop(0)]
    if not 2 <= len(axes) <= 4:
        raise ValueError(f"sizes {sizes_text[:40]} are not those of images")
    interleaved = len(axes) > 2 and kinds[axes[0]] in _TIME_KINDS
    time_axis = axes.pop(0 if interleaved else -1) if len(axes) > 2 else None
    count = 1 if time_axis is None else sizes[time_axis]
    width, height, *depth = (sizes[axis] for axis in axes)
    check_size(path, width, height, count)
    if count and min(width, height, *depth) < 1:
        raise ValueError(f"sizes {sizes_text[:40]} leave no pixels")
    if depth and depth[0] > 1:
        raise InputError(path, f"holds 3D volumes of {width}x{height}x{depth[0]} voxels, not 2D frames")
    if not 1 <= channels <= 4:
        raise InputError(path, f"has {channels} channels; only grey and colour images can be read")
    return Raster(str(path), path, 0, dtype, width, height, channels, count, interleaved=interleaved), time_axis


def _placed(raster: Raster, data_file: str | None, header_end: int, skip: int) -> Raster:
    """Points `raster` at its pixels. A `skip` of -1 means that they end the file."""
    path = raster.data_path
    if data_file is not None:
        if data_file.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d", data_file):
            raise InputError(path, "keeps each frame in a file of its own, which is not supported")
        # A header may name only files in or below its own folder. Any other path is from another computer.
        named = PureWindowsPath(data_file)
        parts = [named.name] if named.anchor or ".." in named.parts else named.parts
        # A name in another encoding cannot be read back, but writers name the pixel file after its header.
        is_garbled = "\N{REPLACEMENT CHARACTER}" in data_file
        stem = path.name if path.suffix.lower() == ".mha" else path.stem
        path = path.with_name(stem + named.suffix) if is_garbled else path.parent.joinpath(*parts)
        header_end = 0
    offset = header_end + max(skip, 0)
    if skip == -1 and raster.encoding == "raw" and path.is_file():
        offset = max(header_end, path.stat().st_size - raster.frame_bytes * raster.count)
    return replace(raster, data_path=path, offset=offset)
