"""Ultrasound DICOM stills and cines."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.formats.dicom_frames import open_frames
from USQualityGuidanceLib.io.formats.dicom_regions import Screen, read_screen
from USQualityGuidanceLib.io.pixels import Pixels, Window, check_size, frame_of, window_of
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

_OTHER_MODALITIES = ("CT", "MR", "PT", "NM", "CR", "DX", "MG", "XA", "RF")
_FRAME_TIME = 0x00181063


class DicomRecording(Recording):
    def __init__(self, path: Path, fps: float | None) -> None:
        self._path = path
        with self._reading(), path.open("rb") as file:
            dataset = pydicom.dcmread(file, stop_before_pixels=True, defer_size="1 MB", force=True)
            if dataset.get("Modality") in _OTHER_MODALITIES:
                raise InputError(path, f"is not ultrasound: its modality is {dataset.Modality}")
            width, height = int(dataset.get("Columns") or 0), int(dataset.get("Rows") or 0)
            count = int(dataset.get("NumberOfFrames") or 1) if width and height else 0
            check_size(path, width, height, count)
            stamps_s, problems = None, []
            if count:
                self._frames = open_frames(path, file, dataset, count)
                count, problems = self._frames.count, list(self._frames.problems)
                stamps_s = _stamps_s(dataset, count)
                if stamps_s is None:
                    stamps_s = self._frames.stamps_s
            elif "Modality" not in dataset or "SOPClassUID" not in dataset or "Image" in dataset.SOPClassUID.name:
                raise InputError(path, "is truncated or is not DICOM: it has no image header")
            self._screen = read_screen(dataset) if count else Screen(problem="no images in this DICOM object")
            self.subject = _subject(dataset)
        self._timeline = make_timeline(count, stamps_s, fps, self._frames.is_sound if count else None)
        problems += [*self._timeline.problems, *filter(None, [self._screen.problem])]
        self.info = RecordingInfo(
            str(path), len(self._timeline.indices), width, height, self._timeline.duration_s, problems=tuple(problems)
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        for index, pixels in self._decode(list(times_s)):
            if self._screen.tissue:
                pixels = self._screen.tissue.blank_outside(pixels)
            frame = frame_of(index, times_s[index], pixels, lambda: self._window, stated=self._screen.stated)
            yield replace(frame, doppler=True) if self._screen.doppler else frame

    @cached_property
    def _window(self) -> Window:
        return window_of(pixels for _, pixels in self._decode(self._timeline.indices.tolist()))

    def _decode(self, indices: list[int]) -> Iterator[tuple[int, Pixels]]:
        """Grey or RGB frames, each with its index."""
        if not indices:
            return
        decoded = self._frames.read(indices)
        while True:
            with self._reading():
                frame = next(decoded, None)
            if frame is None:
                return
            yield frame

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
