"""How well two raters agree, on verdicts and on each criterion. Chance is always reckoned within a plane."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from USQualityGuidanceLib.review.actions import Answer, Verdict
from USQualityGuidanceLib.review.checklist import measured_as
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue
from USQualityGuidanceLib.review.ratings import ClipRatings
from USQualityGuidanceLib.review.statistics import Estimate, cohen_kappa

type Labels = Mapping[ClipKey, str]


@dataclass(frozen=True)
class PairAgreement:
    raters: tuple[str, str]
    clips: int
    same_verdict: int
    kappa: Estimate | None


@dataclass(frozen=True)
class CriterionAgreement:
    criterion: str
    answers: int
    """Met or not met, by all raters together."""
    not_met: int
    pairs: tuple[PairAgreement, ...]
    model: tuple[PairAgreement, ...]
    """The model and each rater, for a criterion that the model measures too."""


def verdict_pairs(queue: Queue, ratings: Mapping[ClipKey, ClipRatings]) -> tuple[PairAgreement, ...]:
    by_rater: dict[str, dict[ClipKey, str]] = defaultdict(dict)
    for key in sorted(ratings):
        for rater, verdict in ratings[key].verdicts.items():
            by_rater[rater][key] = verdict
    return _all_pairs(queue, by_rater)


def criterion_pairs(queue: Queue, ratings: Mapping[ClipKey, ClipRatings]) -> tuple[CriterionAgreement, ...]:
    """`ratings` are of one plane."""
    answers: dict[str, dict[str, dict[ClipKey, str]]] = defaultdict(lambda: defaultdict(dict))
    for key in sorted(ratings):
        for rater, rating in ratings[key].ratings.items():
            if rating.verdict != Verdict.WRONG_PLANE:
                for criterion, answer in rating.criteria.items():
                    answers[criterion][rater][key] = answer
    return tuple(_of_criterion(queue, criterion, by_rater) for criterion, by_rater in answers.items())


def _of_criterion(queue: Queue, criterion: str, by_rater: Mapping[str, Labels]) -> CriterionAgreement:
    applicable = {
        rater: {key: answer for key, answer in own.items() if answer != Answer.NOT_APPLICABLE}
        for rater, own in sorted(by_rater.items())
    }
    given = [answer for own in applicable.values() for answer in own.values()]
    by_model = _model_answers(queue, criterion)
    with_model = (_pair(queue, ("the model", rater), by_model, own) for rater, own in applicable.items())
    return CriterionAgreement(
        criterion, len(given), given.count(Answer.NOT_MET), _all_pairs(queue, by_rater), tuple(filter(None, with_model))
    )


def _model_answers(queue: Queue, criterion: str) -> Labels:
    """Empty if no clip missed it, since the model may then not measure it at all."""
    name = measured_as(criterion)
    answers = {clip.key: Answer.NOT_MET if name in clip.segment.failed else Answer.MET for clip in queue.clips}
    return answers if Answer.NOT_MET in answers.values() else {}


def _all_pairs(queue: Queue, by_rater: Mapping[str, Labels]) -> tuple[PairAgreement, ...]:
    pairs = itertools.combinations(sorted(by_rater), 2)
    return tuple(filter(None, (_pair(queue, (one, other), by_rater[one], by_rater[other]) for one, other in pairs)))


def _pair(queue: Queue, raters: tuple[str, str], first: Labels, second: Labels) -> PairAgreement | None:
    """Agreeing that a clip is another plane is easy, and says nothing of judging this one, so it earns nothing."""
    both = [key for key in first if key in second and {first[key], second[key]} != {Verdict.WRONG_PLANE}]
    if not both:
        return None
    subjects, planes = [queue.subject_of(key) for key in both], [key.plane for key in both]
    kappa = cohen_kappa([first[key] for key in both], [second[key] for key in both], subjects, planes)
    return PairAgreement(raters, len(both), sum(first[key] == second[key] for key in both), kappa)
