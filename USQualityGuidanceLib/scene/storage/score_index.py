"""Which clip speaks for a frame."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from USQualityGuidanceLib.core.results import ClipScore


class ScoreIndex:
    """Clips overlap. A frame belongs to the first that ends on or after it, as it would in a live session."""

    def __init__(self, clips: Sequence[ClipScore] = ()) -> None:
        placed = [clip for clip in clips if clip.first_frame is not None and clip.last_frame is not None]
        self._clips = sorted(placed, key=lambda clip: (clip.last_frame, not clip.before_freeze))
        self._firsts = [clip.first_frame or 0 for clip in self._clips]
        self._lasts = [clip.last_frame or 0 for clip in self._clips]

    def at(self, frame: int | None) -> ClipScore | None:
        if frame is None:
            return None
        place = bisect_left(self._lasts, frame)
        return self._clips[place] if place < len(self._clips) and self._firsts[place] <= frame else None

    def before(self, frozen: ClipScore) -> ClipScore | None:
        """The clip that led up to this frozen stretch."""
        place = bisect_left(self._lasts, frozen.first_frame or 0)
        return next((clip for clip in self._clips[place : place + 1] if clip.before_freeze), None)

    def spans(self) -> Iterator[tuple[int, int, ClipScore]]:
        """Each clip that speaks for some frames, with the first and the last of them."""
        free = 0
        for first, last, clip in zip(self._firsts, self._lasts, self._clips, strict=True):
            if last >= free:
                yield max(first, free), last, clip
                free = last + 1
