"""Gathers the good recordings that a model is to learn from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.fingerprints import fingerprint
from USQualityGuidanceLib.io.gaze import RecordedGaze, load_gaze
from USQualityGuidanceLib.io.manifest import ManifestRow, is_manifest, read_manifest
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.quality.subjects import assign_subjects


@dataclass(frozen=True, eq=False)
class GoodExample:
    """The frames `start <= index < stop` of a recording."""

    recording: Recording
    subject: str
    start: int = 0
    stop: int | None = None
    subject_basis: str = "the caller"
    gaze: RecordedGaze | None = None


def describe_examples(examples: Sequence[GoodExample]) -> list[object]:
    """All that a model takes from them, for `core.output` to know a repeat by."""
    subjects: dict[str, int] = {}
    return [
        (
            fingerprint(example.recording),
            subjects.setdefault(example.subject, len(subjects)),
            example.start,
            example.stop,
            example.recording.info.duration_s,
            example.gaze and example.gaze.samples.times_s,
        )
        for example in examples
    ]


def gather_examples(
    good: AnyPath | Sequence[AnyPath], fps: float | None = None
) -> tuple[list[GoodExample], list[InputError]]:
    """The examples in these files, folders and manifests, and the files that could not be opened."""
    rows: list[ManifestRow] = []
    for path in map(Path, [good] if isinstance(good, str | os.PathLike) else good):
        if is_manifest(path):
            rows += read_manifest(path, unread=True)
        else:
            rows += map(ManifestRow, find_recordings(path, unread=True))
    opened, failed = [], []
    for row in rows:
        try:
            opened.append((row, open_recording(row.path, fps=row.fps or fps)))
        except InputError as error:
            failed.append(error)
    subjects = assign_subjects(
        [row.path for row, _ in opened], [row.subject for row, _ in opened], [found.subject for _, found in opened]
    )
    examples = []
    for (row, recording), subject in zip(opened, subjects, strict=True):
        gaze = None
        if row.gaze is not None:
            try:
                gaze = load_gaze(row.gaze, recording.info, offset_s=row.gaze_offset_s, rect=row.gaze_rect)
            except InputError as error:
                failed.append(error)
        examples.append(GoodExample(recording, subject.key, row.start, row.stop, subject.basis, gaze))
    return examples, failed
