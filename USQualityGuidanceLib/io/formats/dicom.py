"""Ultrasound DICOM stills and cines."""

import hashlib
import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.formats.dicom_regions import Screen, read_screen
from USQualityGuidanceLib.io.pixels import BYTE_WINDOW, Pixels, Window, check_size, to_grey, window_of
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

_OTHER_MODALITIES = ("CT", "MR", "PT", "NM", "CR", "DX", "MG", "XA", "RF")
_FRAME_TIME = 0x00181063
_ITEM, _END_OF_ITEMS = (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
# GDCM, pydicom's first choice, can abort the process on damaged data, so it decodes only what nothing else can.
_PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEG2000: "pillow",
    uid.JPEG2000Lossless: "pillow",
    uid.RLELossless: "pydicom",
}


class DicomRecording(Recording):
    def __init__(self, path: Path, fps: float | None) -> None:
        self._path = path
        with self._reading(), path.open("rb") as file:
            self._dataset = dataset = pydicom.dcmread(file, stop_before_pixels=True, defer_size="1 MB", force=True)
            if dataset.get("Modality") in _OTHER_MODALITIES:
                raise InputError(path, f"is not ultrasound: its modality is {dataset.Modality}")
            self._syntax = _transfer_syntax(dataset)
            width, height = int(dataset.get("Columns") or 0), int(dataset.get("Rows") or 0)
            count = int(dataset.get("NumberOfFrames") or 1) if width and height else 0
            check_size(path, width, height, count)
            if count:
                self._find_pixels(file, count)
            elif "SOPClassUID" not in dataset or "Image" in dataset.SOPClassUID.name:
                raise InputError(path, "is truncated or is not DICOM: it has no image header")
            self._screen = read_screen(dataset) if count else Screen(problem="no images in this DICOM object")
            stamps_s = _stamps_s(dataset, count)
            self.subject = _subject(dataset)
        self._timeline = make_timeline(count, stamps_s, fps)
        problems = (*self._timeline.problems, *filter(None, [self._screen.problem]))
        self.info = RecordingInfo(
            str(path), len(self._timeline.indices), width, height, self._timeline.duration_s, problems=problems
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        for pixels, (index, time_s) in zip(self._decode(list(times_s)), times_s.items(), strict=True):
            if self._screen.tissue:
                pixels = self._screen.tissue.blank_outside(pixels)
            grey, doppler = to_grey(pixels, BYTE_WINDOW if pixels.dtype == np.uint8 else self._window)
            yield Frame(index, time_s, grey, doppler=doppler or self._screen.doppler)

    @cached_property
    def _window(self) -> Window:
        return window_of(self._decode(self._timeline.indices.tolist()))

    @cached_property
    def _palette(self) -> Pixels:
        """RGB for each stored value."""
        bits = int(self._dataset.BitsAllocated)
        table = apply_color_lut(np.arange(1 << bits, dtype=f"u{bits // 8}")[None], self._dataset)[0, :, :3]
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)

    def _decode(self, indices: list[int]) -> Iterator[Pixels]:
        """Grey or RGB frames. pydicom has converted YBR already."""
        if not indices:
            return
        dataset = self._dataset
        with self._path.open("rb") as file:
            with self._reading():
                file.seek(self._pixels_at)
                # With indices, pydicom may search the file from its start for each frame.
                in_order = indices[-1] == len(indices) - 1
                decoded = get_decoder(self._syntax).iter_array(
                    io.BytesIO(pydicom.dcmread(self._path).PixelData) if self._syntax.is_deflated else file,
                    indices=None if in_order else indices,
                    decoding_plugin=_PLUGINS.get(self._syntax, ""),
                    **as_pixel_options(dataset, pixel_keyword="PixelData", pixel_vr=self._pixel_vr),
                )
            for index in indices:
                with self._reading():
                    pixels, _ = next(decoded, (None, None))
                    if pixels is None:
                        raise InputError(self._path, f"is truncated: frame {index} is missing")
                    if dataset.PhotometricInterpretation == "PALETTE COLOR":
                        pixels = self._palette.take(pixels, axis=0)
                    elif dataset.PhotometricInterpretation == "MONOCHROME1":
                        pixels = (1 << dataset.BitsStored - dataset.PixelRepresentation) - 1 - pixels
                yield pixels

    def _find_pixels(self, file: BinaryIO, count: int) -> None:
        """Notes where the pixels start, and refuses a file that cannot hold them all."""
        self._pixels_at, self._pixel_vr = 0, "OB"
        if self._syntax in uid.MPEGTransferSyntaxes:
            raise InputError(self._path, f"holds {self._syntax.name} video; export it as a video file")
        if self._syntax.is_deflated:
            return
        element = file.read(8 if self._syntax.is_implicit_VR else 12)
        if element[:4] not in (b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10"):
            raise InputError(self._path, "is truncated, or its pixel data was removed")
        self._pixels_at, self._pixel_vr = file.tell(), "OW" if element[4:6] == b"OW" else "OB"
        if self._syntax.is_encapsulated:
            complete = _count_fragments(file) >= count
        else:
            complete = self._path.stat().st_size - self._pixels_at >= get_expected_length(self._dataset)
        if not complete:
            raise InputError(self._path, f"is truncated: it ends before the last of its {count} frames")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """pydicom's warnings quote values, which can be names, and damage raises errors of many kinds."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (InputError, PermissionError):
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise InputError(self._path, f"is truncated, damaged or unsupported DICOM ({cause})") from error


def _transfer_syntax(dataset: Dataset) -> uid.UID:
    implicit, _ = dataset.original_encoding
    without_file_header = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return uid.UID(dataset.file_meta.get("TransferSyntaxUID") or without_file_header)


def _count_fragments(file: BinaryIO) -> int:
    """Of encapsulated pixel data, not counting its offset table; 0 if the file ends before the data does."""
    items = 0
    while len(head := file.read(8)) == 8:
        group, element, length = struct.unpack("<HHL", head)
        if (group, element) != _ITEM:
            return items - 1 if (group, element) == _END_OF_ITEMS else 0
        file.seek(length, io.SEEK_CUR)
        items += 1
    return 0


def _stamps_s(dataset: Dataset, count: int) -> NDArray[np.float64] | None:
    """PS3.3 C.7.6.5. The vector holds increments in milliseconds."""
    frame_time_ms = _numbers(dataset, "FrameTime").sum()
    increments_ms = _numbers(dataset, "FrameTimeVector")
    if len(increments_ms) == count - 1:
        increments_ms = np.insert(increments_ms, 0, 0)
    has_vector = len(increments_ms) == count and increments_ms[1:].any()
    if has_vector and not (frame_time_ms > 0 and dataset.get("FrameIncrementPointer") == _FRAME_TIME):
        return np.cumsum(increments_ms) / 1000
    if frame_time_ms > 0:
        return np.arange(count) * frame_time_ms / 1000
    for keyword in ("CineRate", "RecommendedDisplayFrameRate"):
        if (rate := _numbers(dataset, keyword).sum()) > 0:
            return np.arange(count) / rate
    return None


def _numbers(dataset: Dataset, keyword: str) -> NDArray[np.float64]:
    """Empty where the element is absent or unreadable."""
    try:
        value = dataset.get(keyword)
        if isinstance(value, bytes):  # Past 64 kB, a vector is stored with the representation UN.
            value = value.decode().split("\\")
        return np.array([] if value is None else value, np.float64).ravel()
    except ValueError:
        return np.empty(0)


def _subject(dataset: Dataset) -> str | None:
    patient = str(dataset.get("PatientID") or dataset.get("PatientName") or "").strip("^ ")
    return hashlib.sha256(patient.encode("utf-8", "replace")).hexdigest()[:16] if patient else None
