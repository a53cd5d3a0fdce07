"""The Review tab: choose or build a queue, rate it, and use the ratings."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.review.actions import Role
from USQualityGuidanceLib.review.folder import DEFAULT_NAME, ReviewFolder
from USQualityGuidanceLib.review.queue import DEFAULT_SAMPLE, QueueSettings, Selection
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get, qt
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import (
    Notice,
    PathField,
    button,
    check_box,
    column,
    combo,
    form,
    group,
    label,
    row,
)
from USQualityGuidanceLib.ui.review.checklist import ChecklistEditor
from USQualityGuidanceLib.ui.review.rating import RatingPage
from USQualityGuidanceLib.ui.review.results import ResultsSection
from USQualityGuidanceLib.ui.workspace import Workspace, source_of

_SETTING = "review"
_SELECTIONS = {
    Selection.FLAGGED: "Flagged clips, and a sample of the rest",
    Selection.DOUBTFUL: "Exams' doubtful planes, and a sample of the good",
    Selection.BEST: "Each exam's best capture of each plane",
}


class ReviewTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.folder: ReviewFolder | None = None
        self.bar, self.notice, self.summary = JobBar(workspace.worker), Notice(), label()
        self.page, self.results = RatingPage(workspace, self.stop), ResultsSection(workspace)
        self._setup = column(self._queue_group(), self._rating_group(), self.results.widget, None)
        self.widget = column(self._setup, self.page.widget)
        self.page.widget.setVisible(False)
        workspace.scores_changed.connect(self._enable)
        self.bar.changed.connect(self._enable)
        self._show_folder(None)

    def open(self, path: AnyPath) -> None:
        """Opens a review. An audit or a live session that has none yet gets one."""
        self.source.set(Path(path))
        folder = ReviewFolder.find(path)
        self._show_folder(folder)
        if folder is None:
            self._build()

    def start(self, role: Role = Role.RATER) -> None:
        if self.folder is None or self.page.sitting is not None:
            return
        try:
            if self.checklist.edited:
                self._write_checklist(self.folder)
            sitting = Sitting(self.folder, get(self.rater, "text"), role, blind=self.blind.isChecked())
            checklists = self.folder.checklists_of({key.plane for key in sitting.clips})
        except (UsqgError, OSError) as error:
            self.notice.warn(f"Cannot start: {error}")
            return
        self.notice.say("")
        self._setup.setVisible(False)
        self.page.widget.setVisible(True)
        self.workspace.set_blind(sitting.blind)
        self.page.begin(sitting, checklists)

    def stop(self) -> None:
        sitting = self.page.sitting
        if sitting is None:
            return
        saved = self.page.end()
        self.page.widget.setVisible(False)
        self._setup.setVisible(True)
        self.notice.say(f"{sitting.rater} has done {sitting.done} of {len(sitting.clips)} clips.")
        if not saved:
            self.notice.warn(self.page.notice.text)
        if not self.results.bar.running:
            self.results.show("")  # It is out of date now.
        self.workspace.set_blind(False)
        self.workspace.show_recording()
        self._ask_rater()

    def leave(self) -> None:
        self.stop()

    def reset(self) -> None:
        self.stop()
        self.bar.abandon()
        self.source.set(None)
        self._show_folder(None)

    def restore(self) -> None:
        if (path := self.workspace.settings.get(_SETTING)) and self.page.sitting is None:
            self.source.set(path)
            self._show_folder(ReviewFolder.find(path))
            if self.folder is None:
                self.bar.notice.warn("This scene's review has been moved. Choose its folder again.")

    def _queue_group(self) -> Any:
        self.source = PathField("An audit, a live session or a review", "folder", hint="Audit, live session or review")
        self.source.on_chosen(lambda: self.open(self.source.path) if self.source.path else None)
        self.sample, self.max_flagged, self.seed = _spin(DEFAULT_SAMPLE), _spin(0), _spin(0)
        self.max_flagged.setSpecialValueText("all")
        self.selection = combo(list(_SELECTIONS.values()))
        self.build_button = button("Queue the folder", self._build, "Ratings already given are kept")
        self.recording_button = button("Queue the open recording", self._queue_recording, "Score it first")
        self.find_button = button("Find moved recordings…", self._find)
        draws = row(self.max_flagged, qt.QLabel("Unflagged"), self.sample, qt.QLabel("Seed"), self.seed)
        return group(
            "Queue",
            form(("Folder", self.source.widget), ("Clips", self.selection), ("Flagged", draws)),
            row(self.build_button, self.recording_button),
            self.bar.widget,
            row(self.summary, self.find_button),
        )

    def _rating_group(self) -> Any:
        self.rater = qt.QLineEdit()
        self.rater.setPlaceholderText("Your name or initials")
        connect(self.rater.returnPressed, self.start)
        self.blind = check_box("Blind: hide scores, gaze and file names", True)
        self.start_button = button("Start rating", self.start, primary=True)
        self.adjudicate_button = button("Adjudicate", lambda: self.start(Role.ADJUDICATOR), "Settle the disputed clips")
        self.checklist = ChecklistEditor(self._save_checklist)
        self.edit_button = button("Checklist", lambda: self.checklist.widget.setVisible(self.edit_button.isChecked()))
        self.edit_button.setCheckable(True)
        self._rating = group(
            "Rate",
            form(("Rater", self.rater)),
            self.blind,
            row(self.start_button, self.adjudicate_button, self.edit_button),
            self.checklist.widget,
            self.notice.widget,
        )
        return self._rating

    def _enable(self) -> None:
        idle = not self.bar.running
        self.build_button.setEnabled(idle)
        self.recording_button.setEnabled(idle and bool(self.workspace.scores))
        self.find_button.setEnabled(idle)
        self.find_button.setVisible(self.folder is not None)
        self._rating.setEnabled(idle and self.folder is not None)

    def _show_folder(self, folder: ReviewFolder | None) -> None:
        self.folder = None
        self.summary.setText("")
        self.notice.say("")
        self.bar.notice.say("")
        if folder is not None:
            try:
                queue = folder.queue()
                checklists = folder.checklists_of(queue.planes)
            except (UsqgError, OSError) as error:
                self.bar.notice.warn(str(error))
            else:
                self.folder = folder
                self.workspace.settings.set(_SETTING, str(folder.path))
                self.summary.setText(f"{len(queue.clips)} clips in {Path(*folder.path.parts[-2:])}")
                self.checklist.show(checklists)
                # Building the queue again, with these untouched, draws as before.
                self.seed.setValue(queue.seed)
                self.selection.setCurrentIndex(list(_SELECTIONS).index(queue.selection))
                self.max_flagged.setValue(queue.count(True) if queue.count(True) < queue.flagged_total else 0)
                if queue.count(False) < queue.unflagged_total or queue.count(False) > get(self.sample, "value"):
                    self.sample.setValue(queue.count(False))
        self.results.set_folder(self.folder)
        self._enable()
        if self.folder is not None:
            self._ask_rater()

    def _ask_rater(self) -> None:
        self.rater.setFocus()
        self.rater.selectAll()  # The next person types over it.

    def _settings(self) -> QueueSettings:
        return QueueSettings(
            sample=get(self.sample, "value"),
            max_flagged=get(self.max_flagged, "value") or None,
            seed=get(self.seed, "value"),
            clips=list(_SELECTIONS)[get(self.selection, "currentIndex")],
        )

    def _build(self) -> None:
        path = self.source.path
        if path is None:
            self.bar.notice.warn("Choose the folder of an audit or a live session.")
            return
        results = path.parent if path.name == DEFAULT_NAME and ReviewFolder.find(path) else path
        arguments = {"results": os.path.abspath(results), "out": None, "settings": self._settings()}
        self.bar.start("review_queue", arguments, on_done=lambda built: self._show_folder(ReviewFolder(built)))

    def _queue_recording(self) -> None:
        recording, file, scores = self.workspace.recording, self.workspace.file, self.workspace.scores
        if recording is None or not scores:
            return
        if file is not None and os.access(Path(file.path).parent, os.W_OK):
            out = f"{file.path}.{DEFAULT_NAME}"
        elif not (out := choose_path(self.widget, "A folder for this recording's review", "folder")):
            return
        model = self.workspace.model
        arguments = {
            "source": source_of(recording),
            "scores": [replace(clip, gaze=()) for clip in scores],
            "model": model if Path(model).name == scores[0].model else scores[0].model,
            "out": out,
            "settings": self._settings(),
        }
        self.bar.start("review_queue_open_recording", arguments, lent=[recording], on_done=self.open)

    def _find(self) -> None:
        if self.folder and (where := choose_path(self.widget, "The folder that now holds the recordings", "folder")):
            arguments = {"review": str(self.folder.path), "folder": where}
            self.bar.start("review_find", arguments, on_done=self.bar.notice.say)

    def _write_checklist(self, folder: ReviewFolder) -> None:
        folder.set_checklists(self.checklist.edited)
        self.checklist.show(folder.checklists_of(folder.queue().planes))

    def _save_checklist(self) -> None:
        try:
            if self.folder is not None:
                self._write_checklist(self.folder)
                self.notice.say("The checklist is saved.")
        except (UsqgError, OSError) as error:
            self.notice.warn(f"Not saved: {error}")


def _spin(value: int) -> Any:
    result = qt.QSpinBox()
    result.setRange(0, 999_999)
    result.setValue(value)
    result.setMinimumWidth(48)
    return result
