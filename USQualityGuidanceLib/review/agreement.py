"""How well the raters agree with each other, and the model with them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue
from USQualityGuidanceLib.review.ratings import ClipRatings
from USQualityGuidanceLib.review.statistics import FEWEST_SUBJECTS, Estimate, cohen_kappa, weighted_share


@dataclass(frozen=True)
class PairAgreement:
    raters: tuple[str, str]
    clips: int
    same_verdict: int
    kappa: Estimate | None


@dataclass(frozen=True)
class ModelAccuracy:
    """A flag is a positive, and a rejected clip is a true case."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    missing: str = ""
    """Why an estimate is None."""


@dataclass(frozen=True)
class Agreement:
    queued: int
    rated: int
    unresolved: int
    """Rated clips with no final verdict. They are left out of `model`."""
    outside_queue: int
    """Rated clips of an earlier or another queue. They count for kappa, but have no weight in this one."""
    pairs: tuple[PairAgreement, ...]
    model: ModelAccuracy
    """Against the final verdicts."""
    model_by_rater: Mapping[str, ModelAccuracy]
    simulated: bool
    problems: tuple[str, ...] = ()
    """Lines of the raters' files that could not be read."""

    def __str__(self) -> str:
        lines = [f"Rated: {self.rated} of {self.queued} queued clips; {self.unresolved} without a final verdict."]
        if self.simulated:
            lines.append("Includes simulated scans.")
        if self.outside_queue:
            lines.append(f"{self.outside_queue} rated clips of another queue count for kappa alone.")
        for pair in self.pairs:
            kappa = pair.kappa or "undefined, since every verdict is the same"
            lines += ["", f"{' and '.join(pair.raters)}: the same verdict on {pair.same_verdict} of {pair.clips} clips"]
            lines.append(f"  kappa {kappa}")
        if not self.pairs:
            lines += ["", "Kappa needs two raters who rated the same clips."]
        references = [("the final verdicts", self.model), *self.model_by_rater.items()]
        for name, accuracy in references:
            lines += ["", f"The model's flags against {name}, weighted"]
            lines.append(f"  sensitivity {accuracy.sensitivity or 'unknown: ' + accuracy.missing}")
            lines.append(f"  specificity {accuracy.specificity or 'unknown: ' + accuracy.missing}")
        estimates = [self.model.sensitivity, self.model.specificity, *(pair.kappa for pair in self.pairs)]
        if any(estimate and estimate.resampled == "clips" for estimate in estimates):
            lines += ["", f"An interval on under {FEWEST_SUBJECTS} subjects holds for those subjects alone."]
        return "\n".join([*lines, *(f"Left out {problem}" for problem in self.problems)])


def analysis_weights(queue: Queue, rated: set[ClipKey]) -> dict[ClipKey, float]:
    """The scan time, in windows, that each rated clip stands for.

    The queue's order is random, so the clips rated so far are a random sample of their kind, and share its total.
    """
    weights: dict[ClipKey, float] = {}
    for flagged, total in ((True, queue.flagged_total), (False, queue.unflagged_total)):
        clips = [clip for clip in queue.clips if clip.segment.flagged == flagged and clip.key in rated]
        weights |= {clip.key: clip.segment.length * total / len(clips) for clip in clips}
    return weights


def final_verdicts(ratings: Mapping[ClipKey, ClipRatings]) -> dict[ClipKey, Verdict | None]:
    """Of the clips that have any verdict at all."""
    return {key: clip.final for key, clip in ratings.items() if clip.verdicts or clip.adjudicated}


def measure_agreement(queue: Queue, ratings: Mapping[ClipKey, ClipRatings]) -> Agreement:
    by_rater: dict[str, dict[ClipKey, Verdict]] = {}
    for key in sorted(ratings):
        for rater, verdict in ratings[key].verdicts.items():
            by_rater.setdefault(rater, {})[key] = verdict
    pairs = []
    for one, other in itertools.combinations(sorted(by_rater), 2):
        if both := [key for key in by_rater[one] if key in by_rater[other]]:
            first, second = [by_rater[one][key] for key in both], [by_rater[other][key] for key in both]
            kappa = cohen_kappa(first, second, [_subject(queue, key) for key in both])
            same = sum(mine == theirs for mine, theirs in zip(first, second, strict=True))
            pairs.append(PairAgreement((one, other), len(both), same, kappa))
    finals = final_verdicts(ratings)
    rated = [clip.key for clip in queue.clips if clip.key in finals]
    return Agreement(
        queued=len(queue.clips),
        rated=len(rated),
        unresolved=sum(finals[key] is None for key in rated),
        outside_queue=len(finals) - len(rated),
        pairs=tuple(pairs),
        model=_accuracy(queue, finals),
        model_by_rater={rater: _accuracy(queue, by_rater[rater]) for rater in sorted(by_rater)},
        simulated=any(recording.simulated for recording in queue.recordings.values()),
    )


def _subject(queue: Queue, key: ClipKey) -> object:
    recording = queue.recordings.get(key.recording)
    return recording.subject if recording else key.recording


def _accuracy(queue: Queue, verdicts: Mapping[ClipKey, Verdict | None]) -> ModelAccuracy:
    weights = analysis_weights(queue, set(verdicts))
    decided = [clip for clip in queue.clips if verdicts.get(clip.key) in (Verdict.ACCEPT, Verdict.REJECT)]
    unit = {}
    for flagged, total in ((True, queue.flagged_total), (False, queue.unflagged_total)):
        own = [weights[clip.key] for clip in decided if clip.segment.flagged == flagged]
        if total and not own:
            return ModelAccuracy(None, None, f"no {'flagged' if flagged else 'unflagged'} clip is accepted or rejected")
        unit[flagged] = sum(own) / len(own) if own else 0.0
    unit = {flagged: unit[flagged] or unit[not flagged] for flagged in unit}

    def share(verdict: Verdict, flagged: bool) -> Estimate | None:
        clips = [clip for clip in decided if verdicts[clip.key] == verdict]
        return weighted_share(
            [clip.segment.flagged == flagged for clip in clips],
            [weights[clip.key] for clip in clips],
            [_subject(queue, clip.key) for clip in clips],
            (unit[not flagged], unit[flagged]),
        )

    sensitivity, specificity = share(Verdict.REJECT, True), share(Verdict.ACCEPT, False)
    absent = [word for word, estimate in (("rejected", sensitivity), ("accepted", specificity)) if estimate is None]
    return ModelAccuracy(sensitivity, specificity, f"no clip is {' or '.join(absent)}" if absent else "")
