"""One row for each clip."""

from collections.abc import Callable, Sequence

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.io.pages.html import clock
from USQualityGuidanceLib.scene.palette import colour_of, verdict_of
from USQualityGuidanceLib.ui.common.qt import connect, qt
from USQualityGuidanceLib.ui.common.widgets import append_row, table


class ScoreTable:
    def __init__(self, on_chosen: Callable[[ClipScore], None]) -> None:
        self._on_chosen = on_chosen
        self._clips: list[ClipScore] = []
        self._rows: dict[ClipScore, int] = {}
        self._selecting = False
        widest = ("10.0 s to 11.9 s", "Transventricular", "Quality", "MM Not flagged")
        self.widget = table("Clip", "Plane", "Quality", "Result", "Note", like=widest)
        connect(self.widget.itemSelectionChanged, self._chosen)

    def show(self, clips: Sequence[ClipScore]) -> None:
        """Rows that are there already are kept, so that a long table can grow while it is being scored."""
        pairs = enumerate(zip(self._clips, clips, strict=False))
        kept = next((row for row, (old, new) in pairs if old is not new), min(len(self._clips), len(clips)))
        self._selecting = True
        self.widget.setRowCount(kept)
        for row, clip in enumerate(clips[kept:], kept):
            quality = "" if clip.quality is None else f"{clip.quality:.0f}"
            append_row(self.widget, _span(clip), clip.plane.capitalize(), quality, verdict_of(clip), note_of(clip))
            self.widget.item(row, 3).setData(qt.Qt.DecorationRole, qt.QColor(*colour_of(clip)))
        self._selecting = False
        self._clips, self._rows = list(clips), {clip: row for row, clip in enumerate(clips)}

    def select(self, clip: ClipScore | None) -> None:
        self._selecting = True
        if clip is None or clip not in self._rows:
            self.widget.clearSelection()
        else:
            self.widget.selectRow(self._rows[clip])
        self._selecting = False

    def _chosen(self) -> None:
        if not self._selecting and 0 <= self.widget.currentRow() < len(self._clips):
            self._on_chosen(self._clips[self.widget.currentRow()])


def note_of(clip: ClipScore) -> str:
    # `detail` starts with the first criterion missed, and may go on to how the clip was scored.
    detail = clip.detail.replace(clip.failed[0], ", ".join(clip.failed), 1) if clip.failed else clip.detail
    return "; ".join(filter(None, ("just before a freeze" if clip.before_freeze else "", detail)))


def _span(clip: ClipScore) -> str:
    if clip.start_s is not None and clip.end_s is not None:
        return f"{clock(clip.start_s)} to {clock(clip.end_s)}"
    return "still" if clip.first_frame == clip.last_frame is not None else "all"
