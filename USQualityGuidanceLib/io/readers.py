"""Finds recordings and opens each with its reader. A reader's library is imported only when a file needs it."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.recording import Recording

type Kind = Literal["sequence", "dicom", "video", "still"]

_SUFFIXES: dict[Kind, str] = {
    "sequence": ".mha .mhd .nrrd .nhdr",
    "dicom": ".dcm .dicom .dic .ima",
    "video": ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .wmv .mts .m2ts .ogv .flv .gif .dv .mxf",
    "still": ".jpg .jpeg .png .bmp .tif .tiff .webp .pgm .ppm .jp2",
}
KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
"""By suffix. DICOM is also known by its content, under any name."""

_UNREAD_SUFFIXES = {
    "a NIfTI volume": ".nii .nii.gz",
    "a scanner's own volume format": ".vol .4dv .v00 .mvl .kretz",
    "a picture format": ".heic .heif .avif .jxl",
    "a video format": ".3gp .asf .vob .h264 .h265 .hevc",
    "an array file": ".npy .npz .h5 .hdf5 .mat",
    "a compressed archive": ".zip .7z .rar .tar .tgz .gz .mrb",
}
_UNREAD = {suffix: words for words, suffixes in _UNREAD_SUFFIXES.items() for suffix in suffixes.split()}
"""Files that are likely to hold scans, and that no reader opens."""

_SKIPPED_NAMES = ("dicomdir", "__macosx", "$recycle.bin", "system volume information")
_COMPANIONS = (".raw", ".zraw")


def open_recording(
    path: AnyPath, *, fps: float | None = None, config: AnyPath | Mapping[str, Matrix] | None = None, threads: int = 0
) -> Recording:
    """Raises InputError, naming the cause, for a file that cannot be read.

    `fps` times a file that has no timing of its own. `config` is a PLUS configuration, or its transforms by name.
    `threads` limits video decoding; 0 is every core.
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise InputError(path, "is a folder, not a recording" if path.is_dir() else "no such file")
        if not path.stat().st_size:
            raise InputError(path, "is empty")
        match kind_of(path):
            case "sequence":
                from USQualityGuidanceLib.io.formats.sequence import SequenceRecording
                from USQualityGuidanceLib.io.transforms import read_configuration

                configured = config if isinstance(config, Mapping) else read_configuration(config) if config else {}
                return SequenceRecording(path, fps, configured)
            case "dicom":
                from USQualityGuidanceLib.io.formats.dicom import DicomRecording

                return DicomRecording(path, fps)
            case "video":
                from USQualityGuidanceLib.io.formats.video import VideoRecording

                return VideoRecording(path, fps, threads)
            case "still":
                from USQualityGuidanceLib.io.formats.stills import StillRecording

                return StillRecording(path, fps)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    if words := _unread_kind(path):
        raise InputError(
            path, f"is {words}, which is not read: export or unpack its images as DICOM, video or pictures"
        )
    raise InputError(path, "is not a recording: expected a PLUS or Slicer sequence, DICOM, a video or a picture")


def find_recordings(paths: AnyPath | Iterable[AnyPath], *, unread: bool = False) -> list[Path]:
    """The recordings in these files and nested folders, each once: in the order given, and sorted within a folder.

    A path that is named outright is kept whatever it is, and so is a folder or file that cannot be looked into:
    opening it says what is wrong. So, with `unread`, is a file that may hold scans in a format that is not read.
    """
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        for file in sorted(_walk(path, unread)) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def files_of(path: AnyPath) -> list[Path]:
    """The file, followed by the file of its pixels if it is a detached header."""
    path = Path(path)
    # A .mha is detached only while it is being recorded, or after a crash.
    unjoined = any(os.path.exists(f"{path}{suffix}") for suffix in _COMPANIONS)
    if path.suffix.lower() in (".mhd", ".nhdr") or (path.suffix.lower() == ".mha" and unjoined):
        from USQualityGuidanceLib.io.formats.sequence_header import read_header

        pixels = read_header(path).raster.data_path
        if pixels != path and pixels.is_file():
            return [path, pixels]
    return [path]


def recording_hash(path: AnyPath) -> str:
    """`content_hash`, but covering the pixels of a detached header too: two scans can have the same header."""
    hashes = [content_hash(file) for file in files_of(path)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _walk(top: Path, unread: bool) -> Iterator[Path]:
    unreadable: list[OSError] = []
    visited = set()
    for folder, folders, names in os.walk(top, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_wanted, folders))
        for name in filter(_is_wanted, names):
            path = Path(folder, name)
            try:
                if (
                    path.suffix.lower() in KINDS
                    or (unread and _unread_kind(path))
                    or (path.is_file() and kind_of(path))
                ):
                    yield path
            except OSError:
                yield path
    yield from (Path(error.filename) for error in unreadable)


def _unread_kind(path: Path) -> str | None:
    return _UNREAD.get("".join(path.suffixes[-2:]).lower()) or _UNREAD.get(path.suffix.lower())


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SKIPPED_NAMES


def kind_of(path: Path) -> Kind | None:
    suffix = path.suffix.lower()
    if suffix in _COMPANIONS:
        return None
    with path.open("rb") as file:
        start = file.read(132)
    # Old DICOM has no preamble, and starts with a low element of group 8.
    if start[128:] == b"DICM" or (suffix not in KINDS and start[:2] == b"\x08\x00" and start[3:4] == b"\x00"):
        return "dicom"
    return KINDS.get(suffix)
