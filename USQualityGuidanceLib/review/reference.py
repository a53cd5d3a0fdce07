"""The verdicts that a model is measured against: the final ones, or one rater's."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue
from USQualityGuidanceLib.review.ratings import ClipRatings, Rating
from USQualityGuidanceLib.review.weights import analysis_weights, random_sample


@dataclass(frozen=True)
class Reference:
    verdicts: Mapping[ClipKey, Verdict | None]
    """Of every clip with a verdict, in this queue or not. None where it is disputed or unsure."""
    weights: Mapping[ClipKey, float]
    """Of those that are a random sample of the queue."""
    plane_disputed: Set[ClipKey] = frozenset()
    """Those with no verdict yet that some rater called the wrong plane."""


def final_reference(queue: Queue, ratings: Mapping[ClipKey, ClipRatings]) -> Reference:
    rated = {key: clip for key, clip in ratings.items() if clip.verdicts or clip.adjudicated}
    carried = {key for key, clip in rated.items() if any(_is_carried(own, queue) for own in clip.ratings.values())}
    disputed = {key for key, clip in rated.items() if not clip.final and Verdict.WRONG_PLANE in clip.verdicts.values()}
    reference = _reference(queue, {key: clip.final for key, clip in rated.items()}, carried)
    return replace(reference, plane_disputed=disputed)


def rater_reference(queue: Queue, ratings: Mapping[ClipKey, ClipRatings], rater: str) -> Reference:
    rated = {key: clip.ratings[rater] for key, clip in ratings.items() if rater in clip.verdicts}
    verdicts = {key: None if own.verdict == Verdict.UNSURE else own.verdict for key, own in rated.items()}
    return _reference(queue, verdicts, {key for key, own in rated.items() if _is_carried(own, queue)})


def _is_carried(rating: Rating, queue: Queue) -> bool:
    return rating.queue not in ("", queue.id)


def _reference(queue: Queue, verdicts: Mapping[ClipKey, Verdict | None], carried: set[ClipKey]) -> Reference:
    return Reference(verdicts, analysis_weights(queue, random_sample(queue, verdicts, carried)))
