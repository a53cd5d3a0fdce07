"""Scores a folder of recordings, and leads to its report, to each exam's best captures and to each file."""

from collections.abc import Callable
from pathlib import Path

from USQualityGuidanceLib.core.errors import Cancelled, UsqgError
from USQualityGuidanceLib.io.audit_record import REPORT, Audit, AuditedFile, is_audit, read_audit
from USQualityGuidanceLib.io.exams import ExamPlane, list_exams, summary_of
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import (
    PathField,
    append_row,
    button,
    check_box,
    column,
    form,
    label,
    rate_field,
    row,
    table,
)
from USQualityGuidanceLib.ui.quality.exam_checklist import ExamChecklist
from USQualityGuidanceLib.ui.quality.model_picker import ModelPicker
from USQualityGuidanceLib.ui.workspace import Workspace

_MOST_ROWS = 2000


class AuditTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.audit: Audit | None = None
        self._files: list[AuditedFile] = []
        self.folder = PathField("A folder of recordings", "folder", hint="a folder, with all below it")
        self.out = PathField("A folder for the results", "folder", hint="a new folder, or an earlier audit")
        self.out.on_chosen(self._read_results)
        self.manifest = PathField("A manifest", pattern="Tables (*.csv *.tsv *.txt)", hint="optional")
        self.model = ModelPicker(workspace)
        self.fps = rate_field()
        self.frames_box = check_box("Frames in the report")
        self.frames_box.setToolTip("Frames can carry burned-in names.")
        self.start_button = button("Audit", self._start, "Files that are scored already are skipped", primary=True)
        self.bar = JobBar(workspace.worker)
        self.summary = label()
        self.checklist = ExamChecklist(self._show_capture)
        self.table = table("File", "Flagged", "Quality", "Note", like=("subject 01/scan 1.mha", "99 of 999", "Quality"))
        self.lists = qt.QTabWidget()
        self.lists.addTab(self.checklist.widget, "Exams")
        self.lists.addTab(self.table, "Files")
        connect(self.lists.currentChanged, self._enable)
        connect(self.table.cellDoubleClicked, self._open_row)
        connect(self.table.itemSelectionChanged, self._enable)
        self.report_button = button("Report", self._open_report)
        self.review_button = button("Review", self._review, "Rates the flagged clips in the Review tab")
        self.open_button = button("Open the file", self._open_row, "Shows the chosen file in the Quality tab")
        self.widget = column(
            form(
                ("Recordings", self.folder.widget),
                ("Results", self.out.widget),
                ("Manifest", self.manifest.widget),
                ("Model", self.model.widget),
                ("Frame rate", self.fps),
            ),
            row(self.frames_box, None, self.start_button),
            self.bar.widget,
            self.summary,
            self.lists,
            row(self.report_button, self.open_button, self.review_button),
        )
        self.widget.layout().setStretchFactor(self.lists, 1)
        self._fields = {"folder": self.folder, "out": self.out, "manifest": self.manifest}
        self.bar.changed.connect(self._enable)
        self._show(None)

    def restore(self) -> None:
        if saved := self.workspace.settings.get("audit"):
            for name, field in self._fields.items():
                field.set(saved.get(name))
            self._read_results()

    def _start(self) -> None:
        folder, out, manifest = (field.path for field in self._fields.values())
        if out is None or (folder is None and manifest is None):
            self.bar.notice.warn("Choose the recordings, and a folder for the results.")
            return
        self.workspace.settings.set("audit", {name: str(field.path or "") for name, field in self._fields.items()})
        arguments = {
            "paths": [folder] if folder else [],
            "out": out,
            "manifest": manifest,
            "model": self.workspace.model,
            "fps": get(self.fps, "value") or None,
            "frames": self.frames_box.isChecked(),
        }
        self.start_button.setText("Audit")
        self.bar.start("audit", arguments, on_done=self._show, on_failed=self._stopped)

    def _stopped(self, error: UsqgError) -> None:
        if isinstance(error, Cancelled):
            self.start_button.setText("Resume")
            self.bar.notice.say("Stopped. The files that were finished will not be scored again.")

    def _read_results(self) -> None:
        out = self.out.path
        try:
            self._show(read_audit(out) if out is not None and is_audit(out) else None)
        except (UsqgError, OSError) as error:
            self._show(None)
            self.bar.notice.warn(str(error))

    def _show(self, audit: Audit | None) -> None:
        self.audit = audit
        self._files = sorted(audit.files if audit else (), key=_urgency)[:_MOST_ROWS]
        cut = f" The first {_MOST_ROWS:,} are listed; the report has all." if len(self._files) == _MOST_ROWS else ""
        exams = list_exams(audit.files, audit.planes) if audit else []
        self.checklist.show(exams, audit.planes if audit else ())
        self.lists.setCurrentIndex(1 if audit and not exams else 0)
        summaries = [audit.summary(), summary_of(exams)] if audit else []
        self.summary.setText(f"Model {audit.model}; {'; '.join(filter(None, summaries))}.{cut}" if audit else "")
        self.summary.setVisible(audit is not None)
        self.table.setRowCount(0)
        for file in self._files:
            flagged = f"{file.flagged} of {file.scored}" if file.scored else ""
            quality = "" if file.median_quality is None else f"{file.median_quality:.0f}"
            append_row(self.table, _short_name(file), flagged, quality, _note(file))
        self._enable()

    def _chosen(self) -> AuditedFile | None:
        if get(self.lists, "currentIndex") == 0:
            return self.checklist.chosen_file
        index = self.table.currentRow()
        return self._files[index] if 0 <= index < len(self._files) else None

    def _enable(self) -> None:
        self.start_button.setEnabled(not self.bar.running)
        self.report_button.setEnabled(self.audit is not None)
        self.review_button.setEnabled(self.audit is not None and not self.bar.running)
        self.open_button.setEnabled(self._chosen() is not None)

    def _open_report(self) -> None:
        if self.audit is not None:
            self.workspace.host.open_file(self.audit.folder / REPORT)

    def _review(self) -> None:
        if self.audit is not None:
            self.workspace.show_tab("Review").open(self.audit.folder)

    def _open_row(self) -> None:
        if file := self._chosen():
            self._open(file, then=lambda: self.workspace.show_tab("Quality"))

    def _show_capture(self, cell: ExamPlane) -> None:
        """In the slice view. The checklist stays in sight, ready for the next click."""
        self._enable()
        if cell.file and cell.capture:
            self._open(cell.file, cell.capture.frame)
        else:  # The last capture must not pass for the missing one.
            self.workspace.loader.stop()
            self.workspace.display.show(None)

    def _open(self, file: AuditedFile, frame: int = 0, then: Callable[[], object] = lambda: None) -> None:
        workspace, audit = self.workspace, self.audit
        if audit is None:
            return

        def opened() -> None:
            # An audit keeps no gaze maps, so the file is scored again.
            workspace.set_model(audit.model_location)
            then()
            if not workspace.scores or workspace.scores[0].model != audit.model:
                workspace.tabs["Quality"].score()

        workspace.open(file.path, fps=file.fps, crop=file.crop, flip=file.flip, frame=frame, then=opened)


def _urgency(file: AuditedFile) -> tuple[bool, float, float]:
    """Files that could not be read come first, then the most flagged."""
    return file.error is None, -file.flagged / max(file.scored, 1), file.median_quality or 0.0


def _short_name(file: AuditedFile) -> str:
    return "/".join(Path(file.path).parts[-2:])


def _note(file: AuditedFile) -> str:
    unscored = f"{file.clips - file.scored} with no score" if file.clips > file.scored and not file.error else ""
    copy = f"a copy of {Path(file.duplicate_of).name}" if file.duplicate_of else ""
    planes = ", ".join(dict.fromkeys(capture.plane for capture in file.captures))
    simulated = "simulated" if file.simulated else ""
    return "; ".join(filter(None, (file.error, planes, simulated, copy, unscored, *file.problems)))
