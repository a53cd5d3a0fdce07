"""Landmark sets from tracked recordings."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import LANDMARK_SET
from USQualityGuidanceLib.core.types import AnyPath, Points, Progress, no_progress
from USQualityGuidanceLib.guidance.building import Build, build_set, check_count, choose_landmarks, choose_reading
from USQualityGuidanceLib.guidance.coverage import coverage_picture
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, GuidanceModel, Reads
from USQualityGuidanceLib.guidance.held_out import frame_shift_mm, own_calibration
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, fit_placement
from USQualityGuidanceLib.guidance.search import fits_head_atlas
from USQualityGuidanceLib.guidance.storage import load_set, save_set
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.io.overruled import Crop, overruled
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.tables import open_table
from USQualityGuidanceLib.picture.reader import read_picture
from USQualityGuidanceLib.pipeline.guidance.surveying import Survey, survey

type Sources = AnyPath | Recording | Sequence[AnyPath | Recording]
PAIR_COLUMNS = ("set_x", "set_y", "set_z", "model_x", "model_y", "model_z")
_FRAMES_TO_CHECK = 24
"""Of each recording, where too few of its frames are landmarks to check its Reference frame by."""


def open_tracked(sources: Sources, config: AnyPath | None = None) -> list[Recording]:
    """Every file that is named must be tracked. In a folder, the others are passed over."""
    recordings = []
    for source in [sources] if isinstance(sources, str | os.PathLike | Recording) else sources:
        if isinstance(source, Recording):
            found = [source]
        else:
            found = [open_recording(path, config=config) for path in find_recordings(source)]
        if not found:
            raise InputError(str(source), "holds no recordings")
        tracked = [recording for recording in found if recording.info.tracked_frames and recording.info.width]
        if not tracked:
            causes = "; ".join(found[0].info.problems) or "it holds no poses of a tracked probe"
            raise InputError(found[0].info.source, f"has no tracked images: {causes}")
        recordings += tracked
    if not recordings:
        raise UsageError("give at least one tracked recording")
    return recordings


def set_from(
    found: Survey,
    model: GuidanceModel,
    count: int | None,
    progress: Progress = no_progress,
    *,
    copies: int | None = None,
) -> LandmarkSet:
    chosen = choose_landmarks(found.planes, count)

    def built(reads: Reads) -> Build:
        return build_set(model, found.images(chosen), len(chosen), reads, copies=copies, progress=progress)

    build = built(choose_reading(model, found.samples))
    if len(found.recordings) > 1:
        _check_frames(found, chosen, build, model)
    times_s = [found.times_s[entry] for entry in chosen]
    if build.landmarks.reads is Reads.HEAD and not fits_head_atlas(build.landmarks):
        build = built(Reads.TISSUE if Reads.TISSUE in model.can_read else Reads.PICTURE)
    progress(1.0, "calibrating the confidence")
    return replace(
        build.landmarks,
        calibration=own_calibration(build, times_s, model.calibration_for(build.landmarks.reads)),
        simulated=any(recording.info.simulated for recording in found.recordings),
        layouts=tuple(found.layouts.values()),
        problems=tuple(found.problems),
    )


def _check_frames(found: Survey, chosen: Sequence[int], build: Build, model: GuidanceModel) -> None:
    """Refuses a recording that shows the anatomy of those before it in another place."""
    recordings, all_numbers = found.recordings, np.array([number for number, _ in found.places])
    own = [np.flatnonzero(all_numbers == number) for number in np.unique(all_numbers)]
    if any(np.isin(entries, chosen).sum() < min(len(entries), _FRAMES_TO_CHECK) // 2 for entries in own):
        chosen = np.concatenate([entries[:: max(1, len(entries) // _FRAMES_TO_CHECK)] for entries in own]).tolist()
        build = build_set(model, found.images(chosen), len(chosen), build.landmarks.reads, thumbnail_px=0, copies=1)
    numbers, times_s = all_numbers[chosen], [found.times_s[entry] for entry in chosen]
    for number in np.unique(numbers)[1:].tolist():
        if (shift_mm := frame_shift_mm(build, numbers < number, numbers == number, times_s)) is not None:
            others = ", ".join(recording.info.source for recording in recordings[:number])
            raise InputError(
                recordings[number].info.source,
                f"shares no Reference frame with {others}: it has the same anatomy {shift_mm:.0f} mm away. "
                "Make a set of each, or record them again without moving the reference marker",
            )


def landmarks(
    sources: Sources,
    out: AnyPath | None = None,
    *,
    count: int | None = None,
    model: AnyPath | GuidanceModel = DEFAULT_MODEL,
    config: AnyPath | None = None,
    targets: Mapping[str, int | tuple[AnyPath, int]] | None = None,
    crop: Crop | None = None,
    flip: Flip | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> LandmarkSet:
    """A set in the Reference frame that the recordings share, written to `out` if that is given.

    `sources` are files, folders or `Recording`s, such as an `ArrayRecording`. `targets` names planes, each by a frame
    number or, with several recordings, by a file and a frame number.
    """
    check_count(count)
    loaded = model if isinstance(model, GuidanceModel) else GuidanceModel.load(model)
    recordings = [overruled(recording, crop, flip) for recording in open_tracked(sources, config)]
    planes = []
    for name, place in (targets or {}).items():
        if isinstance(place, tuple):
            planes.append(_target(name, overruled(open_recording(place[0], config=config), crop, flip), place[1]))
        elif len(recordings) == 1:
            planes.append(_target(name, recordings[0], place))
        else:
            raise UsageError(
                f"with several recordings, the target {name!r} needs a file as well as a frame: FILE:FRAME"
            )
    if out is not None:
        check_set_folder(out)
    found = survey(recordings, lambda done, message: progress(0.2 * done, message))
    made = set_from(found, loaded, count, lambda done, message: progress(0.2 + 0.8 * done, message)).with_targets(
        *planes
    )
    return made if out is None else write_set(made, out, overwrite=overwrite)


def _target(name: str, recording: Recording, index: int) -> Target:
    frame = next(recording.frames(index, index + 1), None) if index >= 0 else None
    picture = frame and read_picture(frame)
    if picture is None or picture.image_to_reference is None:
        raise InputError(recording.info.source, f"has no tracked frame {index} for the target {name!r}")
    return Target(name, picture.image_to_reference, picture.pixels.shape)


def check_set_folder(out: AnyPath) -> None:
    """Refuses, before any time is spent, a folder that no set may be written to."""
    Output(out, LANDMARK_SET, None, overwrite=True)


def write_set(made: LandmarkSet, out: AnyPath, *, overwrite: bool = False) -> LandmarkSet:
    """Saves the set with its coverage picture. Without `overwrite`, only the same set is replaced."""
    origin = {
        "model": made.stamp,
        "landmarks or placement": made.image_to_model.round(3),
        "images": hashlib.sha256(b"".join(made.jpegs)).hexdigest(),
        "targets": {name: target.image_to_model.round(3) for name, target in made.targets.items()},
    }
    with Output(out, LANDMARK_SET, origin, overwrite=overwrite).writing() as folder:
        save_set(made, folder, home=Path(out))
        (folder / "coverage.png").write_bytes(cv2.imencode(".png", coverage_picture(made))[1].tobytes())
    return replace(made, name=Path(out).resolve().name)


def place_landmarks(
    source: AnyPath | LandmarkSet,
    set_points_mm: ArrayLike,
    model_points_mm: ArrayLike,
    out: AnyPath | None = None,
    *,
    overwrite: bool = False,
) -> tuple[LandmarkSet, float]:
    """The set moved onto the fetal model by three or more pairs of points, and the distance left between them in mm."""
    set_to_model, error_mm = fit_placement(set_points_mm, model_points_mm)
    placed = (source if isinstance(source, LandmarkSet) else load_set(source)).placed_by(set_to_model)
    if out is not None:
        placed = write_set(placed, out, overwrite=overwrite or is_edit(source, out))
    return placed, error_mm


def is_edit(source: AnyPath | LandmarkSet, out: AnyPath) -> bool:
    """Whether a set is being saved back to the folder that it was read from."""
    return not isinstance(source, LandmarkSet) and Path(source).resolve() == Path(out).resolve()


def read_point_pairs(path: AnyPath) -> tuple[Points, Points]:
    """The points in the set, and the same ones on the model, from a table with `PAIR_COLUMNS`."""
    pairs = []
    with open_table(path, PAIR_COLUMNS) as table:
        for row in table:
            pairs.append([row.number(column) for column in PAIR_COLUMNS])
            if None in pairs[-1]:
                raise row.error(f"needs a number under each of {', '.join(PAIR_COLUMNS)}")
    points = np.array(pairs, dtype=float).reshape(-1, 6)
    return points[:, :3], points[:, 3:]
