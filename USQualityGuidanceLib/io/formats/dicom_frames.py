"""The frames of a DICOM file as grey or RGB arrays, one at a time, however they are stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.formats.dicom_codecs import decode_compressed, decode_plain
from USQualityGuidanceLib.io.formats.dicom_colours import Colours
from USQualityGuidanceLib.io.formats.dicom_storage import PixelElement, find_pixel_element
from USQualityGuidanceLib.io.pixels import Pixels

_MOST_PADDING_BYTES = 256
_FRAGMENTABLE = ".1"
"""Each video syntax has a twin with this ending, which pydicom 2 does not know."""


class DicomFrames(Protocol):
    count: int
    problems: tuple[str, ...]
    stamps_s: NDArray[np.float64] | None
    """Timing that the pixel data holds itself."""
    is_sound: NDArray[np.bool_] | None
    """For each frame, where some are known to be damaged."""

    def read(self, indices: list[int]) -> Iterator[tuple[int, Pixels]]:
        """The frames at these rising indices, each with its index."""


def open_frames(path: Path, file: BinaryIO, header: Dataset, count: int) -> DicomFrames:
    """`file` stands just after `header`. Refuses a file that cannot hold the `count` frames that its header claims."""
    syntax = uid.UID(header.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    element = find_pixel_element(path, file, deflated=syntax == uid.DeflatedExplicitVRLittleEndian)
    if syntax.removesuffix(_FRAGMENTABLE) in uid.MPEGTransferSyntaxes:
        return _VideoFrames(element, header, count)
    if header.BitsAllocated not in (8, 16, 32) or header.SamplesPerPixel not in (1, 3, 4):
        raise InputError(
            path, f"has pixels of {header.SamplesPerPixel} samples of {header.BitsAllocated} bits, which cannot be read"
        )
    if not 0 < header.BitsStored <= header.BitsAllocated:
        raise InputError(path, f"is damaged: its header stores {header.BitsStored} bits in {header.BitsAllocated}")
    if element.compressed:
        return _CompressedFrames(element, header, count, syntax)
    return _PlainFrames(element, header, count)


def _check_count(path: Path, found: int, stated: int) -> tuple[str, ...]:
    if found < stated:
        raise InputError(path, f"is truncated: it ends before the last of its {stated} frames")
    return (f"holds {found} frames, though its header says {stated}: all are read",) if found > stated else ()


class _PlainFrames:
    stamps_s: NDArray[np.float64] | None = None
    is_sound: NDArray[np.bool_] | None = None

    def __init__(self, element: PixelElement, header: Dataset, count: int) -> None:
        self._element, self._header, self._colours = element, header, Colours(header)
        plane_bytes = header.Rows * header.Columns * header.BitsAllocated // 8
        # Converters that decompress a cine often leave it labelled 4:2:2, so the length decides.
        self._half_chroma = (
            str(header.get("PhotometricInterpretation")).endswith("_422") and element.length < 3 * plane_bytes * count
        )
        self._frame_bytes = plane_bytes * (2 if self._half_chroma else header.SamplesPerPixel)
        is_padded = 0 <= element.length - count * self._frame_bytes <= _MOST_PADDING_BYTES
        self.count = count if is_padded else element.length // self._frame_bytes
        self.problems = _check_count(element.path, self.count, count)
        # Several times the stated number of frames is what a wrong width or height looks like.
        if element.length - self.count * self._frame_bytes > _MOST_PADDING_BYTES or self.count >= 2 * count > 2:
            size = f"{header.Columns}x{header.Rows}"
            raise InputError(element.path, f"is damaged: its pixels are not {count} frames of {size}")

    def read(self, indices: list[int]) -> Iterator[tuple[int, Pixels]]:
        order = self._element.byte_order
        is_swapped = order == ">" and self._element.in_words and self._header.BitsAllocated == 8
        with self._element.open() as file:
            for index in indices:
                start = index * self._frame_bytes
                if is_swapped:
                    file.seek(start - start % 2)
                    words = np.frombuffer(file.read(self._frame_bytes + self._frame_bytes % 2), np.uint16)
                    data = words.byteswap().tobytes()[start % 2 :][: self._frame_bytes]
                else:
                    file.seek(start)
                    data = file.read(self._frame_bytes)
                yield index, self._colours.apply(decode_plain(data, self._header, order, self._half_chroma))


class _CompressedFrames:
    stamps_s: NDArray[np.float64] | None = None
    is_sound: NDArray[np.bool_] | None = None

    def __init__(self, element: PixelElement, header: Dataset, count: int, syntax: uid.UID) -> None:
        self._element, self._header, self._syntax, self._colours = element, header, syntax, Colours(header)
        self._pictures = [[span] for span in element.spans] if syntax == uid.RLELossless else element.pictures(count)
        self.count = len(self._pictures)
        self.problems = _check_count(element.path, self.count, count)

    def read(self, indices: list[int]) -> Iterator[tuple[int, Pixels]]:
        for index in indices:
            with self._element.open(self._pictures[index]) as file:
                data = file.read()
            yield index, self._colours.apply(decode_compressed(data, self._header, self._syntax))


class _VideoFrames:
    """MPEG-2, H.264 or HEVC: the fragments together are one video file."""

    def __init__(self, element: PixelElement, header: Dataset, count: int) -> None:
        from USQualityGuidanceLib.io.formats.video_track import VideoTrack

        self._track = track = VideoTrack(element.path, embedded=element.open)
        if (track.first.width, track.first.height) != (header.Columns, header.Rows):
            size = f"{track.first.width}x{track.first.height}"
            raise InputError(element.path, f"is damaged: its video is {size}, not {header.Columns}x{header.Rows}")
        self.count, self.stamps_s, self.problems = track.count, track.stamps_s, track.problems
        self.is_sound: NDArray[np.bool_] | None = track.is_sound
        if track.count != count:
            self.problems += (f"its video has {track.count} frames, though its header says {count}",)

    def read(self, indices: list[int]) -> Iterator[tuple[int, Pixels]]:
        for index, picture in self._track.read(indices):
            yield index, picture.to_ndarray(format="rgb24")
