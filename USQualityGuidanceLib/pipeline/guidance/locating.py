"""The pose of every frame of a recording."""

import os
from collections.abc import Iterator, Sequence

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.types import AnyPath, GreyImage, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.storage import DEFAULT_SET, load_set
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.overruled import Crop, overruled
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import Recording


def open_locator(
    landmarks: AnyPath | LandmarkSet = DEFAULT_SET, model: AnyPath | None = None, threads: int = 0
) -> Locator:
    """For a set's folder or a shipped name, with the model that the set remembers unless `model` says where it is."""
    loaded = landmarks if isinstance(landmarks, LandmarkSet) else load_set(landmarks)
    return Locator(loaded, GuidanceModel.load(model or loaded.model_copy or loaded.model, threads))


def locate_recording(
    recording: Recording, locator: Locator, progress: Progress = no_progress
) -> Iterator[PoseEstimate]:
    """In constant memory. The locator starts afresh, and holds the tracker's registration afterwards."""
    info = recording.info
    if not info.frames or not info.width:
        raise InputError(info.source, "holds no images")
    locator.reset()
    for count, frame in enumerate(recording.frames(), start=1):
        yield locator.push(frame)
        progress(count / max(info.frames, count), "locating frames")


def locate(
    source: AnyPath | GreyImage | Sequence[GreyImage] | Recording,
    landmarks: AnyPath | LandmarkSet = DEFAULT_SET,
    *,
    model: AnyPath | None = None,
    fps: float | None = None,
    config: AnyPath | None = None,
    crop: Crop | None = None,
    flip: Flip | None = None,
) -> list[PoseEstimate]:
    """The poses of a file's frames, of one image, or of a stack of frames. Without times, each is located alone."""
    if isinstance(source, str | os.PathLike):
        source = open_recording(source, fps=fps, config=config)
    recording = source if isinstance(source, Recording) else ArrayRecording(source, fps=fps)
    return list(locate_recording(overruled(recording, crop, flip), open_locator(landmarks, model)))
