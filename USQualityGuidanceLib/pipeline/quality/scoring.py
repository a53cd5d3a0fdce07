"""Scores recordings, files and arrays."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, GreyImage, Progress, no_progress
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.overruled import Crop, overruled
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.picture.picture import gaze_in_frame
from USQualityGuidanceLib.picture.reader import read_picture
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.quality.model import DEFAULT_MODEL, QualityModel

UNTIMED = "the file has no frame times: give its frame rate (--fps)"
NO_IMAGES = "the file holds no images"


def is_untimed(recording: Recording) -> bool:
    return recording.info.frames > 1 and recording.info.duration_s is None


def score_recording(
    recording: Recording,
    model: QualityModel,
    *,
    start: int = 0,
    stop: int | None = None,
    roi: Roi | None = None,
    progress: Progress = no_progress,
) -> Iterator[ClipScore]:
    """At least one row for the frames `start <= index < stop`, in constant memory.

    `roi` replaces the region that the model would find, in every frame.
    """
    info = recording.info
    if is_untimed(recording) and stop != start + 1:
        yield _unscored(recording, model, State.UNTIMED, UNTIMED)
        return
    scorer = ClipScorer(model, info.source, simulated=info.simulated, roi=roi)
    count = 0
    for count, frame in enumerate(timed_frames(recording, start, stop), start=1):
        yield from scorer.push(frame)
        progress(count / max(info.frames, count), "scoring clips")
    yield from scorer.finish()
    if not count and start and info.frames:
        raise InputError(info.source, outside_frames(recording, start))
    if not count:
        yield _unscored(recording, model, State.NO_IMAGES, info.problems[0] if info.problems else NO_IMAGES)


def outside_frames(recording: Recording, start: int) -> str:
    return f"its frame range starts at {start}, and it has only {recording.info.frames} frames, counted from 0"


def timed_frames(recording: Recording, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
    """The frames to cut clips from. One frame alone is a still, whatever time its file gives it."""
    alone = recording.info.frames == 1 or stop == start + 1
    for frame in recording.frames(start, stop):
        yield replace(frame, time_s=None) if alone else frame


def gaze_of(frame: Frame, model: QualityModel, roi: Roi | None = None) -> GazeMap | None:
    """None unless the frame shows a plain scan. `roi` and the map are in the frame's pixels."""
    picture = read_picture(frame)
    if picture.state is not State.OK:
        return None
    picture = picture.as_whole_frame() if model.reads_whole_frame else picture
    gaze = model.gaze_of(picture, roi and picture.layout.roi_in_picture(roi))
    return gaze and gaze_in_frame(gaze, picture.layout)


def score(
    source: AnyPath | Sequence[AnyPath] | GreyImage | Sequence[GreyImage] | Recording,
    model: AnyPath | QualityModel = DEFAULT_MODEL,
    *,
    fps: float | None = None,
    roi: Roi | None = None,
    crop: Crop | None = None,
    flip: Flip | None = None,
) -> list[ClipScore]:
    """The clips of files and folders, of one image, or of a stack of frames at `fps`.

    A file that cannot be read ends in a row whose state is `error`, and the other files are still scored.
    `crop` and `flip` overrule where the ultrasound is found, and which way up.
    """
    loaded = model if isinstance(model, QualityModel) else QualityModel.load(model)
    if isinstance(source, Recording):
        return list(score_recording(overruled(source, crop, flip), loaded, roi=roi))
    items = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(items, np.ndarray) or any(isinstance(item, np.ndarray) for item in items):
        return score(ArrayRecording(items, fps=fps), loaded, roi=roi, crop=crop, flip=flip)  # type: ignore[arg-type]
    rows: list[ClipScore] = []
    for path in find_recordings(items, unread=True):  # type: ignore[arg-type]
        rows.extend(score_file(path, loaded, fps=fps, roi=roi, crop=crop, flip=flip))
    return rows


def score_file(
    path: AnyPath,
    model: QualityModel,
    *,
    fps: float | None = None,
    roi: Roi | None = None,
    crop: Crop | None = None,
    flip: Flip | None = None,
    progress: Progress = no_progress,
) -> Iterator[ClipScore]:
    """As `score_recording`, with an `error` row in place of the exception where the file is bad."""
    try:
        recording = overruled(open_recording(path, fps=fps), crop, flip)
        yield from score_recording(recording, model, roi=roi, progress=progress)
    except InputError as error:
        yield ClipScore(str(path), None, None, None, None, State.ERROR, model.name, detail=error.cause)


def _unscored(recording: Recording, model: QualityModel, state: State, cause: str) -> ClipScore:
    info = recording.info
    first, last = (0, info.frames - 1) if state is State.UNTIMED else (None, None)
    return ClipScore(info.source, first, last, None, None, state, model.name, simulated=info.simulated, detail=cause)
