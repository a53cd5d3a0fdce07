"""The checklist in the tab, with its keys and its sound."""

from collections.abc import Callable
from functools import partial

from USQualityGuidanceLib.io.live_summary import HeldClip
from USQualityGuidanceLib.io.pages.html import clock
from USQualityGuidanceLib.pipeline.live.types import LiveChecklist, Step
from USQualityGuidanceLib.scene.live_words import row_words
from USQualityGuidanceLib.scene.palette import ink_on
from USQualityGuidanceLib.ui.common.qt import connect, qt
from USQualityGuidanceLib.ui.common.widgets import append_row, button, check_box, column, row, table

KEYS = {"PgDown": Step.SKIP, "Space": Step.SKIP, "PgUp": Step.REPEAT, "Backspace": Step.REPEAT}
"""A foot pedal or a presenter's remote is a keyboard, and can send any of these."""
_ROW_PX, _MOST_ROWS = 32, 8


class ChecklistPanel:
    def __init__(self, step: Callable[[Step], None], open_clip: Callable[[HeldClip], None]) -> None:
        self._open_clip = open_clip
        self._shown: LiveChecklist | None = None
        self.table = table("Plane", "", "Best clip")
        self.table.horizontalHeader().setVisible(False)
        self.table.verticalHeader().setDefaultSectionSize(_ROW_PX)
        self.table.setStyleSheet("QTableWidget { font-size: 18px; font-weight: bold; }")
        self.table.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
        self.table.setColumnWidth(2, 40)
        self.table.setColumnWidth(0, 220)
        self.table.setColumnWidth(1, 100)
        self.table.setToolTip("After the scan, double-click a plane to open its best clip")
        connect(self.table.cellDoubleClicked, self._open)
        self.skip_button = button("Skip", partial(step, Step.SKIP), "Page Down or Space: on to the next plane")
        self.repeat_button = button("Repeat", partial(step, Step.REPEAT), "Page Up or Backspace: the last plane again")
        self.sound_box = check_box("Sound on arrival")
        self._controls = row(self.skip_button, self.repeat_button, self.sound_box, None)
        # They work anywhere in the window, and sleep while the buttons are hidden.
        self._shortcuts = [qt.QShortcut(qt.QKeySequence(key), self._controls) for key in KEYS]
        for shortcut, action in zip(self._shortcuts, KEYS.values(), strict=True):
            shortcut.setAutoRepeat(False)  # A foot rests on its pedal.
            connect(shortcut.activated, partial(step, action))
        self.widget = column(self.table, self._controls)

    def sound(self) -> None:
        if self.sound_box.isChecked():
            qt.QApplication.beep()

    def show(self, checklist: LiveChecklist | None, *, running: bool) -> None:
        self.widget.setVisible(checklist is not None)
        self._controls.setVisible(running)
        if checklist is None or checklist is self._shown:
            return
        self._shown = checklist
        self.table.setRowCount(0)
        for number, line in enumerate(checklist.rows):
            words, colour = row_words(line, checklist)
            best = line.record.best
            append_row(self.table, line.plane.capitalize(), words, f"{best.quality:.0f}" if best else "")
            if best:
                self.table.item(number, 2).setToolTip(f"The best clip's quality, at {clock(best.end_s)}")
            self.table.item(number, 1).setBackground(qt.QBrush(qt.QColor(*colour)))
            self.table.item(number, 1).setForeground(qt.QBrush(qt.QColor(*ink_on(colour))))
        self.table.setFixedHeight(_ROW_PX * min(len(checklist.rows), _MOST_ROWS) + 4)

    def _open(self) -> None:
        number = self.table.currentRow()
        if self._shown is not None and number >= 0 and (best := self._shown.rows[number].record.best):
            self._open_clip(best)
