"""Reads what is to be reviewed: an audit, a live session or one scored recording."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import scratch_folder
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.audit_record import Audit, AuditedFile, is_audit, read_audit
from USQualityGuidanceLib.io.live_summary import SUMMARY, read_summary
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.review.locations import stamp_of

_SILENT_S = 10.0


@dataclass(frozen=True)
class ScoredRecording:
    path: Path
    digest: str
    scores: Sequence[ClipScore]
    fps: float | None = None
    stated_subject: str | None = None
    patient: str | None = None
    exams: tuple[str, ...] = ("",)
    """More than one if copies of it lie in several."""
    crop: str | None = None
    flip: Flip | None = None


@dataclass(frozen=True)
class Scored:
    recordings: Sequence[ScoredRecording]
    model: str
    """What loads it."""
    checked: bool
    """Whether the recordings' content was hashed just now."""
    planes: tuple[str, ...] = ()
    """The protocol's, where they are known."""


def read_results(table: Path, progress: Progress) -> Scored:
    """`table` is a `scores.csv`, with its audit or live session beside it."""
    by_source: dict[str, list[ClipScore]] = defaultdict(list)
    for number, row in enumerate(read_scores(table)):
        if number % 1000 == 0:
            progress(0.0, "reading scores")
        by_source[_as_in_a_table(row.source)].append(row)
    models = {row.model for rows in by_source.values() for row in rows if row.state == State.OK}
    if len(models) != 1:
        raise InputError(table, "it mixes the scores of several models" if models else "no clip in it has a score")
    if is_audit(table.parent):
        audit = read_audit(table.parent)
        return Scored(_of_audit(audit, table, by_source), audit.model_location, checked=False, planes=audit.planes)
    is_session = (table.parent / SUMMARY).is_file()
    if is_session and _is_running(table.parent):
        raise InputError(table.parent, "this live session is still recording. Stop it first")
    recordings = []
    for number, (source, rows) in enumerate(by_source.items()):
        progress(number / len(by_source), "identifying recordings")
        if not _has_score(rows):
            continue
        if not is_session:
            recordings.append(replace(identify(Path(source), rows), exams=(os.path.dirname(source),)))
            continue
        # A session's recordings lie beside its scores, wherever the folder has been moved to, and from whatever system.
        path = table.parent / PureWindowsPath(source).name
        if _has_score(recorded := _recorded(path, rows)):
            recordings.append(replace(identify(path, recorded), stated_subject="session"))
    if not recordings:
        raise InputError(table.parent, "none of the clips that were scored is in a recording here")
    return Scored(recordings, models.pop(), checked=True)


def identify(path: Path, rows: Sequence[ClipScore]) -> ScoredRecording:
    before, recording, digest = stamp_of(path), open_recording(path), recording_hash(path)
    if stamp_of(path) != before:
        raise InputError(path, "it is still being written")
    fps = None
    if recording.info.duration_s is None:
        last = max(rows, key=lambda row: row.last_frame or 0)
        fps = round(last.last_frame / last.end_s, 3) if last.last_frame and last.end_s else None
    return ScoredRecording(path, digest, rows, fps, patient=recording.subject)


def copy_recording(
    recording: Recording, rows: Sequence[ClipScore], folder: Path, progress: Progress
) -> tuple[Path, list[ClipScore]]:
    """The copy, and the scores of the frames that it holds, in its own frame numbers."""
    numbers: list[int] = []
    with scratch_folder(folder) as scratch:
        with PlusWriter(scratch / "copy.mha", simulated=recording.info.simulated) as writer:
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


def _as_in_a_table(source: str) -> str:
    """A table's cell loses the spaces around a name, and spells out bytes that are not UTF-8."""
    return source.encode(errors="backslashreplace").decode().strip()


def _has_score(rows: Iterable[ClipScore]) -> bool:
    return any(row.state == State.OK for row in rows)


def _recorded(path: Path, rows: Sequence[ClipScore]) -> list[ClipScore]:
    """A session goes on scoring when its disk is full, so its scores can outlast its recording."""
    frames = open_recording(path).info.frames if path.exists() else 0
    return [row for row in rows if row.last_frame is not None and row.last_frame < frames]


def _of_audit(audit: Audit, table: Path, by_source: dict[str, list[ClipScore]]) -> list[ScoredRecording]:
    exams = defaultdict(list)
    for file in audit.files:
        exams[file.duplicate_of or file.source].append(file.exam or os.path.dirname(file.path))
    recordings = []
    for file, rows in _rows_of_files(audit, table, by_source):
        if file.content_hash and file.duplicate_of is None and _has_score(rows):
            # The audit numbers DICOM patients as "dicom-N", and gives the manifest's subjects as they are.
            is_patient = (file.subject or "").startswith("dicom-")
            stated, patient = (None, file.subject) if is_patient else (file.subject, None)
            own_exams = tuple(dict.fromkeys(exams[file.source]))
            recordings.append(
                ScoredRecording(
                    Path(file.path), file.content_hash, rows, file.fps, stated, patient, own_exams, file.crop, file.flip
                )
            )
    return recordings


def _rows_of_files(
    audit: Audit, table: Path, by_source: dict[str, list[ClipScore]]
) -> Iterator[tuple[AuditedFile, list[ClipScore]]]:
    namesakes = defaultdict(list)
    for file in audit.files:
        namesakes[_as_in_a_table(file.source)].append(file)
    for source, rows in by_source.items():
        if source not in namesakes:
            raise InputError(table, f"{source} is not a file of the audit beside it. Run usqg score again")
        # Files whose names the table cannot tell apart have their rows in the audit's order.
        *earlier, last = namesakes[source]
        for file in earlier:
            yield file, rows[: file.clips]
            rows = rows[file.clips :]
        yield last, rows


def _is_running(session: Path) -> bool:
    """A session that crashed is unfinished too, but its summary no longer changes."""
    return not read_summary(session).finished and abs(time.time() - (session / SUMMARY).stat().st_mtime) < _SILENT_S
