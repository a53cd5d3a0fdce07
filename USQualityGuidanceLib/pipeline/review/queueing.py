"""Builds a review's queue from an audit, a live session or one scored recording."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.audit_record import SCORES, is_audit, read_audit
from USQualityGuidanceLib.io.live_summary import SUMMARY, read_summary
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.quality.subjects import assign_subjects
from USQualityGuidanceLib.review.checklist import DEFAULT_MAGNIFICATION_PERCENT, PLANE_CRITERIA, default_criteria
from USQualityGuidanceLib.review.folder import DEFAULT_NAME, ReviewFolder
from USQualityGuidanceLib.review.locations import stamp_of
from USQualityGuidanceLib.review.queue import QueuedRecording, QueueSettings, build_queue

_SILENT_S = 10.0


@dataclass(frozen=True)
class _Scored:
    path: Path
    digest: str
    scores: Sequence[ClipScore]
    fps: float | None = None
    stated_subject: str | None = None
    patient: str | None = None


def queue_results(
    results: AnyPath, out: AnyPath | None, settings: QueueSettings, progress: Progress = no_progress
) -> ReviewFolder:
    """`results` is an audit's or a live session's folder, or its `scores.csv`."""
    table = (
        Path(results) if Path(results).suffix.lower() == ".csv" and Path(results).is_file() else Path(results, SCORES)
    )
    if not table.is_file():
        raise UsageError(f"{results}: there is no {SCORES} here. Give the --out folder of usqg score or usqg live")
    by_source: dict[str, list[ClipScore]] = defaultdict(list)
    for number, row in enumerate(read_scores(table)):
        if number % 1000 == 0:
            progress(0.0, "reading scores")
        if row.state == State.OK:
            by_source[row.source].append(row)
    models = {row.model for rows in by_source.values() for row in rows}
    if len(models) != 1:
        raise InputError(table, "it mixes the scores of several models" if models else "no clip in it has a score")
    folder = ReviewFolder(out or table.parent / DEFAULT_NAME)
    if is_audit(table.parent):
        audit = read_audit(table.parent)
        files = {file.source: file for file in audit.files}
        if stranger := next((source for source in by_source if source not in files), None):
            raise InputError(table, f"{stranger} is not a file of the audit beside it. Run usqg score again")
        scored = [
            # The audit numbers DICOM patients as "dicom-N", and gives the manifest's subjects as they are.
            _Scored(Path(file.path), file.content_hash, by_source[file.source], file.fps, *_identity(file.subject))
            for file in audit.distinct
            if file.content_hash and file.source in by_source
        ]
        return _write(folder, scored, audit.model_location, settings, checked=False)
    is_session = (table.parent / SUMMARY).is_file()
    if is_session and _is_running(table.parent):
        raise InputError(table.parent, "this live session is still recording. Stop it first")
    scored = []
    for number, (source, rows) in enumerate(by_source.items()):
        progress(number / len(by_source), "identifying recordings")
        # A session's recordings lie beside its scores, wherever the folder has been moved to, and from whatever system.
        one = _identified(table.parent / PureWindowsPath(source).name if is_session else Path(source), rows)
        scored.append(replace(one, stated_subject="session") if is_session else one)
    return _write(folder, scored, models.pop(), settings, checked=True)


def queue_recording(
    source: AnyPath | Recording,
    scores: Iterable[ClipScore],
    model: str,
    out: AnyPath,
    settings: QueueSettings,
    progress: Progress = no_progress,
) -> ReviewFolder:
    """`source` is a file, or a recording that has none, which is then copied into the review."""
    rows = [row for row in scores if row.state == State.OK]
    if not rows:
        raise UsageError("no clip of this recording has a score")
    folder = ReviewFolder(out)
    if isinstance(source, Recording):
        source, rows = _copy(source, rows, folder.path / "recordings", progress)
    progress(0.0, "identifying the recording")
    return _write(folder, [_identified(Path(source), rows)], model, settings, checked=True)


def _identity(subject: str | None) -> tuple[str | None, str | None]:
    return (None, subject) if subject and subject.startswith("dicom-") else (subject, None)


def _is_running(session: Path) -> bool:
    """A session that crashed is unfinished too, but its summary no longer changes."""
    return not read_summary(session).finished and abs(time.time() - (session / SUMMARY).stat().st_mtime) < _SILENT_S


def _identified(path: Path, rows: Sequence[ClipScore]) -> _Scored:
    before, recording, digest = stamp_of(path), open_recording(path), recording_hash(path)
    if stamp_of(path) != before:
        raise InputError(path, "it is still being written")
    fps = None
    if recording.info.duration_s is None:
        last = max(rows, key=lambda row: row.last_frame or 0)
        fps = round(last.last_frame / last.end_s, 3) if last.last_frame and last.end_s else None
    return _Scored(path, digest, rows, fps, patient=recording.subject)


def _copy(
    recording: Recording, rows: Sequence[ClipScore], folder: Path, progress: Progress
) -> tuple[Path, list[ClipScore]]:
    """The copy, and the scores of the frames that it holds, in its own frame numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers: list[int] = []
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        with PlusWriter(Path(scratch, "copy.mha"), simulated=recording.info.simulated) as writer:
            for frame in recording.frames():
                progress(len(numbers) / recording.info.frames, "copying the recording")
                writer.append(frame.pixels, frame.index if frame.time_s is None else frame.time_s, {})
                numbers.append(frame.index)
        path = writer.path.replace(folder / f"{recording_hash(writer.path)[:16]}.mha")
    position = {number: place for place, number in enumerate(numbers)}
    return path, [
        replace(row, first_frame=position[row.first_frame], last_frame=position[row.last_frame])
        for row in rows
        if row.first_frame in position and row.last_frame in position
    ]


def _write(
    folder: ReviewFolder, scored: Sequence[_Scored], model: str, settings: QueueSettings, *, checked: bool
) -> ReviewFolder:
    subjects = assign_subjects(
        [one.path for one in scored], [one.stated_subject for one in scored], [one.patient for one in scored]
    )
    numbers: dict[str, int] = {}
    recordings = {}
    for one, subject in sorted(zip(scored, subjects, strict=True), key=lambda pair: pair[0].digest):
        number = numbers.setdefault(subject.key, len(numbers) + 1)
        recordings[one.digest] = QueuedRecording(
            number, one.fps, any(row.simulated for row in one.scores), subject.basis
        )
    scores = {one.digest: one.scores for one in scored}
    queue = build_queue(
        scores, recordings, model, sample=settings.sample, max_flagged=settings.max_flagged, seed=settings.seed
    )
    if not queue.clips:
        raise UsageError("nothing to review: no clip is flagged, and the sample of unflagged clips is 0")
    plane = settings.plane or (model if model in PLANE_CRITERIA else "transventricular")
    percent = settings.magnification_percent
    criteria = default_criteria(plane, DEFAULT_MAGNIFICATION_PERCENT if percent is None else percent)
    folder.locations().remember({one.digest: one.path for one in scored}, checked=checked)
    if settings.plane or percent is not None or folder.checklist() is None:
        folder.set_checklist(criteria)
    folder.set_queue(queue)
    return folder
