"""A recording's best clip of each plane."""

from collections.abc import Iterable
from dataclasses import dataclass

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State


@dataclass(frozen=True)
class Capture:
    plane: str
    frame: int
    """The clip's last."""
    time_s: float | None
    quality: float
    anomaly: float
    flagged: bool
    failed: tuple[str, ...] = ()
    between: str = ""
    """Another plane that it may as well be."""

    @property
    def merit(self) -> tuple[bool, float, float]:
        """Higher is better. Quality is a percentile, which many clips can share."""
        return not self.flagged, self.quality, -self.anomaly


def best_captures(clips: Iterable[ClipScore], unnamed: str = "") -> tuple[Capture, ...]:
    """The best of each plane, and of each pair of planes that a clip lies between.

    `unnamed` is the plane of the clips whose model states none.
    """
    best: dict[tuple[str, str], Capture] = {}
    for clip in clips:
        if clip.state == State.OK and clip.last_frame is not None:
            capture = Capture(
                plane=clip.plane or unnamed,
                frame=clip.last_frame,
                time_s=None if clip.end_s is None else round(clip.end_s, 3),
                quality=round(float(clip.quality or 0.0), 3),
                anomaly=float(clip.anomaly or 0.0),
                flagged=bool(clip.flagged),
                failed=tuple(clip.failed),
                between=clip.between,
            )
            kind = (capture.plane, capture.between)
            if kind not in best or capture.merit > best[kind].merit:
                best[kind] = capture
    return tuple(best.values())
