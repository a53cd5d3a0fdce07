"""Fits a model on a review's accepted clips, and compares it with the old one on subjects that neither saw."""

import itertools
import shutil
import statistics
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import RETRAINED_MODEL
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.pipeline.quality.examples import index_path
from USQualityGuidanceLib.pipeline.quality.fitting import FitReport, fit_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.scoring import timed_frames
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE
from USQualityGuidanceLib.quality.memory_model import MemoryModel
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.agreement import analysis_weights, final_verdicts
from USQualityGuidanceLib.review.comparison import Comparison, HeldOutClip, Judgement, compare, hold_out
from USQualityGuidanceLib.review.documents import write_document
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue
from USQualityGuidanceLib.review.ratings import ratings_by_clip


@dataclass(frozen=True)
class RetrainReport:
    fit: FitReport
    comparison: Comparison
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([str(self.fit), "", str(self.comparison), *self.notes])


def review_retrain(
    review: AnyPath,
    out: AnyPath | None = None,
    *,
    model: AnyPath | None = None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
) -> RetrainReport:
    """Writes the bundle `out`, by default a new one in the review. `model` is the old one, if it has moved."""
    folder = ReviewFolder.open(review)
    output = Output(out or _unused_bundle(folder), RETRAINED_MODEL, None)
    queue, finals = folder.queue(), final_verdicts(ratings_by_clip(folder.log().actions))
    weights = analysis_weights(queue, set(finals))
    decided = {key: verdict for key, verdict in sorted(finals.items()) if verdict and key.recording in queue.recordings}
    subject = {key: queue.recordings[key.recording].subject for key in decided}
    accepted = {subject[key] for key in decided if decided[key] == Verdict.ACCEPT}
    if len(accepted) < 3:
        raise UsqgError(
            "retraining needs accepted clips of at least 3 subjects, 2 to learn from and 1 to compare on, "
            f"and there are {len(accepted)}"
        )
    old = QualityModel.load(model or queue.model)
    paths = _paths(folder, queue, set(subject.values()), progress)
    if missing := {key.recording for key in decided} - paths.keys():
        raise UsqgError(f"{len(missing)} rated recording(s) have moved or changed. Find them first (usqg review find)")
    unseen = {subject[key] for key in decided if key in weights} - _seen_by(old, queue, paths, progress)
    held_out = hold_out(accepted, unseen, queue.seed)
    if not held_out:
        raise UsqgError("the old model has seen every rated subject, so none is left to compare the two models on")

    def recording_of(key: ClipKey) -> Recording:
        return open_recording(paths[key.recording], fps=queue.recordings[key.recording].fps)

    examples = [
        GoodExample(
            recording_of(key),
            str(subject[key]),
            key.first_frame,
            key.last_frame + 1,
            queue.recordings[key.recording].subject_basis,
        )
        for key in decided
        if decided[key] == Verdict.ACCEPT and subject[key] not in held_out
    ]
    bundle = output.folder.resolve()
    with output.writing() as new_folder:
        fit = fit_quality(
            examples,
            new_folder,
            false_flag_rate=false_flag_rate,
            backbone=old.backbone if isinstance(old, MemoryModel) else None,
            progress=lambda fraction, message: progress(0.6 * fraction, message),
        )
        new, tested = (
            QualityModel.load(fit.bundle),
            [key for key in decided if subject[key] in held_out and key in weights],
        )
        clips = []
        for number, key in enumerate(tested):
            progress(0.6 + 0.4 * number / len(tested), "comparing the two models")
            by_old, by_new = (_judge(one, recording_of(key), key) for one in (old, new))
            if by_old and by_new:
                clips.append(HeldOutClip(subject[key], decided[key] == Verdict.REJECT, weights[key], by_old, by_new))
        notes = (
            [f"Left out {len(tested) - len(clips)} clips that a model could not score."]
            if len(clips) < len(tested)
            else []
        )
        if queue.unflagged_total and not any(clip.key in decided for clip in queue.clips if not clip.segment.flagged):
            notes.append("No unflagged clip is rated, so these figures hold for the old model's flagged clips alone.")
        if any(queue.recordings[key.recording].simulated for key in decided):
            notes.append("Includes simulated scans.")
        comparison = compare(clips)
        write_document(fit.bundle / "comparison.json", {**asdict(comparison), "notes": notes})
        shutil.move(index_path(fit.bundle), index_path(bundle))
    return RetrainReport(replace(fit, bundle=bundle), comparison, tuple(notes))


def _unused_bundle(folder: ReviewFolder) -> Path:
    names = (folder.path / "models" / f"retrained-{number}" for number in itertools.count(1))
    return next(path for path in names if not path.exists())


def _paths(folder: ReviewFolder, queue: Queue, subjects: Collection[int], progress: Progress) -> dict[str, Path]:
    """All that can be found of these subjects' recordings, rated or not."""
    digests = [digest for digest, recording in queue.recordings.items() if recording.subject in subjects]
    return folder.locations().find_all(digests, lambda _, message: progress(0.0, message))


def _seen_by(model: QualityModel, queue: Queue, paths: Mapping[str, Path], progress: Progress) -> set[int]:
    """One recording is enough to make its subject seen, and one that cannot be found may have been."""
    seen = set()
    for digest, recording in queue.recordings.items():
        progress(0.0, "checking what the old model saw")
        if recording.subject not in seen and (digest not in paths or model.has_seen(paths[digest])):
            seen.add(recording.subject)
    return seen


def _judge(model: QualityModel, recording: Recording, key: ClipKey) -> Judgement | None:
    """By the clip's median window. Its worst would favour the old model, whose worst windows set the clip's ends."""
    scorer = ClipScorer(model, recording.info.source)
    rows = [row for frame in timed_frames(recording, key.first_frame, key.last_frame + 1) for row in scorer.push(frame)]
    anomalies = [row.anomaly for row in [*rows, *scorer.finish()] if row.anomaly is not None]
    if not anomalies:
        return None
    anomaly = statistics.median(anomalies)
    return Judgement(anomaly, model.calibration.flags(anomaly))
