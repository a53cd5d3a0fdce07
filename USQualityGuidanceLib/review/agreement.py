"""How well the raters agree with each other, and the model with them: for each plane, and over all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from USQualityGuidanceLib.review.accuracy import ModelAccuracy, measure_accuracy
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.pairs import CriterionAgreement, PairAgreement, criterion_pairs, verdict_pairs
from USQualityGuidanceLib.review.queue import Queue, Selection
from USQualityGuidanceLib.review.ratings import ClipRatings
from USQualityGuidanceLib.review.reference import final_reference, rater_reference
from USQualityGuidanceLib.review.statistics import FEWEST_SUBJECTS


@dataclass(frozen=True)
class PlaneAgreement:
    rated: int
    pairs: tuple[PairAgreement, ...]
    model: ModelAccuracy
    criteria: tuple[CriterionAgreement, ...]


@dataclass(frozen=True)
class Agreement:
    queued: int
    rated: int
    unresolved: int
    """Rated clips with no final verdict. They bound the model's figures."""
    outside_queue: int
    """Rated clips of an earlier or another queue. They count for kappa, but have no weight in this one."""
    not_reached: int
    """Clips of this queue that were rated in another, and whose place in this one no rater has reached."""
    planes: Mapping[str, PlaneAgreement]
    """Those with a rating. The name is empty for the plane of a user's model that does not state one."""
    pairs: tuple[PairAgreement, ...]
    model: ModelAccuracy
    """Against the final verdicts."""
    model_by_rater: Mapping[str, ModelAccuracy]
    notes: tuple[str, ...]
    problems: tuple[str, ...] = ()
    """Lines of the raters' files that could not be read."""

    def __str__(self) -> str:
        lines = [f"Rated: {self.rated} of {self.queued} queued clips; {self.unresolved} without a final verdict."]
        if self.outside_queue:
            lines.append(f"{self.outside_queue} rated clips of another queue count for kappa alone.")
        if self.not_reached:
            lines.append(
                f"{self.not_reached} clips were rated in an earlier queue. Each counts for the model's figures once "
                "the raters reach its place in this one."
            )
        for name, plane in self.planes.items():
            lines += ["", f"{name.capitalize() or 'The plane'}: {plane.rated} clips rated"]
            lines += _indented([*map(_pair_line, plane.pairs), *_model_lines(plane.model, "the final verdicts")])
            lines += _indented([line for criterion in plane.criteria for line in _criterion_lines(criterion)])
        overall = []
        if len(self.planes) > 1:
            overall += [*map(_pair_line, self.pairs), *_model_lines(self.model, "the final verdicts")]
        if len(self.model_by_rater) > 1:
            overall += [line for rater, own in self.model_by_rater.items() for line in _model_lines(own, rater)]
        if overall:
            lines += ["", "All planes" if len(self.planes) > 1 else "By rater", *_indented(overall)]
        lines += ["", *self.notes, *(f"Left out {problem}" for problem in self.problems)]
        return "\n".join(lines).rstrip()


def measure_agreement(queue: Queue, ratings: Mapping[ClipKey, ClipRatings]) -> Agreement:
    final = final_reference(queue, ratings)
    planes = {}
    for name in sorted({key.plane for key in ratings}):
        own = {key: clip for key, clip in ratings.items() if key.plane == name}
        planes[name] = PlaneAgreement(
            rated=sum(key in final.verdicts for key in own),
            pairs=verdict_pairs(queue, own),
            model=measure_accuracy(queue, final, name),
            criteria=criterion_pairs(queue, own),
        )
    rated = [clip.key for clip in queue.clips if clip.key in final.verdicts]
    raters = sorted({rater for clip in ratings.values() for rater in clip.verdicts})
    pairs = verdict_pairs(queue, ratings)
    return Agreement(
        queued=len(queue.clips),
        rated=len(rated),
        unresolved=sum(final.verdicts[key] is None for key in rated),
        outside_queue=len(final.verdicts) - len(rated),
        not_reached=len(rated) - len(final.weights),
        planes=planes,
        pairs=pairs,
        model=measure_accuracy(queue, final),
        model_by_rater={rater: measure_accuracy(queue, rater_reference(queue, ratings, rater)) for rater in raters},
        notes=tuple(_notes(queue, planes, pairs)),
    )


def _notes(queue: Queue, planes: Mapping[str, PlaneAgreement], pairs: tuple[PairAgreement, ...]) -> Iterator[str]:
    if not pairs:
        yield "Kappa needs two raters who rated the same clips."
    if queue.selection != Selection.FLAGGED:
        yield "The model's figures hold for each exam's best captures, which is what this queue draws from."
    if planes and not queue.names_planes and not any(plane.model.right_plane for plane in planes.values()):
        yield (
            "This model does not name planes, and no clip was called the wrong plane, so all are taken to be of its "
            "plane. If other planes were rejected, score with --model auto and queue again: the ratings are kept."
        )
    estimates = [
        estimate
        for plane in planes.values()
        for estimate in (plane.model.sensitivity, plane.model.specificity, *(pair.kappa for pair in plane.pairs))
    ]
    if any(estimate and estimate.resampled == "clips" for estimate in estimates):
        yield f"An interval on under {FEWEST_SUBJECTS} subjects holds for those subjects alone."
    if any(recording.simulated for recording in queue.recordings.values()):
        yield "Includes simulated scans."


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _pair_line(pair: PairAgreement, word: str = "verdict") -> str:
    kappa = pair.kappa or f"undefined, since every {word} is the same"
    return f"{' and '.join(pair.raters)}: the same {word} on {pair.same_verdict} of {pair.clips} clips; kappa {kappa}"


def _model_lines(accuracy: ModelAccuracy, against: str) -> list[str]:
    lines = [
        f"sensitivity {accuracy.sensitivity or 'unknown: ' + accuracy.missing}",
        f"specificity {accuracy.specificity or 'unknown: ' + accuracy.missing}",
    ]
    if accuracy.right_plane:
        lines += [f"right plane {accuracy.right_plane}", f"wrong planes flagged {accuracy.wrong_plane_flagged}"]
    return [f"The model against {against}, weighted", *_indented(lines)]


def _criterion_lines(criterion: CriterionAgreement) -> list[str]:
    pairs = [_pair_line(pair, "answer") for pair in (*criterion.pairs, *criterion.model)]
    return [f"{criterion.criterion}: not met in {criterion.not_met} of {criterion.answers} answers", *_indented(pairs)]
