"""The page of the Review tab on which clips are rated."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.review.actions import Role, Verdict
from USQualityGuidanceLib.review.ratings import ClipRatings
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import Notice, button, column, group, label, row
from USQualityGuidanceLib.ui.review.checklist import ANSWER_TEXTS, KEYED_CRITERIA, ChecklistAnswers, next_answer
from USQualityGuidanceLib.ui.review.type_ahead import TypeAhead
from USQualityGuidanceLib.ui.review.viewing import ClipViewing
from USQualityGuidanceLib.ui.workspace import Workspace

_VERDICT_KEYS = {Verdict.ACCEPT: "A", Verdict.REJECT: "R", Verdict.UNSURE: "U", Verdict.WRONG_PLANE: "W"}
_NO_NEWS = " "
"""Keeps the notice's line, so that the checklist does not move under the mouse."""
_VERDICT_STYLE = (
    "QPushButton { font-weight: bold; padding: 9px 4px; }"
    "QPushButton:checked { background: #0072b2; color: white; border: none; border-radius: 3px; }"
)


class RatingPage:
    def __init__(self, workspace: Workspace, on_stop: Callable[[], Any]) -> None:
        self.sitting: Sitting | None = None
        self._on_stop, self._stopping = on_stop, False
        self.viewing = ClipViewing(workspace)
        self.type_ahead = TypeAhead(lambda: not self.viewing.ready and not self.viewing.error)
        self.viewing.changed.connect(self._show_clip_state)
        self.viewing.marks.edited.connect(self._save_marks)
        self._keys: list[tuple[str, Callable[[], Any], bool]] = []
        self.heading, self.who, self.originals = label(), label(quiet=True), label()
        self.heading.setStyleSheet("font-weight: bold;")
        self.plane = label()
        self.plane.setStyleSheet("font-weight: bold; font-size: 15pt;")
        self._checklists: Mapping[str, Sequence[str]] = {}
        self.notice, self.clip_notice = Notice(), Notice()
        self._bar = qt.QProgressBar()
        self._bar.setFormat("%v of %m done")
        self.verdict_buttons = {
            verdict: self._keyed(verdict.words.capitalize(), key, partial(self._give, verdict))
            for verdict, key in _VERDICT_KEYS.items()
        }
        for own in self.verdict_buttons.values():
            own.setCheckable(True)
            own.setStyleSheet(_VERDICT_STYLE)
        self.checklist = ChecklistAnswers(self._answer)
        self._keys += [(str(n + 1), partial(self._answer, n), False) for n in range(KEYED_CRITERIA)]
        self.comment = qt.QLineEdit()
        self.comment.setPlaceholderText("Comment (C); Return saves it")
        connect(self.comment.editingFinished, self._save_comment)
        connect(self.comment.returnPressed, lambda: self.widget.setFocus())
        self._keys.append(("C", lambda: self.comment.setFocus(), False))
        self._originals_group = group("The raters said", self.originals)
        self.widget = column(
            row(self.heading, self._keyed("Stop", "Q", self._stop)),
            self.who,
            self._bar,
            self.plane,
            row(*(self.verdict_buttons[verdict] for verdict in (Verdict.ACCEPT, Verdict.REJECT))),
            row(*(self.verdict_buttons[verdict] for verdict in (Verdict.UNSURE, Verdict.WRONG_PLANE))),
            row(
                self._keyed("Back", "Left", partial(self._step, -1), "←"),
                self._keyed("Undo", "Z", self._undo),
                self._keyed("Next", "Right", partial(self._step, 1), "→"),
            ),
            self.notice.widget,
            self.clip_notice.widget,
            self._originals_group,
            self.checklist.widget,
            self.comment,
            self._frame_controls(),
            None,
        )
        self.heading.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Preferred)
        self.widget.setFocusPolicy(qt.Qt.StrongFocus)
        # A shortcut works anywhere in the window, yields to a text field, and sleeps while its page is hidden.
        self._shortcuts = [qt.QShortcut(qt.QKeySequence(key), self.widget) for key, _, _ in self._keys]
        for shortcut, (_, slot, repeats) in zip(self._shortcuts, self._keys, strict=True):
            shortcut.setAutoRepeat(repeats)
            connect(shortcut.activated, slot)

    def begin(self, sitting: Sitting, checklists: Mapping[str, Sequence[str]]) -> None:
        """`checklists` has one for the plane of each of the sitting's clips."""
        self.sitting, self._stopping = sitting, False
        self._checklists = checklists
        self._originals_group.setVisible(sitting.role == Role.ADJUDICATOR)
        doing = "Adjudicating" if sitting.role == Role.ADJUDICATOR else "Rating"
        self.who.setText(
            f"{doing} as {sitting.rater}, {'blind to the model' if sitting.blind else 'with scores shown'}"
        )
        self.notice.say(_NO_NEWS)
        self.viewing.begin(sitting)
        self._show()
        self.widget.setFocus()

    def end(self) -> bool:
        """False if the comment being typed, or a key that was waiting for its clip, could not be saved."""
        self._save_comment()
        saved = not get(self.comment, "modified") and not self.type_ahead
        if self.type_ahead:
            self.notice.warn("The last keys were not saved: their clip had not appeared.")
            self.type_ahead.clear()
        self.sitting = None
        self.comment.setText("")
        self.viewing.end()
        return saved

    def _frame_controls(self) -> Any:
        viewing = self.viewing
        return group(
            "Frame",
            viewing.frame_label,
            row(
                self._keyed("Earlier", ",", partial(viewing.step, -1), repeats=True),
                self._keyed("Pause or play", "Space", viewing.toggle_pause),
                self._keyed("Later", ".", partial(viewing.step, 1), repeats=True),
            ),
            row(
                self._keyed("Mark a point", "M", viewing.start_marking),
                self._keyed("Next mark", "N", viewing.go_to_next_mark),
                self._keyed("Clear", "X", partial(self._mark, ())),
            ),
        )

    def _keyed(self, text: str, key: str, slot: Callable[[], Any], shown: str = "", *, repeats: bool = False) -> Any:
        self._keys.append((key, slot, repeats))
        result = button(f"{text} ({shown or key})", slot)
        result.setMinimumWidth(1)
        return result

    def _stop(self) -> None:
        """After the keys that are waiting, unless it is asked for twice."""

        def stop() -> bool:
            self._on_stop()
            return True

        if self._stopping and self.type_ahead:
            stop()
        else:
            self._stopping = True
            self.type_ahead.press(stop)

    def _save_comment(self) -> bool:
        """False if it could not be saved. Behind keys that are waiting, it waits too."""
        if not get(self.comment, "modified"):
            return True
        text = str(get(self.comment, "text")).strip()

        def save() -> bool:
            saved = self._attempt(lambda sitting: sitting.comment(text))
            self.comment.setModified(not saved)
            return saved

        self.comment.setModified(False)
        self.type_ahead.press(save)
        return not get(self.comment, "modified")

    def _attempt(self, change: Callable[[Sitting], Any]) -> bool:
        if self.sitting is None:
            return False
        try:
            change(self.sitting)
        except (OSError, UsqgError) as error:
            self.notice.warn(f"Not saved: {error}")
            return False
        return True

    def _act(self, change: Callable[[Sitting], Any], *, needs_clip: bool = False) -> None:
        """A comment that is still being typed is saved first, and holds up the rest if it cannot be."""

        def act() -> bool:
            if needs_clip and not self.viewing.ready:
                later = " Nor were the keys pressed after this one." if self.type_ahead else ""
                self.notice.warn(f"Not rated: the clip cannot be shown.{later}")
                done = False
            else:
                done = self._attempt(change)
            self._show()
            return done

        self.notice.say(_NO_NEWS)
        if self._save_comment():
            self.widget.setFocus()
            self.type_ahead.press(act, needs_clip=needs_clip)
            if self.type_ahead:
                self.notice.say(f"Waiting for the clip, with {len(self.type_ahead)} key(s) to save.")
        self._show_verdict()

    def _give(self, verdict: Verdict) -> None:
        def give(sitting: Sitting) -> None:
            number = sitting.position + 1
            sitting.give_verdict(verdict)
            finished = " Every clip is done." if sitting.done == len(sitting.clips) else ""
            self.notice.say(f"Saved clip {number}: {verdict.words}.{finished}")

        self._act(give, needs_clip=True)

    def _answer(self, number: int) -> None:
        def answer(sitting: Sitting) -> None:
            if number < len(self.checklist.criteria):
                criterion = self.checklist.criteria[number]
                sitting.answer(criterion, next_answer(sitting.rating.criteria.get(criterion)))

        self._act(answer, needs_clip=True)

    def _step(self, count: int) -> None:
        self._act(lambda sitting: sitting.step(count))

    def _undo(self) -> None:
        def undo(sitting: Sitting) -> None:
            action = sitting.undo()
            self.notice.say(f"Undid the last {action.kind} of this clip." if action else "Nothing to undo.")

        self._act(undo)

    def _mark(self, points: Any) -> None:
        if frame := self.viewing.player.frame:
            self._act(lambda sitting: sitting.mark(frame.index, points))

    def _save_marks(self) -> None:
        # The markups node is in the middle of its own event, so it is left as it is.
        if frame := self.viewing.player.frame:
            self._attempt(lambda sitting: sitting.mark(frame.index, self.viewing.marks.points))
            self.viewing.describe_frame()

    def _show(self) -> None:
        sitting = self.sitting
        if sitting is None:
            return
        self.heading.setText(f"Clip {sitting.position + 1} of {len(sitting.clips)}")
        self._bar.setRange(0, len(sitting.clips))
        self._bar.setValue(sitting.done)
        self._show_verdict()
        self.plane.setText(f"Judge as: {sitting.clip.plane or 'the plane under study'}")
        self.checklist.set_criteria(self._checklists[sitting.clip.plane])
        self.checklist.show(sitting.rating.criteria)
        if not get(self.comment, "modified"):
            self.comment.setText(sitting.rating.comment)
        self.originals.setText(_describe(sitting.originals.get(sitting.clip, ClipRatings())))
        self.viewing.follow()

    def _show_verdict(self) -> None:
        for verdict, own in self.verdict_buttons.items():
            own.setChecked(self.sitting is not None and verdict == self.sitting.rating.verdict)

    def _show_clip_state(self) -> None:
        (self.clip_notice.warn if self.viewing.error else self.clip_notice.say)(
            self.viewing.error or self.viewing.source
        )
        self.type_ahead.run()


def _describe(clip: ClipRatings) -> str:
    lines = []
    for suffix, by_rater in (("", clip.ratings), (" (adjudicating)", clip.adjudications)):
        for rater, rating in by_rater.items():
            lines.append(f"{rater}{suffix}: {rating.verdict.words if rating.verdict else 'no verdict'}")
            lines += [f"    {ANSWER_TEXTS[answer]}: {criterion}" for criterion, answer in rating.criteria.items()]
            lines += [f"    “{rating.comment}”"] if rating.comment else []
    return "\n".join(lines)
