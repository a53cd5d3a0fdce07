"""PLUS sequence files, Slicer volume sequences, and plain MetaImage or NRRD stacks."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Stated
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.formats.raster import Raster
from USQualityGuidanceLib.io.formats.sequence_header import SequenceHeader, read_header
from USQualityGuidanceLib.io.formats.sequence_poses import read_poses
from USQualityGuidanceLib.io.pixels import Window, frame_of, window_of
from USQualityGuidanceLib.io.plus_writer import SIMULATED_FIELD, VERSION_KEY
from USQualityGuidanceLib.io.problems import ProblemKind
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import SECONDS_PER_UNIT, make_timeline, name_frames, without_unset
from USQualityGuidanceLib.io.transforms import Configuration, parse_matrix, split_name


class SequenceRecording(Recording):
    def __init__(self, path: Path, fps: float | None, configured: Mapping[str, Matrix]) -> None:
        header = read_header(path)
        self._flips = _flips_to_mf(path, header.fields)
        raster, problems = _checked_raster(header)
        self._raster = raster
        clip = configured.clip_rectangle if isinstance(configured, Configuration) else None
        self._stated = Stated(region=clip if clip and clip.fits((raster.height, raster.width)) else None)
        self._tracking = {key: texts for key, texts in header.frame_fields.items() if "Transform" in key}
        count = raster.count
        has_image = header.is_ok("ImageStatus", count, absent=True) & header.is_ok("Status", count, absent=True)
        self._timeline = make_timeline(count, _stamps_s(header, count), fps, has_image)
        kept = self._timeline.indices
        problems += self._timeline.problems
        if not len(kept):
            problems.insert(0, "no images: the file holds tracking data alone" if header.frame_fields else "no images")
        self._poses = read_poses(header, count, configured, problems) if len(kept) else np.empty((0, 4, 4))
        tracked = np.isfinite(self._poses[kept, 0, 0])
        if tracked.any() and not tracked.all():
            problems.append(ProblemKind.NO_POSE_FOR.saying(f"{name_frames(kept[~tracked])}: a tool was not tracked"))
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
            pose = self._poses[index].copy() if np.isfinite(self._poses[index, 0, 0]) else None
            yield frame_of(index, time_s, np.flip(pixels, self._flips), lambda: self._window, pose, self._stated)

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
        return window_of(self._raster.read(self._timeline.indices.tolist()))


def _checked_raster(header: SequenceHeader) -> tuple[Raster, list[str]]:
    """Our own writer's header and pixel file may disagree, after a crash or a power cut."""
    raster = header.raster
    is_raw_file = raster.encoding == "raw" and raster.offset == 0 and raster.data_path.is_file()
    if _is_ours(header) and raster.count and is_raw_file:
        present = raster.data_path.stat().st_size // raster.frame_bytes
        if 0 < present < raster.count:
            problem = f"is cut short: only {present} of its {raster.count} frames are there"
            return replace(raster, count=present), [problem]
    return raster, raster.check_length(may_run_on=_is_ours(header))


def _is_ours(header: SequenceHeader) -> bool:
    return VERSION_KEY.lower() in header.fields


def _flips_to_mf(path: Path, fields: Mapping[str, str]) -> tuple[int, ...]:
    """The array axes to reverse. PLUS defines the Image frame on the MF image, so the poses stay as they are."""
    orientation = fields.get("ultrasoundimageorientation", "").upper()[:2]
    if fields.get("ultrasoundimagetype", "").upper().startswith("RF") or orientation in ("FM", "FU", "NM", "NU"):
        raise InputError(path, "holds radio-frequency (RF) data, not B-mode images")
    flips = {"": (), "XX": (), "??": (), "MF": (), "UF": (1,), "MN": (0,), "UN": (0, 1)}
    if orientation not in flips:
        raise InputError(path, f'has the unknown image orientation "{orientation}"')
    return flips[orientation]


def _numbers(texts: Mapping[int, str], count: int) -> NDArray[np.float64]:
    numbers = np.full(count, np.nan)
    for index, text in texts.items():
        with suppress(ValueError, IndexError):
            numbers[index] = float(text.replace(",", "."))
    return numbers


def _stamps_s(header: SequenceHeader, count: int) -> NDArray[np.float64] | None:
    for name in ("Timestamp", "UnfilteredTimestamp"):
        if name in header.frame_fields:
            stamps_s = _numbers(header.frame_fields[name], count)
            return stamps_s if _is_ours(header) else without_unset(stamps_s)
    # Slicer does not count the colour axis, and so calls the last axis 3 whether or not there is one.
    keys = (f"axis{axis}indexvalues" for axis in (header.time_axis, 3, 0))
    values = next(filter(None, map(header.fields.get, keys)), "").split()
    label, unit = (_of_time_axis(header, key) for key in ("labels", "units"))
    # Slicer also indexes sequences by frame number, which must not pass for seconds.
    scale = SECONDS_PER_UNIT.get(unit) if unit else 1.0 if label == "time" else None
    if scale is None or label.startswith("frame") or len(values) != count:
        return None
    return _numbers(dict(enumerate(values)), count) * scale


def _of_time_axis(header: SequenceHeader, key: str) -> str:
    with suppress(ValueError, IndexError):
        return shlex.split(header.fields.get(key, "")[:1000])[header.time_axis or 0].lower()
    return ""
