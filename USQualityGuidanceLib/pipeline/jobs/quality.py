"""The jobs of the Quality, Train and Audit tabs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.audit_record import Audit
from USQualityGuidanceLib.io.bundle import open_bundle
from USQualityGuidanceLib.io.gaze import RecordedGaze, load_gaze
from USQualityGuidanceLib.io.protocol import is_protocol, read_protocol
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.picture.region import fit_ellipse
from USQualityGuidanceLib.pipeline.audit import run as auditing
from USQualityGuidanceLib.pipeline.quality import fitting
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.pipeline.quality.corrections import Corrected, Correction
from USQualityGuidanceLib.pipeline.quality.examples import find_example
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.scoring import gaze_of, score_recording, timed_frames
from USQualityGuidanceLib.pipeline.quality.subjects import assign_subjects
from USQualityGuidanceLib.pipeline.worker.context import JobContext
from USQualityGuidanceLib.pipeline.worker.source import Source
from USQualityGuidanceLib.quality.model import TASK, QualityModel

_SMALLEST_HALF_AXIS_PX = 4


def score(
    context: JobContext, source: Source, model: str, corrections: Sequence[Correction], digest: str | None = None
) -> str:
    """Emits each `ClipScore`, then a `Corrected` for each correction, and returns the model's digest.

    With the `digest` of the model that has scored the recording already, only the corrections are scored.
    """
    loaded, recording = _model(model, digest), source.open(context)
    if digest is None and not any(correction.whole for correction in corrections):
        for clip in score_recording(recording, loaded, progress=context.progress):
            context.emit(clip)
    for correction in corrections:
        clips = _score_corrected(context, recording, loaded, correction)
        context.emit(Corrected(correction, tuple(map(correction.noted, clips))))
    return loaded.digest


def gaze(context: JobContext, frames: Sequence[tuple[Frame, Correction | None]], model: str, digest: str) -> None:
    """Emits ((frame number, correction), its `GazeMap` or None) for each frame."""
    loaded = _model(model, digest)
    for frame, correction in frames:
        context.emit(((frame.index, correction), gaze_of(frame, loaded, _roi(correction) if correction else None)))


def recorded_gaze(context: JobContext, **arguments: Any) -> RecordedGaze:
    return load_gaze(**arguments)


def example(context: JobContext, name: str, model: str, size: tuple[int, int]) -> GreyImage | None:
    """A picture, within (width, height), of the good example that a clip names."""
    frame = find_example(_model(model), name)
    if frame is None:
        return None
    picture = Image.fromarray(frame.pixels)
    picture.thumbnail(size)
    return np.array(picture)


def train(context: JobContext, good: str, out: str, **options: Any) -> str:
    return str(fitting.train_quality(good, out, progress=context.progress, **options))


def train_marked(
    context: JobContext, marked: Sequence[tuple[Source, str, Sequence[Sequence[int]]]], out: str, **options: Any
) -> str:
    """`marked` has each recording, its subject (empty if not stated) and its stretches, as first and last frame."""
    recordings = [source.open(context) for source, _, _ in marked]
    subjects = assign_subjects(
        [Path(recording.info.source) for recording in recordings],
        [stated or None for _, stated, _ in marked],
        [recording.subject for recording in recordings],
    )
    examples = [
        GoodExample(recording, subject.key, first, last + 1, subject.basis)
        for recording, subject, (_, _, stretches) in zip(recordings, subjects, marked, strict=True)
        for first, last in stretches
    ]
    return str(fitting.fit_quality(examples, out, progress=context.progress, **options))


def audit(context: JobContext, **arguments: Any) -> Audit:
    return auditing.audit(**arguments, progress=context.progress)


def _model(location: str, digest: str | None = None) -> QualityModel:
    model = _load(location, _stamps(location))
    if digest not in (None, model.digest):
        raise UsqgError(f"The model {model.name} has changed since these scores were made. Score the recording again.")
    return model


def _stamps(location: str) -> tuple[tuple[str, Path, int], ...]:
    """For each plane, the folder that its model is read from, and when that last changed."""
    models = read_protocol(location).models if is_protocol(location) else {"": location}
    folders = {plane: open_bundle(model, TASK).folder for plane, model in models.items()}
    return tuple(
        (plane, folder, max(path.stat().st_mtime_ns for path in folder.rglob("*"))) for plane, folder in folders.items()
    )


@lru_cache(maxsize=2)
def _load(location: str, stamps: object) -> QualityModel:
    return QualityModel.load(location)


def _score_corrected(
    context: JobContext, recording: Recording, model: QualityModel, correction: Correction
) -> list[ClipScore]:
    roi = _roi(correction)
    if correction.last is None:
        return list(score_recording(recording, model, roi=roi, progress=context.progress))
    scorer = ClipScorer(model, recording.info.source, simulated=recording.info.simulated, roi=roi)
    frames = timed_frames(recording, correction.first, correction.last + 1)
    clips = [clip for frame in frames for clip in scorer.push(frame)] + scorer.finish()
    return [replace(clip, before_freeze=correction.before_freeze) for clip in clips[:1]]


def _roi(correction: Correction) -> Roi:
    points = np.array(correction.outline)
    if len(points) > 4:
        roi = fit_ellipse(points)
    else:
        (x, y), (half_width, half_height) = points.mean(axis=0).tolist(), points.std(axis=0).tolist()
        roi = Roi(x, y, half_width, half_height, shape="sector")
    span_px = np.ptp(points, axis=0).max()
    if not all(_SMALLEST_HALF_AXIS_PX <= half <= 2 * span_px for half in (roi.half_width, roi.half_height)):
        raise UsqgError("The outline's points do not go round an area. Drag them to the edge of the anatomy.")
    return roi
