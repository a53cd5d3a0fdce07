"""Builds a review's queue from an audit, a live session or one scored recording."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import REVIEW
from USQualityGuidanceLib.core.planes import STANDARD_PLANES
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.audit_record import SCORES, AuditedFile
from USQualityGuidanceLib.io.captures import best_captures
from USQualityGuidanceLib.io.exams import Status, list_exams
from USQualityGuidanceLib.io.protocol import is_protocol, plane_name
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.quality.subjects import assign_subjects
from USQualityGuidanceLib.pipeline.review.scored import Scored, ScoredRecording, copy_recording, identify, read_results
from USQualityGuidanceLib.review.checklist import DEFAULT_MAGNIFICATION_PERCENT, default_criteria
from USQualityGuidanceLib.review.folder import DEFAULT_NAME, ReviewFolder
from USQualityGuidanceLib.review.queue import Queue, QueuedRecording, QueueSettings, Selection, build_queue

type Scores = Mapping[str, Sequence[ClipScore]]
"""By content hash."""


def queue_results(
    results: AnyPath, out: AnyPath | None, settings: QueueSettings, progress: Progress = no_progress
) -> ReviewFolder:
    """`results` is an audit's or a live session's folder, or its `scores.csv`."""
    is_table = Path(results).suffix.lower() == ".csv" and Path(results).is_file()
    table = Path(results) if is_table else Path(results, SCORES)
    if not table.is_file():
        raise UsageError(f"{results}: there is no {SCORES} here. Give the --out folder of usqg score or usqg live")
    return _write(_review_at(out or table.parent / DEFAULT_NAME), read_results(table, progress), settings)


def queue_recording(
    source: AnyPath | Recording,
    scores: Iterable[ClipScore],
    model: str,
    out: AnyPath,
    settings: QueueSettings,
    progress: Progress = no_progress,
) -> ReviewFolder:
    """`source` is a file, or a recording that has none, which is then copied into the review."""
    rows = list(scores)
    if not any(row.state == State.OK for row in rows):
        raise UsageError("no clip of this recording has a score")
    folder = _review_at(out)
    if isinstance(source, Recording):
        folder.set_checklists({})  # Marks the folder as a review, so that a copy that fails can be tried again.
        source, rows = copy_recording(source, rows, folder.path / "recordings", progress)
    progress(0.0, "identifying the recording")
    return _write(folder, Scored([identify(Path(source), rows)], model, checked=True), settings)


def _review_at(out: AnyPath) -> ReviewFolder:
    """Refuses a folder that holds anything else. A review only ever grows, so any input may be queued into it."""
    return ReviewFolder(Output(out, REVIEW, {}).folder)


def _write(folder: ReviewFolder, scored: Scored, settings: QueueSettings) -> ReviewFolder:
    chosen = settings.plane and plane_name(settings.plane)
    if settings.plane and not chosen:
        raise UsageError(f'"{settings.plane}" cannot be the name of a plane')
    earlier = folder.queue() if folder.has_queue else None
    names_planes = _names_planes(scored)
    # A user's model may not state its plane. It is then the one that is given, or that the review was about before.
    unstated = scored.model if scored.model in STANDARD_PLANES else chosen or (earlier and earlier.only_plane) or ""
    scores = _scores_by_content(scored.recordings, unstated)
    if settings.clips != Selection.FLAGGED:
        scores = _best_of_exams(scores, scored)
    if chosen and names_planes:
        scores = _of_plane(scores, chosen)
    queue = build_queue(
        scores,
        _queued_recordings(scored.recordings),
        scored.model,
        sample=settings.sample,
        max_flagged=settings.max_flagged,
        seed=settings.seed,
        selection=Selection(settings.clips),
        names_planes=names_planes,
    )
    if not queue.clips:
        raise UsageError("nothing to review: no clip is flagged, and the sample of unflagged clips is 0")
    checklists = folder.checklists() | _reset_checklists(queue, chosen, settings.magnification_percent)
    folder.locations().remember({one.digest: one.path for one in scored.recordings}, checked=scored.checked)
    folder.set_checklists(checklists)
    folder.set_queue(queue)
    return folder


def _scores_by_content(recordings: Sequence[ScoredRecording], unstated_plane: str) -> Scores:
    """Two copies of a file may have been scored in different ranges of frames."""
    scores: dict[str, list[ClipScore]] = defaultdict(list)
    for one in recordings:
        rows = [row for row in one.scores if row.state == State.OK]
        scores[one.digest] += [row if row.plane else replace(row, plane=unstated_plane) for row in rows]
    return scores


def _names_planes(scored: Scored) -> bool:
    """A live session gives its protocol by name alone, so there the scores must show it."""
    planes = {row.plane for one in scored.recordings for row in one.scores} - {""}
    return is_protocol(scored.model) or len(planes) > 1


def _of_plane(scores: Scores, plane: str) -> Scores:
    planes = sorted({row.plane for rows in scores.values() for row in rows})
    if plane not in planes:
        raise UsageError(f"no clip was named {plane}: choose from {', '.join(planes)}")
    return {digest: [row for row in rows if row.plane == plane] for digest, rows in scores.items()}


def _best_of_exams(scores: Scores, scored: Scored) -> Scores:
    """The clips that stand in the exams' checklists, each flagged if it is doubtful there."""
    captures = {digest: best_captures(rows) for digest, rows in scores.items()}
    files = [
        AuditedFile(one.digest, "", exam=exam, captures=captures[one.digest])
        for one in scored.recordings
        for exam in one.exams
    ]
    planes = list(dict.fromkeys([*scored.planes, *(capture.plane for file in files for capture in file.captures)]))
    best = defaultdict(list)
    for exam in list_exams(files, planes):
        for cell in exam.planes.values():
            if cell.file and (capture := cell.capture):
                row = next(row for row in scores[cell.file.source] if best_captures([row]) == (capture,))
                best[cell.file.source].append(replace(row, plane=cell.plane, flagged=cell.status != Status.GOOD))
    return best


def _queued_recordings(recordings: Sequence[ScoredRecording]) -> dict[str, QueuedRecording]:
    subjects = assign_subjects(
        [one.path for one in recordings],
        [one.stated_subject for one in recordings],
        [one.patient for one in recordings],
    )
    numbers: dict[str, int] = {}
    queued = {}
    for one, subject in sorted(zip(recordings, subjects, strict=True), key=lambda pair: pair[0].digest):
        number = numbers.setdefault(subject.key, len(numbers) + 1)
        simulated = any(row.simulated for row in one.scores)
        queued[one.digest] = QueuedRecording(number, one.fps, simulated, subject.basis, one.crop, one.flip)
    return queued


def _reset_checklists(queue: Queue, chosen: str | None, percent: int | None) -> dict[str, tuple[str, ...]]:
    """Those that the settings ask to replace. Choosing among a protocol's planes replaces none."""
    if percent is None and (not chosen or queue.names_planes):
        return {}
    percent = DEFAULT_MAGNIFICATION_PERCENT if percent is None else percent
    return {plane: default_criteria(chosen or plane, percent) for plane in queue.planes}
