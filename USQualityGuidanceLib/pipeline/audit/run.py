"""Scores an archive into a folder: `scores.csv`, `exams.csv`, `files.csv`, `audit.json` and `report.html`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.layout import Box, Flip, checked_flip
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import AUDIT
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.audit_record import (
    EXAMS,
    SCORES,
    Audit,
    AuditedFile,
    is_audit,
    read_audit,
    write_audit,
)
from USQualityGuidanceLib.io.captures import best_captures
from USQualityGuidanceLib.io.exams import list_exams, write_exams
from USQualityGuidanceLib.io.overruled import Crop
from USQualityGuidanceLib.io.problems import TRACKING, ProblemKind, kind_of_problem
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.io.scores import ScoresWriter
from USQualityGuidanceLib.io.timing import check_fps
from USQualityGuidanceLib.pipeline.audit.cluster import run_on_cluster
from USQualityGuidanceLib.pipeline.audit.inputs import Entry, find_originals, list_entries
from USQualityGuidanceLib.pipeline.audit.job import Job, Outcome, score_job
from USQualityGuidanceLib.pipeline.audit.journal import Journal, journal_key
from USQualityGuidanceLib.pipeline.audit.labels import with_labels
from USQualityGuidanceLib.pipeline.audit.losses import what_is_lost
from USQualityGuidanceLib.pipeline.audit.pool import Heartbeat, Outcomes, run_in_pool, usable_cores
from USQualityGuidanceLib.pipeline.audit.report.page import Report
from USQualityGuidanceLib.pipeline.quality.subjects import DICOM, assign_subjects
from USQualityGuidanceLib.quality.model import DEFAULT_MODEL, QualityModel

# Work is reckoned in bytes, plus this much for each file. Below the second figure, a pool's start would cost more
# than it saves.
_WORK_PER_FILE = 200_000
_POOL_WORK = 12_000_000


def audit(
    paths: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    model: AnyPath = DEFAULT_MODEL,
    fps: float | None = None,
    crop: Crop | None = None,
    flip: Flip | None = None,
    manifest: AnyPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    frames: bool = False,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Audit:
    """Scores files and nested folders. A bad file is one error row, and a copy of a file is scored once.

    Called again with the same `out`, it scores only what is new or changed, which also resumes a stopped audit. Until
    it finishes, earlier results stay as they are. `jobs` is the number of processes, by default one for each core;
    `scheduler` is a Dask address to use instead. `frames` puts a picture of each file in the report. An earlier
    audit that would lose results, or that has another model, is replaced only with `overwrite`. `crop` and `flip`
    overrule what is found in every file.
    """
    check_fps(fps)
    crop, flip = None if crop is None else str(Box.parse(crop)), checked_flip(flip)
    if jobs is not None and jobs < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}")
    progress(0.0, "finding recordings")
    entries = list_entries([paths] if isinstance(paths, str | os.PathLike) else paths, manifest, fps)
    # Where this process scores, decoding takes the other half of the cores.
    loaded = QualityModel.load(model, max(1, usable_cores() // 2))
    # An archive grows, so it is no fixed origin: `what_is_lost` says whether this is the same audit.
    output = Output(out, AUDIT, {}, overwrite=overwrite)
    with output.held(), Journal(output.folder) as journal:
        run = _Run(entries, loaded, journal, progress, crop, flip)
        earlier = read_audit(out) if is_audit(out) and not overwrite else None
        if loss := what_is_lost(earlier, journal.others(run.keys), entries, loaded, crop, flip):
            output.require_overwrite(loss)
        run.score(jobs, scheduler)
        if run.only_error and is_audit(out) and any(file.error is None for file in read_audit(out).files):
            raise InputError(entries[0].row.path, f"{run.only_error}. No file was scored, so the audit stays as it was")
        with output.writing() as folder:
            report = Report(output.folder, with_frames=frames, simulated_model=loaded.simulated)
            result = replace(run.write(folder, report), folder=output.folder)
        journal.close_keeping(run.keys)
    return result


class _Run:
    def __init__(
        self,
        entries: list[Entry],
        model: QualityModel,
        journal: Journal,
        progress: Progress,
        crop: str | None,
        flip: Flip | None,
    ) -> None:
        self._entries, self._model, self._journal, self._progress = entries, model, journal, progress
        self._location = model.location
        self._jobs = [
            Job(
                os.path.abspath(entry.row.path),
                entry.row.fps,
                self._location,
                model.digest,
                entry.stretches,
                crop,
                flip,
            )
            for entry in entries
        ]
        self.keys = [journal_key(job, entry.stamps) for job, entry in zip(self._jobs, entries, strict=True)]
        self._originals = find_originals(entries, self._hash)
        self._errors: dict[int, str] = {}
        self._patients: dict[int, str | None] = {}

    @property
    def only_error(self) -> str | None:
        """The first file's error, if every file failed."""
        return self._errors[0] if self._errors.keys() == set(self._originals) else None

    def score(self, processes: int | None, scheduler: str | None) -> None:
        work = {index: self._entries[index].size + _WORK_PER_FILE for index in dict.fromkeys(self._originals)}
        # The largest go first, so that no core is left with a long file at the end.
        left = {self._jobs[i]: i for i in sorted(work, key=lambda i: -work[i]) if self.keys[i] not in self._journal}
        total, done = sum(work[index] for index in left.values()), 0

        def heartbeat(running: Mapping[Job, float]) -> None:
            begun = sum(fraction * work[left[job]] for job, fraction in running.items())
            self._progress(0.98 * (done + begun) / total, f"{len(work) - len(left):,} of {len(work):,} files scored")

        if not left:
            return
        workers = min(len(left), processes or (usable_cores() if total > _POOL_WORK else 1))
        if scheduler:
            outcomes = run_on_cluster(list(left), scheduler, heartbeat)
        elif workers > 1:
            outcomes = run_in_pool(list(left), workers, max(1, (processes or usable_cores()) // workers), heartbeat)
        else:
            outcomes = self._run_here(list(left), heartbeat)
        with closing(outcomes):
            for job, outcome in outcomes:
                index = left.pop(job)
                done += work[index]
                self._patients[index] = outcome.patient
                # Errors are not journalled: a share that was offline may be back next time.
                if outcome.error is None:
                    self._journal.add(self.keys[index], outcome)
                else:
                    self._errors[index] = outcome.error

    def write(self, folder: Path, report: Report) -> Audit:
        files = []
        with ScoresWriter(folder / SCORES) as writer:
            for index in range(len(self._entries)):
                self._progress(0.98 + 0.02 * index / len(self._entries), "writing the results")
                file, clips = self._results(index)
                for clip in clips:
                    writer.write(clip)
                report.add(file, clips)
                files.append(file)
        files = [replace(file, subject=subject) for file, subject in zip(files, self._subjects(), strict=True)]
        files = with_labels(files, [entry.row for entry in self._entries])
        planes = self._model.planes or (self._model.name,)
        result = Audit(folder, self._model.name, self._location, self._model.digest, tuple(files), planes)
        exams = list_exams(files, planes)
        write_audit(result)
        write_exams(folder / EXAMS, exams)
        report.write(result, exams)
        return result

    def _run_here(self, jobs: list[Job], heartbeat: Heartbeat) -> Outcomes:
        def run(job: Job) -> Outcome:
            heartbeat({})
            return score_job(job, self._model, progress=lambda fraction, _: heartbeat({job: fraction}))

        return ((job, run(job)) for job in jobs)

    def _hash(self, index: int) -> str:
        self._progress(0.0, "looking for duplicates")
        known = self._journal[self.keys[index]].content_hash if self.keys[index] in self._journal else None
        return known or recording_hash(self._jobs[index].path)

    def _results(self, index: int) -> tuple[AuditedFile, list[ClipScore]]:
        entry, original = self._entries[index], self._originals[index]
        row, source = entry.row, str(entry.row.path)
        job = self._jobs[index]
        file = AuditedFile(source, job.path, crop=job.crop, flip=job.flip)
        outcome = Outcome(self._errors[original]) if original in self._errors else self._journal[self.keys[original]]
        if (info := outcome.info) is None:
            clip = ClipScore(source, None, None, None, None, State.ERROR, self._model.name, detail=outcome.error or "")
            return replace(file, error=outcome.error, unjudged=True), [clip]
        if outcome.patient and original not in self._patients:
            with suppress(InputError):
                self._patients[original] = open_recording(self._jobs[original].path).subject
        assumed = [problem for problem in info.problems if kind_of_problem(problem) is ProblemKind.ASSUMED_TIMING]
        clips = [
            replace(clip, source=source, detail="; ".join(filter(None, [clip.detail, *assumed])))
            for clip in outcome.clips
        ]
        qualities = [clip.quality for clip in clips if clip.quality is not None]
        problems = [problem for problem in info.problems if kind_of_problem(problem) not in TRACKING]
        file = replace(
            file,
            content_hash=outcome.content_hash,
            frames=info.frames,
            width=info.width,
            height=info.height,
            duration_s=None if info.duration_s is None else round(info.duration_s, 6),
            fps=row.fps if assumed else None,
            simulated=info.simulated,
            duplicate_of=None if original == index else str(self._entries[original].row.path),
            clips=len(clips),
            scored=len(qualities),
            flagged=sum(bool(clip.flagged) for clip in clips),
            median_quality=round(median(qualities), 3) if qualities else None,
            unjudged=any(clip.state == State.UNTIMED for clip in clips),
            captures=best_captures(clips, unnamed=self._model.name),
            problems=(*problems, "not in the manifest") if entry.unlisted else tuple(problems),
        )
        return file, clips

    def _subjects(self) -> list[str | None]:
        """DICOM patients get serial numbers, because even a digest of an ID could be matched against a list of IDs."""
        rows = [entry.row for entry in self._entries]
        patients = [self._patients.get(original) for original in self._originals]
        subjects = assign_subjects([row.path for row in rows], [row.subject for row in rows], patients)
        serials: dict[str, str] = {}
        return [
            serials.setdefault(subject.key, f"dicom-{len(serials) + 1}") if subject.basis == DICOM else row.subject
            for row, subject in zip(rows, subjects, strict=True)
        ]
