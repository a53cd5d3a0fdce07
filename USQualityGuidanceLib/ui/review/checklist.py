"""The checklist: answering it for a clip, and editing it for a review."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from USQualityGuidanceLib.review.actions import Answer
from USQualityGuidanceLib.review.checklist import ORIGIN, default_criteria
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import button, column, combo, label, row

ANSWER_TEXTS = {None: "-", Answer.MET: "Met", Answer.NOT_MET: "Not met", Answer.NOT_APPLICABLE: "N/A"}
KEYED_CRITERIA = 9


def next_answer(answer: Answer | None) -> Answer | None:
    """Each press moves a criterion on: unanswered, met, not met, not applicable."""
    order = list(ANSWER_TEXTS)
    return order[(order.index(answer) + 1) % len(order)]


class ChecklistAnswers:
    def __init__(self, on_press: Callable[[int], Any]) -> None:
        self._on_press = on_press
        self.criteria: Sequence[str] = ()
        self._rows: list[tuple[Any, Any, Any]] = []
        self._layout = qt.QVBoxLayout()
        self._layout.setSpacing(2)
        self.widget = qt.QGroupBox("Checklist")
        self.widget.setLayout(self._layout)

    def set_criteria(self, criteria: Sequence[str]) -> None:
        self.criteria = criteria
        while len(self._rows) < len(criteria):
            wording = label()
            answer = button("", partial(self._on_press, len(self._rows)), "Met, not met, not applicable")
            answer.setFixedWidth(76)
            self._rows.append((row(answer, wording), wording, answer))
            self._layout.addWidget(self._rows[-1][0])
        for number, (line, wording, _) in enumerate(self._rows):
            line.setVisible(number < len(criteria))
            if number < len(criteria):
                wording.setText(f"{number + 1}  {criteria[number]}")
        self.widget.setVisible(bool(criteria))

    def show(self, answers: Mapping[str, Answer]) -> None:
        for criterion, (_, _, answer) in zip(self.criteria, self._rows, strict=False):
            answer.setText(ANSWER_TEXTS[answers.get(criterion)])


class ChecklistEditor:
    """One plane's criteria at a time. Folded away until it is asked for."""

    def __init__(self, on_save: Callable[[], Any]) -> None:
        self.text = qt.QPlainTextEdit()
        self.text.setTabChangesFocus(True)
        self.text.setFixedHeight(160)
        connect(self.text.textChanged, self._note_text)
        self.planes = combo()
        connect(self.planes.currentIndexChanged, self._show_plane)
        self.defaults_button = button("Defaults", self._show_defaults, "Start again from this plane's criteria")
        self.save_button = button("Save", on_save, "For every rater of this review")
        hint = label(f"One criterion a line. {ORIGIN}", quiet=True)
        self.widget = column(row(self.planes, self.defaults_button, self.save_button), self.text, hint)
        self.widget.setVisible(False)
        self._saved: dict[str, list[str]] = {}
        self._typed: dict[str, list[str]] = {}

    @property
    def edited(self) -> dict[str, list[str]]:
        """The checklists that differ from the saved ones, by plane."""
        return {plane: criteria for plane, criteria in self._typed.items() if criteria != self._saved[plane]}

    def show(self, checklists: Mapping[str, Sequence[str]]) -> None:
        planes, shown = list(checklists), self._plane()
        self._saved, self._typed = {plane: list(criteria) for plane, criteria in checklists.items()}, {}
        self.planes.clear()
        for plane in planes:
            self.planes.addItem(plane or "the plane under study")
        self.planes.setCurrentIndex(planes.index(shown) if shown in planes else 0)

    def _plane(self) -> str | None:
        index = get(self.planes, "currentIndex")
        return list(self._saved)[index] if 0 <= index < len(self._saved) else None

    def _show_plane(self) -> None:
        if (plane := self._plane()) is not None:
            self.text.setPlainText("\n".join(self._typed.get(plane, self._saved[plane])))

    def _show_defaults(self) -> None:
        if (plane := self._plane()) is not None:
            self.text.setPlainText("\n".join(default_criteria(plane)))

    def _note_text(self) -> None:
        if (plane := self._plane()) is not None:
            self._typed[plane] = str(get(self.text, "plainText")).splitlines()
