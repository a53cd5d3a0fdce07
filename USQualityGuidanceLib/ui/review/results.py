"""The part of the Review tab that merges, measures, exports and retrains."""

from typing import Any

from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import choose_path, qt
from USQualityGuidanceLib.ui.common.widgets import button, check_box, group, label, row
from USQualityGuidanceLib.ui.workspace import Workspace


class ResultsSection:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder: ReviewFolder | None = None
        self._new_model = ""
        self.bar = JobBar(workspace.worker)
        self.bar.changed.connect(lambda: self._buttons.setEnabled(not self.bar.running))
        self.report = label()
        self.report.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.merge_button = button("Merge…", self._merge, "Add the ratings of a copy of this review")
        self.agreement_button = button("Agreement", lambda: self._run("review_agreement"))
        self.export_button = button("Export…", self._export, "Tables with no names, paths, UIDs or dates")
        self.retrain_button = button("Retrain", self._retrain, "Learn from the accepted clips, and compare the models")
        self.free_text = check_box("Export comments too (they may hold names)")
        self.use_button = button("Score with the new model from now on", self._use_new_model)
        self._buttons = row(self.merge_button, self.agreement_button, self.export_button, self.retrain_button)
        self.widget = group("Results", self._buttons, self.free_text, self.bar.widget, self.report, self.use_button)
        self.set_folder(None)

    def set_folder(self, folder: ReviewFolder | None) -> None:
        self._folder = folder
        self.bar.abandon()
        self.free_text.setChecked(False)
        self.widget.setEnabled(folder is not None)
        self.show("")

    def show(self, text: str, new_model: str = "") -> None:
        self._new_model = new_model
        self.report.setText(text)
        self.report.setVisible(bool(text))
        self.use_button.setVisible(bool(new_model))

    def _run(self, job: str, on_done: Any = None, **arguments: Any) -> None:
        if self._folder is not None:
            self.show("")
            self.bar.start(job, {"review": str(self._folder.path), **arguments}, on_done=on_done or self.show)

    def _merge(self) -> None:
        if other := choose_path(self.widget, "The other review, or a folder of raters' files", "folder"):
            self._run("review_merge", other=other)

    def _export(self) -> None:
        if out := choose_path(self.widget, "A folder for the export", "folder"):
            self._run("review_export", out=out, free_text=self.free_text.isChecked())

    def _retrain(self) -> None:
        self._run("review_retrain", lambda result: self.show(*result), chosen_model=self._workspace.model)

    def _use_new_model(self) -> None:
        self._workspace.set_model(self._new_model)
        self.use_button.setVisible(False)
