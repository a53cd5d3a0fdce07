"""Quality along a recording, to click or drag through."""

from collections.abc import Callable, Sequence
from typing import Any

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.io.pages.html import clock
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.scene import palette
from USQualityGuidanceLib.scene.storage.score_index import ScoreIndex
from USQualityGuidanceLib.ui.common.qt import get, pointer_x, qt

_LEFT, _RIGHT, _TOP, _AXIS, _STRIP = 28, 6, 8, 20, 7
_PAPER, _RULE = (247, 248, 250), (214, 218, 224)
_LEGEND = (("not flagged", palette.BLUE), ("flagged", palette.ORANGE), ("no score", palette.GREY))


def _colour(colour: palette.Colour, alpha: int = 255) -> Any:
    return qt.QColor(*colour, alpha)


class Timeline(qt.QWidget):
    """`on_seek` gets each frame under the pressed mouse; `on_sweep` gets the first and last of a finished drag."""

    def __init__(self, on_seek: Callable[[int], None], on_sweep: Callable[[int, int], None] | None = None) -> None:
        qt.QWidget.__init__(self)
        self._on_seek, self._on_sweep = on_seek, on_sweep
        self._info: RecordingInfo | None = None
        self._spans: list[tuple[int, int, ClipScore]] = []
        self._bars: tuple[int, list[tuple[int, int, ClipScore]]] = (0, [])
        self._marks: Sequence[Sequence[int]] = ()
        self._frame: int | None = None
        self._drag: tuple[int, int] | None = None
        self.setFixedHeight(112)
        self.setCursor(qt.QCursor(qt.Qt.PointingHandCursor))

    def show_scores(self, info: RecordingInfo | None, clips: Sequence[ClipScore]) -> None:
        self._info, self._spans, self._bars = info, list(ScoreIndex(clips).spans()), (0, [])
        self.update()

    def show_frame(self, frame: int | None) -> None:
        self._frame = frame
        self.update()

    def show_marks(self, marks: Sequence[Sequence[int]]) -> None:
        self._marks = marks
        self.update()

    def x_of(self, frame: float) -> int:
        """Where the frame begins."""
        return _LEFT + round(frame / self._count() * self._span_px())

    def mousePressEvent(self, event: Any) -> None:
        if self._info is not None and event.button() == qt.Qt.LeftButton:
            frame = self._frame_at(event)
            self._drag = (frame, frame)
            self._on_seek(frame)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._drag is not None and (frame := self._frame_at(event)) != self._drag[1]:
            self._drag = (self._drag[0], frame)
            self._on_seek(frame)
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        drag, self._drag = self._drag, None
        if drag is not None and self._on_sweep is not None and abs(self.x_of(drag[0]) - self.x_of(drag[1])) > 3:
            self._on_sweep(min(drag), max(drag))
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = qt.QPainter()
        painter.begin(self)
        try:
            floor = get(self, "height") - _AXIS - _STRIP
            painter.fillRect(_LEFT, _TOP, self._span_px(), floor + _STRIP - _TOP, _colour(_PAPER))
            self._paint_axes(painter, floor)
            self._paint_bars(painter, floor)
            sweeping = [sorted(self._drag)] if self._drag is not None and self._on_sweep is not None else []
            for first, last in (*self._marks, *sweeping):
                left, width = self.x_of(first), max(2, self.x_of(last + 1) - self.x_of(first))
                painter.fillRect(left, _TOP, width, floor - _TOP, _colour(palette.PURPLE, 110))
                painter.fillRect(left, _TOP - 4, width, 4, _colour(palette.PURPLE))
            if self._frame is not None:
                x = self.x_of(self._frame + 0.5)
                painter.fillRect(x - 2, _TOP, 4, floor + _STRIP - _TOP, _colour(palette.WHITE, 200))
                painter.fillRect(x - 1, _TOP - 4, 2, floor + _STRIP - _TOP + 6, _colour(palette.BLACK))
        finally:
            painter.end()

    def _paint_axes(self, painter: Any, floor: int) -> None:
        font = qt.QFont(get(self, "font"))
        font.setPixelSize(11)
        painter.setFont(font)
        painter.setPen(qt.QColor(122, 127, 135))

        def write(x: int, y: int, width: int, side: Any, text: str) -> None:
            painter.drawText(qt.QRect(x, y, width, 14), side | qt.Qt.AlignVCenter, text)

        for quality in (0, 50, 100):
            y = floor - (floor - _TOP) * quality // 100
            painter.fillRect(_LEFT, y, self._span_px(), 1, _colour(_RULE))
            write(0, y - 7, _LEFT - 4, qt.Qt.AlignRight, str(quality))
        y = floor + _STRIP + 4
        if self._info is not None and self._info.duration_s:
            write(_LEFT, y, 60, qt.Qt.AlignLeft, clock(0))
            write(_LEFT + self._span_px() - 60, y, 60, qt.Qt.AlignRight, clock(self._info.duration_s))
        x = _LEFT + self._span_px() // 2 - 115
        for text, colour in _LEGEND if self._spans else ():
            painter.fillRect(x, y + 3, 8, 8, _colour(colour))
            write(x + 12, y, 80, qt.Qt.AlignLeft, text)
            x += 22 + 6 * len(text)

    def _paint_bars(self, painter: Any, floor: int) -> None:
        for left, width, clip in self._visible_bars():
            colour = palette.colour_of(clip)
            painter.fillRect(left, floor + 2, width, _STRIP - 2, _colour(colour))
            # A flagged clip's bar is short by nature, so its whole column is tinted.
            if clip.flagged or clip.quality is None:
                painter.fillRect(left, _TOP, width, floor - _TOP, _colour(colour, 60))
            if clip.quality is not None:
                height = max(2, round((floor - _TOP) * clip.quality / 100))
                painter.fillRect(left, floor - height, width - (width > 4), height, _colour(colour))

    def _visible_bars(self) -> list[tuple[int, int, ClipScore]]:
        """At most one for each pixel. Where clips share one the worst is drawn, so that no flag is hidden."""
        if self._bars[0] != self._span_px():
            bars: dict[int, tuple[int, int, ClipScore]] = {}
            worst_last = sorted(self._spans, key=lambda span: (bool(span[2].flagged), -(span[2].quality or 0)))
            for first, last, clip in worst_last:
                left = self.x_of(first)
                bars[left] = (left, max(1, self.x_of(last + 1) - left, bars.get(left, (0, 0))[1]), clip)
            self._bars = (self._span_px(), list(bars.values()))
        return self._bars[1]

    def _count(self) -> int:
        return max(self._info.frames if self._info else 1, self._spans[-1][1] + 1 if self._spans else 1)

    def _span_px(self) -> int:
        return max(1, int(get(self, "width")) - _LEFT - _RIGHT)

    def _frame_at(self, event: Any) -> int:
        frame = int((pointer_x(event) - _LEFT) / self._span_px() * self._count())
        return min(max(frame, 0), self._count() - 1)
