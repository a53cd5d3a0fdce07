"""Writes PLUS sequence files frame by frame, so that a crash keeps all that was flushed."""

import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.transforms import format_matrix, split_name

SIMULATED_FIELD = "USQGSimulated"
VERSION_KEY = "USQGFormatVersion"
_VERSION_FIELD = f"{VERSION_KEY} = 1"
_MOST_PENDING_FRAMES = 1000
_ELEMENT_TYPES = {
    "uint8": "MET_UCHAR",
    "int8": "MET_CHAR",
    "uint16": "MET_USHORT",
    "int16": "MET_SHORT",
    "uint32": "MET_UINT",
    "int32": "MET_INT",
    "float32": "MET_FLOAT",
    "float64": "MET_DOUBLE",
}


class PlusWriter:
    """Takes grey or RGB frames of one size and number type, in MF orientation.

    While it is open, `path` is a header and the pixels go to a file beside it. A `.mhd` stays such a pair, so it closes
    at once however long it is. A `.mha` is joined into one file on closing. `compress` costs about 15 ms a megapixel.
    """

    def __init__(
        self, path: AnyPath, *, simulated: bool = False, compress: bool = False, overwrite: bool = False
    ) -> None:
        self.path = Path(path)
        self.count = 0
        self.shape: tuple[int, ...] | None = None
        """That of the first frame, which all others must share."""
        self._number_type = "uint8"
        if self.path.suffix.lower() not in (".mha", ".mhd"):
            raise UsageError(f"{path}: a PLUS recording's name must end in .mha or .mhd")
        self._joined = self.path.suffix.lower() == ".mha"
        stem = self.path.name if self._joined else self.path.stem
        self._data_path = self.path.with_name(stem + (".zraw" if compress else ".raw"))
        for existing in (self.path, self._data_path):
            if existing.exists() and not overwrite:
                raise UsageError(f"{existing} exists already: move it, or choose another name")
        self._simulated = simulated
        self._zlib = zlib.compressobj(1) if compress else None
        self._pending: list[str] = []
        self._last_line = b"ElementDataFile = " + os.fsencode(self._data_path.name) + b"\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._header = self.path.open("w+b")
        self._data = self._data_path.open("w+b")
        self._header.write(self._opening() + self._last_line)
        self._header.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def append(self, pixels: NDArray[Any], time_s: float, transforms: Mapping[str, Matrix | None]) -> None:
        """`transforms` has keys such as "ImageToReference"; None marks a tool that was not tracked."""
        if pixels.dtype.name not in _ELEMENT_TYPES or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
            raise ValueError(f"a frame must be grey or RGB numbers, not {pixels.dtype} of shape {pixels.shape}")
        if self.shape not in (None, pixels.shape):
            raise ValueError(f"a PLUS file holds frames of one shape: {self.shape}, not {pixels.shape}")
        if self.count and pixels.dtype.name != self._number_type:
            raise ValueError(f"a PLUS file holds numbers of one type: {self._number_type}, not {pixels.dtype}")
        fields = {}
        for name, matrix in transforms.items():
            if not split_name(name) or not name.isprintable() or "=" in name:
                raise ValueError(f"{name!r} is not the name of a transform, such as ProbeToTracker")
            fields[f"{name}Transform"] = format_matrix(np.eye(4) if matrix is None else matrix)
            fields[f"{name}TransformStatus"] = "INVALID" if matrix is None else "OK"
        fields |= {"FrameNumber": str(self.count), "Timestamp": repr(float(time_s)), "ImageStatus": "OK"}
        data = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data
        self._data.write(self._zlib.compress(data) if self._zlib else data)
        self._pending.append("".join(f"Seq_Frame{self.count:04d}_{key} = {value}\n" for key, value in fields.items()))
        self.shape, self._number_type = pixels.shape, pixels.dtype.name
        self.count += 1
        if len(self._pending) >= _MOST_PENDING_FRAMES:
            self.flush()

    def flush(self) -> None:
        """Once this returns, the frames so far outlive the process. The file is valid after each step of it."""
        if self._zlib:
            self._data.write(self._zlib.flush(zlib.Z_SYNC_FLUSH))
        self._publish()

    def close(self) -> None:
        if self._header.closed:
            return
        with self._header, self._data:
            if self._zlib:
                self._data.write(self._zlib.flush())
            self._publish()
            if self._joined:
                with replacing(self.path) as temporary, temporary.open("wb") as whole:
                    self._join(whole)
        if self._joined:
            self._data_path.unlink()

    def _publish(self) -> None:
        """Readers stop at the first ElementDataFile line, so new fields go after it and then it is blanked."""
        self._data.flush()
        if self._pending:
            end = self._header.seek(0, os.SEEK_END)
            self._write_at(end, "".join(self._pending).encode() + self._last_line)
            self._write_at(end - len(self._last_line), b" " * len(self._last_line))
            self._pending.clear()
        self._write_at(0, self._opening())

    def _write_at(self, position: int, text: bytes) -> None:
        self._header.seek(position)
        self._header.write(text)
        self._header.flush()

    def _join(self, whole: BinaryIO) -> None:
        self._header.seek(0)
        for line in self._header:
            whole.write(b"ElementDataFile = LOCAL\n" if line == self._last_line else line.strip() + b"\n")
        self._data.seek(0)
        shutil.copyfileobj(self._data, whole)
        whole.flush()
        os.fsync(whole.fileno())
        self._header.close()  # Windows cannot replace an open file.

    def _opening(self) -> bytes:
        """The fields before the frames'. Their length never changes, so they can be rewritten in place."""
        height, width, channels = (*(self.shape or (0, 0)), 1)[:3]
        lines = [
            "ObjectType = Image",
            "NDims = 3",
            "AnatomicalOrientation = RAI",
            "BinaryData = True",
            "BinaryDataByteOrderMSB = False",
            f"CompressedData = {self._zlib is not None}",
            *([f"CompressedDataSize = {self._data.tell():<20}"] if self._zlib else []),
            f"DimSize = {f'{width} {height} {self.count}':<30}",
            "Kinds = domain domain list",
            f"ElementNumberOfChannels = {channels}",
            "ElementSpacing = 1 1 1",
            f"ElementType = {_ELEMENT_TYPES[self._number_type]:<10}",
            "Offset = 0 0 0",
            "TransformMatrix = 1 0 0 0 1 0 0 0 1",
            "UltrasoundImageOrientation = MF",
            f"UltrasoundImageType = {'RGB_COLOR' if channels == 3 else 'BRIGHTNESS':<10}",
            _VERSION_FIELD,
            f"{SIMULATED_FIELD} = {self._simulated}",
        ]
        return "".join(f"{line}\n" for line in lines).encode()
