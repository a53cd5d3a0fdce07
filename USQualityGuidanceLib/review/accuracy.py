"""How well a model's flags and planes match the raters' verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue, QueuedClip
from USQualityGuidanceLib.review.reference import Reference
from USQualityGuidanceLib.review.statistics import Estimate, weighted_share

type Verdicts = Mapping[ClipKey, Verdict | None]


@dataclass(frozen=True)
class ModelAccuracy:
    """A flag is a positive, and a rejected clip is a true case. Clips of the wrong plane are neither kind."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    missing: str = ""
    """Why one of those is None."""
    right_plane: Estimate | None = None
    """The share that is of the plane that it was judged as. None until a clip is called the wrong plane."""
    wrong_plane_flagged: Estimate | None = None


def measure_accuracy(queue: Queue, reference: Reference, plane: str | None = None) -> ModelAccuracy:
    """Within one plane, or over the whole queue."""
    queued = [clip for clip in queue.clips if plane in (None, clip.key.plane)]
    sample = [clip for clip in queued if clip.key in reference.weights]
    unit_weight = {}
    for flagged, total in ((True, queue.flagged_total), (False, queue.unflagged_total)):
        own = [reference.weights[clip.key] for clip in sample if clip.segment.flagged == flagged]
        none_were_drawn = total and not queue.count(flagged)
        if not own and (none_were_drawn or any(clip.segment.flagged == flagged for clip in queued)):
            return ModelAccuracy(None, None, f"no {'flagged' if flagged else 'unflagged'} clip is rated in this queue")
        unit_weight[flagged] = fmean(own) if own else 0.0
    unit_weight = {flagged: unit_weight[flagged] or unit_weight[not flagged] for flagged in unit_weight}

    def share(
        clips: Sequence[QueuedClip], is_hit: Callable[[QueuedClip], bool], unit_weights: tuple[float, float]
    ) -> Estimate | None:
        weights, subjects = [reference.weights[clip.key] for clip in clips], [queue.subject_of(c.key) for c in clips]
        return weighted_share([is_hit(clip) for clip in clips], weights, subjects, unit_weights)

    def share_flagged(verdicts: Verdicts, verdict: Verdict, flagged: bool) -> Estimate | None:
        clips = [clip for clip in sample if verdicts[clip.key] == verdict]
        return share(
            clips, lambda clip: clip.segment.flagged == flagged, (unit_weight[not flagged], unit_weight[flagged])
        )

    def bounded(verdict: Verdict, flagged: bool) -> Estimate | None:
        """Disputed clips are the hard ones, so leaving them out would flatter the model."""
        settled = share_flagged(verdicts, verdict, flagged)
        if settled is None or all(verdicts[clip.key] for clip in sample):
            return settled
        worst, best = (
            share_flagged(_settle(sample, verdicts, model_is_right=right), verdict, flagged) or settled
            for right in (False, True)
        )
        return replace(settled, low=worst.low, high=best.high, least=worst.value, most=best.value)

    verdicts = reference.verdicts
    sensitivity, specificity = bounded(Verdict.REJECT, True), bounded(Verdict.ACCEPT, False)
    absent = [word for word, estimate in (("rejected", sensitivity), ("accepted", specificity)) if estimate is None]
    accuracy = ModelAccuracy(sensitivity, specificity, f"no clip is {' or '.join(absent)}" if absent else "")
    if not (strays_flagged := share_flagged(verdicts, Verdict.WRONG_PLANE, True)):
        return accuracy
    decided = [clip for clip in sample if clip.key not in reference.plane_disputed]
    typical = fmean(reference.weights[clip.key] for clip in decided)
    right_plane = share(decided, lambda clip: verdicts[clip.key] != Verdict.WRONG_PLANE, (typical, typical))
    return replace(accuracy, right_plane=right_plane, wrong_plane_flagged=strays_flagged)


def _settle(sample: Sequence[QueuedClip], verdicts: Verdicts, *, model_is_right: bool) -> Verdicts:
    """As if every disputed clip were settled for the model, or every one against it."""
    return {
        clip.key: verdicts[clip.key] or (Verdict.REJECT if clip.segment.flagged == model_is_right else Verdict.ACCEPT)
        for clip in sample
    }
