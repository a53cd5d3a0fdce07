"""The checklist: answering it for a clip, and editing it for a review."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from USQualityGuidanceLib.review.actions import Answer
from USQualityGuidanceLib.review.checklist import ORIGIN, PLANE_CRITERIA, default_criteria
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
    """Folded away until it is asked for."""

    def __init__(self, on_save: Callable[[], Any]) -> None:
        self.text = qt.QPlainTextEdit()
        self.text.setTabChangesFocus(True)
        self.text.setFixedHeight(140)
        self.planes = combo(["Start from a plane…", *PLANE_CRITERIA])
        connect(self.planes.activated, self._start_from_plane)
        self.save_button = button("Save the checklist", on_save, "For every rater of this review")
        hint = label(f"One criterion a line. {ORIGIN}", quiet=True)
        self.widget = column(self.text, row(self.planes, self.save_button), hint)
        self.widget.setVisible(False)
        self._saved: Sequence[str] = ()

    @property
    def criteria(self) -> list[str]:
        return str(get(self.text, "plainText")).splitlines()

    @property
    def edited(self) -> bool:
        return self.criteria != list(self._saved)

    def show(self, criteria: Sequence[str]) -> None:
        self._saved = criteria
        self.text.setPlainText("\n".join(criteria))

    def _start_from_plane(self) -> None:
        if get(self.planes, "currentIndex"):
            self.text.setPlainText("\n".join(default_criteria(get(self.planes, "currentText"))))
            self.planes.setCurrentIndex(0)
