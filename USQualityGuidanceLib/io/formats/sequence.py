"""PLUS sequence files, Slicer volume sequences, and plain MetaImage or NRRD stacks."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.formats.sequence_header import SequenceHeader, read_header
from USQualityGuidanceLib.io.pixels import BYTE_WINDOW, Window, to_grey, window_of
from USQualityGuidanceLib.io.plus_writer import SIMULATED_FIELD
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline, name_frames
from USQualityGuidanceLib.io.transforms import find_image_chain, missing_link, parse_matrix, split_name

_SECONDS_PER_UNIT = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}


class SequenceRecording(Recording):
    def __init__(self, path: Path, fps: float | None, configured: Mapping[str, Matrix]) -> None:
        header = read_header(path)
        self._raster = raster = header.raster
        self._flips = _flips_to_mf(path, header.fields)
        raster.check_complete()
        self._tracking = {key: texts for key, texts in header.frame_fields.items() if "Transform" in key}
        # PLUS writes one pixel a frame where it recorded tracking alone.
        count = raster.count if raster.width * raster.height > 1 else 0
        has_image = _statuses(header, "ImageStatus", count, True) & _statuses(header, "Status", count, True)
        self._timeline = make_timeline(count, _stamps_s(header, count), fps, has_image)
        kept = self._timeline.indices
        problems = list(self._timeline.problems)
        if not len(kept):
            problems.insert(0, "no images: the file holds tracking data alone" if header.frame_fields else "no images")
        self._poses = _poses(header, count, configured, problems) if len(kept) else np.empty((0, 4, 4))
        tracked = np.isfinite(self._poses[kept, 0, 0])
        if tracked.any() and not tracked.all():
            problems.append(f"no pose for {name_frames(kept[~tracked])}: a tool was not tracked")
        self.info = RecordingInfo(
            str(path),
            len(kept),
            raster.width,
            raster.height,
            self._timeline.duration_s,
            tracked_frames=int(tracked.sum()),
            problems=tuple(problems),
            simulated=header.fields.get(SIMULATED_FIELD.lower(), "").lower() == "true",
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        for pixels, (index, time_s) in zip(self._raster.read(list(times_s)), times_s.items(), strict=True):
            grey, doppler = to_grey(np.flip(pixels, self._flips), self._window)
            pose = self._poses[index]
            yield Frame(index, time_s, grey, pose.copy() if np.isfinite(pose[0, 0]) else None, doppler)

    def transforms(self, index: int) -> dict[str, Matrix | None]:
        """The transforms as recorded with one frame, such as "ProbeToTracker"; None where not valid."""
        found: dict[str, Matrix | None] = {}
        for key, texts in self._tracking.items():
            name = key.removesuffix("Transform")
            if name != key and split_name(name) and index in texts:
                found[name] = None
                if self._tracking.get(f"{key}Status", {}).get(index, "").upper() == "OK":
                    with suppress(ValueError):
                        found[name] = parse_matrix(texts[index])
        return found

    @cached_property
    def _window(self) -> Window:
        if self._raster.dtype == np.uint8:
            return BYTE_WINDOW
        return window_of(self._raster.read(self._timeline.indices.tolist()))


def _flips_to_mf(path: Path, fields: Mapping[str, str]) -> tuple[int, ...]:
    """The array axes to reverse. PLUS defines the Image frame on the MF image, so the poses stay as they are."""
    orientation = fields.get("ultrasoundimageorientation", "").upper()[:2]
    if fields.get("ultrasoundimagetype", "").upper().startswith("RF") or orientation in ("FM", "FU", "NM", "NU"):
        raise InputError(path, "holds radio-frequency (RF) data, not B-mode images")
    flips = {"": (), "XX": (), "MF": (), "UF": (1,), "MN": (0,), "UN": (0, 1)}
    if orientation not in flips:
        raise InputError(path, f'has the unknown image orientation "{orientation}"')
    return flips[orientation]


def _statuses(header: SequenceHeader, name: str, count: int, absent: bool) -> NDArray[np.bool_]:
    is_ok = np.full(count, absent)
    for index, status in header.frame_fields.get(name, {}).items():
        if index < count:
            is_ok[index] = status.upper() == "OK"
    return is_ok


def _numbers(texts: Mapping[int, str], count: int) -> NDArray[np.float64]:
    numbers = np.full(count, np.nan)
    for index, text in texts.items():
        with suppress(ValueError, IndexError):
            numbers[index] = float(text.replace(",", "."))
    return numbers


def _stamps_s(header: SequenceHeader, count: int) -> NDArray[np.float64] | None:
    for name in ("Timestamp", "UnfilteredTimestamp"):
        if name in header.frame_fields:
            return _numbers(header.frame_fields[name], count)
    values = header.fields.get(f"axis{header.time_axis}indexvalues", "").split()
    label, unit = (_of_time_axis(header, key) for key in ("labels", "units"))
    # Slicer also indexes sequences by frame number, which must not pass for seconds.
    scale = _SECONDS_PER_UNIT.get(unit) if unit else 1.0 if label == "time" else None
    if scale is None or label.startswith("frame") or len(values) != count:
        return None
    return _numbers(dict(enumerate(values)), count) * scale


def _of_time_axis(header: SequenceHeader, key: str) -> str:
    with suppress(ValueError, IndexError):
        return shlex.split(header.fields.get(key, "")[:1000])[header.time_axis or 0].lower()
    return ""


def _poses(header: SequenceHeader, count: int, configured: Mapping[str, Matrix], problems: list[str]) -> Matrix:
    """`image_to_reference` for each frame, NaN where there is none. Says why under `problems`."""
    names = [key.removesuffix("Transform") for key in header.frame_fields if key.endswith("Transform")]
    statuses = {name: _statuses(header, f"{name}TransformStatus", count, False) for name in names if split_name(name)}
    valid = [name for name, is_ok in statuses.items() if is_ok.any()]
    chain = find_image_chain(valid, configured)
    if chain is None:
        needed = find_image_chain(statuses, configured)
        if needed is not None:
            never = [name for name in needed.names if name not in valid and name not in configured]
            problems.append(f"no poses: the status of {' and '.join(never)} is never OK")
        elif statuses:
            problems.append(missing_link([*configured, *statuses]))
        elif count > 1:
            problems.append(
                "no poses: the file has no PLUS tracking transforms, so guidance cannot take landmarks from it"
            )
        return np.full((count, 4, 4), np.nan)
    links = {
        name: configured[name] if name in configured else _matrices(header, name, statuses[name])
        for name in chain.names
    }
    poses = np.broadcast_to(chain.apply_to_stacks(links), (count, 4, 4))
    if np.isnan(poses[:, 0, 0]).all():
        problems.append(f"no poses: in no frame is all of {chain} valid")
    return poses


def _matrices(header: SequenceHeader, name: str, is_ok: NDArray[np.bool_]) -> Matrix:
    matrices = np.full((len(is_ok), 16), np.nan)
    texts = header.frame_fields[f"{name}Transform"]
    for index in np.flatnonzero(is_ok).tolist():
        with suppress(KeyError, ValueError):
            text = texts[index]
            words = text.split()
            # The plain form is by far the commonest, and the chain checks all matrices at once.
            matrices[index] = words if len(words) == 16 and "," not in text else parse_matrix(text).ravel()
    return matrices.reshape(-1, 4, 4)
