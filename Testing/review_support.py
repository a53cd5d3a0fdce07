"""Small reviews, made from invented scores."""

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.queue import QueuedRecording, build_queue


def windows(flags, source="scan", fps=10):
    """A 2 s window every 0.5 s for each character of `flags`: "x" is flagged, "." is not, and "-" is frozen."""
    scores = []
    for number, flag in enumerate(flags):
        first = number * fps // 2
        last = first + 2 * fps - 1
        place = (str(source), first, last, first / fps, last / fps)
        if flag == "-":
            scores.append(ClipScore(*place, State.FROZEN, "transventricular"))
        else:
            anomaly, quality = (1.0 + number, 1.0) if flag == "x" else (0.25, 60.0)
            scores.append(ClipScore(*place, State.OK, "transventricular", anomaly, quality, flag == "x"))
    return scores


def queue_of(flags_by_recording, model="transventricular", **options):
    """Recording n has the content hash n, and is subject n."""
    digests = [f"{number:064x}" for number in range(len(flags_by_recording))]
    scores = dict(zip(digests, map(windows, flags_by_recording), strict=True))
    recordings = {digest: QueuedRecording(number) for number, digest in enumerate(digests)}
    return build_queue(scores, recordings, model, **options)


def review_of(path, flags_by_recording="xxx...", **options):
    folder = ReviewFolder(path)
    folder.set_queue(queue_of(flags_by_recording, **options))
    return folder
