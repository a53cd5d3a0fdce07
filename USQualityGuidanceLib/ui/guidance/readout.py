"""One frame's guidance in words, with its best matches."""

from typing import TYPE_CHECKING, Any

from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.ui.common.qt import pixmap, qt
from USQualityGuidanceLib.ui.common.widgets import column, label, row

if TYPE_CHECKING:
    from USQualityGuidanceLib.guidance.directions import Directions

_MATCHES = 4
_THUMBNAIL = (88, 66)
_WHY_NO_POSE = {
    State.UNKNOWN: "No pose: this image is unlike those of the landmark set.",
    State.BLANK: "No pose: the image is blank.",
    State.DOPPLER: "No pose: the image shows Doppler.",
    State.TRACE: "No pose: the screen shows a trace.",
    State.NO_SCAN: "No pose: the screen shows no scan.",
    State.NO_CONTACT: "No pose: the probe is not in contact.",
}


class GuidanceReadout:
    def __init__(self) -> None:
        self.words = label()
        self.words.setStyleSheet("font-size: 16px; font-weight: bold;")
        # Room for two lines, so that what is below does not jump as the words change.
        self.words.setMinimumHeight(46)
        self.details, self.tracker, self.matches = label(), label(), label(quiet=True)
        self.thumbnails = [qt.QLabel() for _ in range(_MATCHES)]
        for thumbnail in self.thumbnails:
            thumbnail.setFixedSize(*_THUMBNAIL)
            thumbnail.setAlignment(qt.Qt.AlignCenter)
        self._strip = row(*self.thumbnails, None)
        self._shown: list[Any] = [None] * _MATCHES
        self.widget = column(self.words, self.details, self.tracker, self.matches, self._strip)
        self.show(None)

    def show(
        self,
        estimate: PoseEstimate | None,
        overview: SetOverview | None = None,
        directions: "Directions | None" = None,
        *,
        tracked: bool = False,
    ) -> None:
        """`tracked` says that the source has a tracker, whether or not it is registered yet."""
        self.widget.setVisible(estimate is not None)
        if estimate is None:
            self.words.setText("")
            return
        located = estimate.image_to_model is not None
        facts = [f"Confidence {estimate.confidence:.0%}"] if located else []
        if estimate.state is State.COARSE:
            facts = [f"Coarse pose: that of the model's {estimate.plane} plane"]
        if directions is not None:
            self.words.setText(directions.words)
            if directions.distance_mm is not None:
                facts.append(f"{directions.distance_mm:.0f} mm and {directions.angle_deg:.0f}° from the plane")
        elif located:
            self.words.setText("Choose a target plane for directions.")
        else:
            self.words.setText(_WHY_NO_POSE.get(estimate.state, f"No pose: {estimate.state}."))
        if estimate.layout is not None and (steps := estimate.layout.describe()):
            facts.append(f"Picture {steps}")
        self.details.setText("  ·  ".join(facts))
        self.tracker.setText(_tracker_words(estimate, tracked))
        self._show_matches(estimate.landmarks[:_MATCHES] if located else (), overview)

    def _show_matches(self, ids: tuple[int, ...], overview: SetOverview | None) -> None:
        pictured = overview is not None and bool(overview.jpegs)
        note = "" if pictured or overview is None else " (this set holds no images)"
        self.matches.setText(f"Nearest landmarks: {', '.join(map(str, ids))}{note}" if ids else "")
        self._strip.setVisible(pictured)
        for place, thumbnail in enumerate(self.thumbnails):
            key = (overview.digest, ids[place]) if overview and pictured and place < len(ids) else None
            if key == self._shown[place]:
                continue
            self._shown[place] = key
            pixels = overview.thumbnail(key[1]) if overview and key else None
            if pixels is None:
                thumbnail.clear()
            else:
                fitted = pixmap(pixels).scaled(*_THUMBNAIL, qt.Qt.KeepAspectRatio, qt.Qt.SmoothTransformation)
                thumbnail.setPixmap(fitted)


def _tracker_words(estimate: PoseEstimate, tracked: bool) -> str:
    if estimate.tracker_problem is not None:
        return f"{estimate.tracker_problem.words}."
    if estimate.disagreement_mm is not None:
        return f"Image and tracker disagree by {estimate.disagreement_mm:.1f} mm and {estimate.disagreement_deg:.1f}°."
    if estimate.tracked_image_to_model is not None:
        return "Only the tracker places this frame."
    return "The tracked probe is not drawn: it is lost, or not yet registered to the model." if tracked else ""
