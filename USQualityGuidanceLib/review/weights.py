"""Which rated clips are a random sample of their queue, and how much scan time each stands for."""

from collections.abc import Collection

from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue


def random_sample(queue: Queue, rated: Collection[ClipKey], carried: Collection[ClipKey]) -> set[ClipKey]:
    """Those of the `rated` clips that chance alone has chosen.

    A queue's order is random, so a rater who stops early leaves a random sample. The clips `carried` over from another
    queue are none: its model chose them. Each joins the sample when the raters reach its place in the order.
    """
    to_rate = [place for place, clip in enumerate(queue.clips) if clip.key not in carried]
    done = [place for place in to_rate if queue.clips[place].key in rated]
    if len(done) == len(to_rate):
        return {clip.key for clip in queue.clips}
    # By their number, not their places, so that a jump to the end of the queue does not reach all of it.
    reached = to_rate[len(done) - 1] if done else 0
    passed = {clip.key for clip in queue.clips[:reached] if clip.key in carried}
    return passed | {queue.clips[place].key for place in done}


def analysis_weights(queue: Queue, sample: Collection[ClipKey]) -> dict[ClipKey, float]:
    """The scan time, in windows, that each clip of a `random_sample` stands for."""
    weights: dict[ClipKey, float] = {}
    for flagged in (True, False):
        clips = [clip for clip in queue.clips if clip.segment.flagged == flagged and clip.key in sample]
        queued = queue.count(flagged)
        weights |= {clip.key: clip.segment.length * clip.sampling_weight * queued / len(clips) for clip in clips}
    return weights
