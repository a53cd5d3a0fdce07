"""Landmark sets from tracked recordings."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import LANDMARK_SET
from USQualityGuidanceLib.core.types import AnyPath, GreyImage, Matrix, Points, Progress, no_progress
from USQualityGuidanceLib.guidance.building import build_set, check_count, choose_landmarks
from USQualityGuidanceLib.guidance.coverage import coverage_picture
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, GuidanceModel, is_blank, shrink
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, fit_placement
from USQualityGuidanceLib.guidance.planes import plane_of
from USQualityGuidanceLib.guidance.storage import load_set, save_set
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.guidance.window import SURVEY_SHAPE, Window, WindowFinder
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.tables import open_table

type Sources = AnyPath | Recording | Sequence[AnyPath | Recording]
PAIR_COLUMNS = ("set_x", "set_y", "set_z", "model_x", "model_y", "model_z")


@dataclass(frozen=True, eq=False)
class Survey:
    """Where the usable frames of some tracked recordings are."""

    recordings: Sequence[Recording]
    places: Sequence[tuple[int, int]]
    """The recording's number and the frame's."""
    planes: Numbers
    window: Window

    def images(self, chosen: Sequence[int]) -> Iterator[tuple[GreyImage, Matrix]]:
        """The pixels and poses of these entries of `places`, in that list's order."""
        wanted = {self.places[entry] for entry in chosen}
        for number in sorted({number for number, _ in wanted}):
            for frame in self.recordings[number].frames():
                if (number, frame.index) in wanted and frame.image_to_reference is not None:
                    yield frame.pixels, frame.image_to_reference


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


def usable_frames(recording: Recording) -> Iterator[tuple[Frame, Matrix]]:
    """Those with a pose and a live B-mode image. A frozen image would be filed under wherever the probe went next."""
    last = None
    for frame in recording.frames():
        frozen, last = last is not None and np.array_equal(frame.pixels, last), frame.pixels
        pose = frame.image_to_reference
        if pose is None or frozen or frame.doppler or is_blank(shrink(frame.pixels, SURVEY_SHAPE)):
            continue
        if np.cross(pose[:3, 0], pose[:3, 1]).any():
            yield frame, pose


def survey(recordings: Sequence[Recording], progress: Progress = no_progress) -> Survey:
    places, planes, total = [], [], sum(recording.info.frames for recording in recordings)
    finder = WindowFinder()
    for number, recording in enumerate(recordings):
        for frame, pose in usable_frames(recording):
            finder.add(shrink(frame.pixels, SURVEY_SHAPE))
            places.append((number, frame.index))
            planes.append(plane_of(pose, frame.pixels.shape))
            progress(len(places) / total, "reading poses")
    if not places:
        raise InputError(recordings[0].info.source, "every tracked frame is blank, frozen or Doppler")
    return Survey(recordings, places, np.array(planes), finder.window())


def set_from(
    found: Survey,
    model: GuidanceModel,
    count: int | None,
    progress: Progress = no_progress,
    *,
    copies: int | None = None,
) -> LandmarkSet:
    chosen = choose_landmarks(found.planes, count)
    made = build_set(model, found.images(chosen), len(chosen), copies=copies, window=found.window, progress=progress)
    return replace(made, simulated=any(recording.info.simulated for recording in found.recordings))


def landmarks(
    sources: Sources,
    out: AnyPath | None = None,
    *,
    count: int | None = None,
    model: AnyPath | GuidanceModel = DEFAULT_MODEL,
    config: AnyPath | None = None,
    targets: Mapping[str, int | tuple[AnyPath, int]] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> LandmarkSet:
    """A set in the Reference frame that the recordings share, written to `out` if that is given.

    `sources` are files, folders or `Recording`s, such as an `ArrayRecording`. `targets` names planes, each by a frame
    number or, with several recordings, by a file and a frame number.
    """
    check_count(count)
    loaded = model if isinstance(model, GuidanceModel) else GuidanceModel.load(model)
    recordings = open_tracked(sources, config)
    planes = [_target(name, place, recordings, config) for name, place in (targets or {}).items()]
    if out is not None:
        check_set_folder(out)
    found = survey(recordings, lambda done, message: progress(0.2 * done, message))
    made = set_from(found, loaded, count, lambda done, message: progress(0.2 + 0.8 * done, message)).with_targets(
        *planes
    )
    return made if out is None else write_set(made, out, overwrite=overwrite)


def _target(name: str, place: int | tuple[AnyPath, int], recordings: list[Recording], config: AnyPath | None) -> Target:
    if isinstance(place, tuple):
        recording, index = open_recording(place[0], config=config), place[1]
    elif len(recordings) == 1:
        recording, index = recordings[0], place
    else:
        raise UsageError(f"with several recordings, the target {name!r} needs a file as well as a frame: FILE:FRAME")
    frame = next(recording.frames(index, index + 1), None) if index >= 0 else None
    if frame is None or frame.image_to_reference is None:
        raise InputError(recording.info.source, f"has no tracked frame {index} for the target {name!r}")
    return Target(name, frame.image_to_reference, frame.pixels.shape)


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
    placed = (source if isinstance(source, LandmarkSet) else load_set(source)).moved(set_to_model)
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
