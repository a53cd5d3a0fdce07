"""Outlines that the user drew in place of the region of interest that the model found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from USQualityGuidanceLib.core.results import ClipScore

NOTE = "scored with a corrected outline"


@dataclass(frozen=True)
class Correction:
    outline: tuple[tuple[float, float], ...]
    """(column, row): points around an ellipse, or a sector's four corners."""
    first: int = 0
    last: int | None = None
    """The frames of the one clip that it is for, or None for all of the recording."""
    before_freeze: bool = False

    @property
    def whole(self) -> bool:
        return self.last is None

    def covers(self, clip: ClipScore) -> bool:
        own = (self.first, self.last, self.before_freeze)
        return self.whole or (clip.first_frame, clip.last_frame, clip.before_freeze) == own

    def noted(self, clip: ClipScore) -> ClipScore:
        """Exports say which scores the user had a hand in."""
        return replace(clip, detail="; ".join(filter(None, (clip.detail, NOTE))))


@dataclass(frozen=True, eq=False)
class Corrected:
    correction: Correction
    clips: tuple[ClipScore, ...]

    def applied_to(self, clips: Sequence[ClipScore]) -> list[ClipScore]:
        if self.correction.whole:
            return list(self.clips)

        def in_place_of(old: ClipScore) -> ClipScore:
            frames = {name: getattr(old, name) for name in ("first_frame", "last_frame", "start_s", "end_s")}
            return replace(self.clips[0], **frames)

        return [in_place_of(clip) if self.clips and self.correction.covers(clip) else clip for clip in clips]


def with_correction(corrections: Sequence[Correction], new: Correction) -> list[Correction]:
    """Adds `new` last, and leaves out those that it overrules."""
    kept = (old for old in corrections if not new.whole and replace(old, outline=new.outline) != new)
    return [*kept, new]


def correction_of(clip: ClipScore | None, corrections: Sequence[Correction]) -> Correction | None:
    return next((found for found in reversed(corrections) if clip is not None and found.covers(clip)), None)
