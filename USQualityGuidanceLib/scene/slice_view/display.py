"""The slice view as the product uses it: one image, its gaze map, and a badge."""

from typing import Any

from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.scene.caption import Caption
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.palette import GREY, PURPLE, Colour, colour_of, full_verdict_of
from USQualityGuidanceLib.scene.slice_view.follower import SliceFollower
from USQualityGuidanceLib.scene.slice_view.gaze_overlay import GazeOverlay
from USQualityGuidanceLib.scene.stage import Stage


class SliceDisplay:
    """Whoever last called `show` owns the view. The others check `volume` before they draw."""

    def __init__(self, stage: Stage) -> None:
        self.follower = SliceFollower(stage)
        self.changed = Signal()
        """Another volume, or none, is now shown."""
        self._overlay = GazeOverlay(stage)
        self.badge = Caption(stage, (0, 1), 22)
        self.gaze_label = Caption(stage, (0.5, 0))
        self.simulated_label = Caption(stage, (1, 1), 16)

    @property
    def volume(self) -> Any:
        return self.follower.volume

    def show(self, volume: Any, *, simulated: bool = False) -> None:
        """Shows a volume node of one slice, with no results yet. None lets go of the view."""
        self.hide_results()
        self.follower.follow(volume)
        self.simulated_label.show("SIMULATED" if simulated and volume is not None else "", PURPLE)
        self.changed.emit()

    def show_gaze(self, gaze: GazeMap | None) -> None:
        """`gaze` must belong to the frame now shown. None is for a frame that has no map."""
        shape = self.follower.shape
        if gaze is not None and shape is not None:
            self._overlay.show(gaze.heat, shape, self.follower.pixel_frame)
            self.gaze_label.show(gaze.label)
        elif self.gaze_label.text:
            self._overlay.blank()
            self.gaze_label.show("")

    def hide_gaze(self) -> None:
        """Also gives the foreground layer and its compositing mode back to the user."""
        self._overlay.release()
        self.gaze_label.show("")

    def show_score(self, clip: ClipScore | None, note: str = "") -> None:
        if clip is None:
            self.show_status("")
            return
        headline = "No score" if clip.quality is None else f"Quality {clip.quality:.0f}"
        lines = headline, full_verdict_of(clip), note
        self.show_status("\n".join(filter(None, lines)), colour_of(clip))

    def show_status(self, text: str, colour: Colour = GREY) -> None:
        """Puts other words in the badge."""
        self.badge.show(text, colour)

    def hide_results(self) -> None:
        self.hide_gaze()
        self.show_status("")
