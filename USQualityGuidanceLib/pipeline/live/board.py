"""The newest of each kind of a live run's results, and which of them may still be shown as fresh."""

from dataclasses import dataclass

from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.pipeline.live.checklist import merit
from USQualityGuidanceLib.pipeline.live.types import (
    BestClip,
    LinkState,
    LiveChecklist,
    LiveClip,
    LiveEvent,
    LiveImage,
    LivePose,
    LiveStatus,
    LiveTarget,
    Preflight,
)

POSE_FRESH_S = 0.5
CLIP_FRESH_S = 0.8
STATUS_FRESH_S = 0.5

_SCANNING = (LinkState.LIVE, LinkState.TOOL_LOST)
_UNCONNECTED = (LinkState.CONNECTING, LinkState.DISCONNECTED)


def age_words(age_s: float) -> str:
    return f"{max(age_s, 0.0):.1f} s ago" if age_s < 10 else f"{age_s:.0f} s ago"


@dataclass(eq=False)
class LiveBoard:
    """Freshness goes by the viewer's own clock, so results age even if the run has stopped reporting."""

    status: LiveStatus | None = None
    preflight: Preflight | None = None
    image: LiveImage | None = None
    pose: LivePose | None = None
    clip: LiveClip | None = None
    best: BestClip | None = None
    checklist: LiveChecklist | None = None
    target: str = ""

    def take(self, event: LiveEvent) -> None:
        if isinstance(event, LiveStatus):
            self.status = event
        elif isinstance(event, Preflight):
            self.preflight = event
        elif isinstance(event, LiveImage):
            self.image = event
        elif isinstance(event, LivePose):
            self.pose = event
        elif isinstance(event, LiveClip):
            self.clip = event
        elif isinstance(event, LiveChecklist):
            self.checklist = event
        elif isinstance(event, LiveTarget):
            self.target = event.name
        elif self.best is None or merit(event.clip) > merit(self.best.clip):
            self.best = event

    @property
    def simulated(self) -> bool:
        return self.status is not None and self.status.simulated

    def state(self, now_s: float) -> tuple[LinkState, str]:
        status = self.status
        if status is None:
            return LinkState.CONNECTING, ""
        if status.state not in _UNCONNECTED and now_s - status.now_s > STATUS_FRESH_S:
            return LinkState.SILENT, "the background process is not answering"
        return status.state, status.detail

    def fresh_pose(self, now_s: float) -> LivePose | None:
        """None on a frozen picture too, which no longer shows where the probe is."""
        live = self.pose
        if live is None or (live.directions and live.directions.target != self.target):
            return None
        return live if self._is_fresh(live.arrived_s, POSE_FRESH_S, now_s) else None

    def fresh_clip(self, now_s: float) -> LiveClip | None:
        return self.clip if self.clip and self._is_fresh(self.clip.arrived_s, CLIP_FRESH_S, now_s) else None

    def gaze(self, now_s: float) -> GazeMap | None:
        """The map of the picture on show: that of the newest clip, or of the one that ended in this freeze."""
        live = self.fresh_clip(now_s)
        if self.clip and self.clip.clip.before_freeze and self.state(now_s)[0] is LinkState.FROZEN:
            live = self.clip
        if live is None or self.image is None or live.shape != self.image.pixels.shape or not live.clip.gaze:
            return None
        return live.clip.gaze[-1]

    def _is_fresh(self, arrived_s: float, most_s: float, now_s: float) -> bool:
        return self.state(now_s)[0] in _SCANNING and now_s - arrived_s <= most_s
