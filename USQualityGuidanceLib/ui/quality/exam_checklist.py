"""An audit's checklist in the panel: a row for each exam, and a cell for each plane."""

import html
from collections.abc import Callable, Sequence
from typing import Any

from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.exams import Exam, ExamPlane, Status
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import append_row, column, label, table

MOST_EXAMS = 2000

_HEADINGS = {"transventricular": "TV", "transthalamic": "TT", "transcerebellar": "TC"}
_COLOURS = {
    Status.GOOD: ("#dceefa", "#0b4a75"),
    Status.DOUBTFUL: ("#ffe9b3", "#5c4000"),
    Status.MISSING: ("#9c2a00", "#ffffff"),
}
"""Background and text, both given so that they hold under a dark theme."""
_SIGNS = {Status.GOOD: "\N{CHECK MARK}", Status.DOUBTFUL: "?", Status.MISSING: "\N{MULTIPLICATION SIGN}"}
_HINT = ", ".join(f"{sign} {status}" for status, sign in _SIGNS.items()) + ". Click a cell to see its best capture."


class ExamChecklist:
    def __init__(self, on_chosen: Callable[[ExamPlane], Any]) -> None:
        self._on_chosen = on_chosen
        self._exams: list[Exam] = []
        self.chosen_file: AuditedFile | None = None
        self.table = table("Exam")
        self.table.setSelectionBehavior(qt.QAbstractItemView.SelectItems)
        self.table.setAlternatingRowColors(False)
        self.table.setShowGrid(True)
        self.table.horizontalHeader().setStretchLastSection(False)
        connect(self.table.cellClicked, self._open_cell)
        self._keys = [qt.QShortcut(qt.QKeySequence(key), self.table) for key in ("Return", "Enter")]
        for key in self._keys:
            key.setContext(qt.Qt.WidgetShortcut)
            connect(key.activated, self._open_cell)
        self.about = label(_HINT)
        self.widget = column(self.table, self.about)

    def show(self, exams: Sequence[Exam], planes: Sequence[str]) -> None:
        """The exams with the most gaps come first."""
        self._exams = sorted(exams, key=Exam.urgency)[:MOST_EXAMS]
        self.chosen_file = None
        self.table.setRowCount(0)
        self.table.setColumnCount(1 + len(planes))
        self.table.setHorizontalHeaderLabels(["Exam", *(_HEADINGS.get(plane, plane.title()) for plane in planes)])
        metrics = qt.QFontMetrics(get(self.table, "font"))
        self.table.setColumnWidth(0, metrics.boundingRect("patient 0123").width() + 12)
        for place, plane in enumerate(planes, 1):
            self.table.horizontalHeaderItem(place).setToolTip(plane)
            texts = (_HEADINGS.get(plane, plane.title()), "? 100")
            self.table.setColumnWidth(place, max(metrics.boundingRect(text).width() for text in texts) + 12)
        for number, exam in enumerate(self._exams):
            append_row(self.table, exam.name)
            for place, cell in enumerate(exam.planes.values(), 1):
                self.table.setItem(number, place, _item(exam, cell))
        cut = f" The first {MOST_EXAMS:,} are listed; the report has all." if len(exams) > MOST_EXAMS else ""
        self.about.setText(_HINT + cut)

    def _open_cell(self) -> None:
        number, place = self.table.currentRow(), self.table.currentColumn()
        if 0 <= number < len(self._exams) and place > 0:
            exam = self._exams[number]
            cell = list(exam.planes.values())[place - 1]
            self.about.setText(_describe(exam, cell))
            self.chosen_file = cell.file
            self._on_chosen(cell)


def _item(exam: Exam, cell: ExamPlane) -> Any:
    quality = f" {cell.capture.quality:.0f}" if cell.capture and not cell.named_as else ""
    item = qt.QTableWidgetItem(_SIGNS[cell.status] + quality)
    background, text = (qt.QBrush(qt.QColor(colour)) for colour in _COLOURS[cell.status])
    item.setBackground(background)
    item.setForeground(text)
    item.setToolTip(f"<qt>{html.escape(_describe(exam, cell))}</qt>")
    return item


def _describe(exam: Exam, cell: ExamPlane) -> str:
    why = cell.reason
    if cell.status == Status.MISSING and exam.unjudged:
        why = f"{exam.unjudged} file(s) could not be judged"
    return f"{exam.name}, {cell.plane}: {cell.status}" + (f" ({why})." if why else ".")
