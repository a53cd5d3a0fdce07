"""Fits a model on one plane's accepted clips, and compares it with the old one on subjects that neither saw."""

import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core.errors import Cancelled, InputError, UsageError, UsqgError
from USQualityGuidanceLib.core.types import AnyPath, Progress
from USQualityGuidanceLib.io.overruled import overruled
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.pipeline.quality.fitting import FitReport, fit_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.scoring import timed_frames
from USQualityGuidanceLib.quality.memory_model import MemoryModel
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.comparison import Comparison, HeldOutClip, Judgement, compare, hold_out
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.ratings import ratings_by_clip
from USQualityGuidanceLib.review.reference import final_reference

_FEWEST_SUBJECTS = 3


class TooFewRatings(UsqgError):
    """A plane cannot be retrained until more of its clips are rated."""


@dataclass(frozen=True)
class PlaneRetraining:
    fit: FitReport
    comparison: Comparison
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([str(self.fit), str(self.comparison), *self.notes])


class RatedClips:
    """A review's clips that have a final verdict, and their recordings."""

    def __init__(self, folder: ReviewFolder) -> None:
        self._folder = folder
        self.queue = folder.queue()
        self.reference = final_reference(self.queue, ratings_by_clip(folder.log().actions))
        self.paths: dict[str, Path] = {}

    def of_plane(self, plane: str) -> dict[ClipKey, Verdict]:
        """Under a protocol, a wrong plane is a fault of naming, which no plane's model can mend."""
        ignored = Verdict.WRONG_PLANE if self.queue.names_planes else None
        return {
            key: verdict
            for key, verdict in sorted(self.reference.verdicts.items())
            if verdict and verdict != ignored and key.plane == plane and key.recording in self.queue.recordings
        }

    def subject(self, key: ClipKey) -> int:
        return self.queue.recordings[key.recording].subject

    def find(self, keys: Collection[ClipKey], progress: Progress) -> dict[str, Path | None]:
        """Every recording of these clips' subjects, rated or not. Those of the clips themselves must be there."""
        subjects = set(map(self.subject, keys))
        digests = [digest for digest, recording in self.queue.recordings.items() if recording.subject in subjects]
        self.paths |= self._folder.locations().find_all(digests, lambda _, message: progress(0.0, message))
        if missing := {key.recording for key in keys} - self.paths.keys():
            cause = f"{len(missing)} rated recording(s) have moved or changed. Find them first (usqg review find)"
            raise InputError(self._folder.path, cause)
        return {digest: self.paths.get(digest) for digest in digests}

    def recording(self, key: ClipKey) -> Recording:
        queued = self.queue.recordings[key.recording]
        return overruled(open_recording(self.paths[key.recording], fps=queued.fps), queued.crop, queued.flip)

    def example(self, key: ClipKey) -> GoodExample:
        basis = self.queue.recordings[key.recording].subject_basis
        return GoodExample(self.recording(key), str(self.subject(key)), key.first_frame, key.last_frame + 1, basis)


def retrain_plane(
    rated: RatedClips, plane: str, old_model: AnyPath, out: Path, false_flag_rate: float, progress: Progress
) -> PlaneRetraining:
    """Writes the bundle `out`."""
    verdicts, weights = rated.of_plane(plane), rated.reference.weights
    accepted = [key for key in verdicts if verdicts[key] == Verdict.ACCEPT]
    teachers = set(map(rated.subject, accepted))
    if len(teachers) < _FEWEST_SUBJECTS:
        raise TooFewRatings(
            f"retraining needs accepted clips of at least {_FEWEST_SUBJECTS} subjects, 2 to learn from and 1 to "
            f"compare on, and there are {len(teachers)}"
        )
    old = QualityModel.load(old_model)
    seen = _seen_by(old, rated, rated.find(verdicts, progress), progress)
    held_out = hold_out(teachers, {rated.subject(key) for key in verdicts if key in weights} - seen, rated.queue.seed)
    if not held_out:
        raise TooFewRatings(
            "no subject that is rated in this queue is new to the old model, so none is left to compare on"
        )
    try:
        fit = fit_quality(
            [rated.example(key) for key in accepted if rated.subject(key) not in held_out],
            out,
            false_flag_rate=false_flag_rate,
            backbone=old.backbone.renewed() if isinstance(old, MemoryModel) else None,
            plane=plane or None,
            keep_strays=True,  # A rater has accepted each of them.
            progress=lambda fraction, message: progress(0.6 * fraction, message),
        )
    except (Cancelled, InputError, UsageError):
        raise
    except UsqgError as error:
        raise TooFewRatings(f"with {len(held_out & teachers)} subjects held out to compare on, {error}") from error
    new = QualityModel.load(fit.bundle)
    tested = [key for key in verdicts if rated.subject(key) in held_out and key in weights]
    clips = []
    for number, key in enumerate(tested):
        progress(0.6 + 0.4 * number / len(tested), "comparing the two models")
        by_old, by_new = (_judge(one, rated.recording(key), key) for one in (old, new))
        if by_old and by_new:
            clips.append(HeldOutClip(rated.subject(key), verdicts[key] != Verdict.ACCEPT, weights[key], by_old, by_new))
    return PlaneRetraining(fit, compare(clips), tuple(_notes(rated, tested, len(clips))))


def _seen_by(model: QualityModel, rated: RatedClips, paths: Mapping[str, Path | None], progress: Progress) -> set[int]:
    """One recording is enough to make its subject seen, and one that cannot be found may have been."""
    seen = set()
    for digest, path in paths.items():
        progress(0.0, "checking what the old model saw")
        subject = rated.queue.recordings[digest].subject
        if subject not in seen and (path is None or model.has_seen(path)):
            seen.add(subject)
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


def _notes(rated: RatedClips, tested: Sequence[ClipKey], scored: int) -> Iterator[str]:
    queue = rated.queue
    if scored < len(tested):
        yield f"Left out {len(tested) - scored} clips that a model could not score."
    if queue.unflagged_total and {clip.key for clip in queue.clips if not clip.segment.flagged}.isdisjoint(tested):
        yield "No unflagged clip was compared, so these figures hold for the old model's flagged clips alone."
    if any(recording.simulated for recording in queue.recordings.values()):
        yield "Includes simulated scans."
