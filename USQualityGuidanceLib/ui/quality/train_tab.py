"""Fits the default quality method on a folder of good clips, or on stretches marked in the timeline."""

from pathlib import Path
from typing import Any

from USQualityGuidanceLib.scene.nodes import in_scene
from USQualityGuidanceLib.scene.storage import marked_clips
from USQualityGuidanceLib.scene.storage.catalogue import recording_of
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import (
    PathField,
    append_row,
    button,
    column,
    combo,
    form,
    label,
    rate_field,
    row,
    table,
)
from USQualityGuidanceLib.ui.quality.timeline import Timeline
from USQualityGuidanceLib.ui.workspace import Workspace, source_of


class TrainTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._rows: list[tuple[Any, list[int]]] = []
        self.origin = combo(["A folder or a manifest", "Stretches marked in the timeline"])
        connect(self.origin.currentIndexChanged, self._show_origin)
        self.good = PathField("A folder of good clips or stills", "folder", hint="a sub-folder for each subject")
        self.fps = rate_field()
        self._from_folder = form(("Good clips", self.good.widget), ("Frame rate", self.fps))

        self.timeline = Timeline(workspace.show_frame, self._mark)
        self.subject = qt.QLineEdit()
        self.subject.setPlaceholderText("its DICOM patient, folder or file")
        connect(self.subject.textEdited, self._name_subject)
        self.all_button = button("Mark all of it", self._mark_all)
        self.marks = table("Recording", "Frames", "Subject", like=("scan 01.mha (simulated)", "1000 to 2000"))
        self.remove_button = button("Remove the mark", self._remove_mark)
        self._from_marks = column(
            label("Drag along the timeline to mark 2 s or more as good. Then open the next recording.", quiet=True),
            self.timeline,
            form(("Subject", row(self.subject, self.all_button))),
            self.marks,
            row(None, self.remove_button),
        )

        self.out = PathField("A folder for the new model", "save", hint="a new folder")
        self.plane = qt.QLineEdit()
        self.plane.setPlaceholderText("the plane that most clips look like")
        self.rate = qt.QDoubleSpinBox()
        self.rate.setRange(0.1, 50)
        self.rate.setDecimals(1)
        self.rate.setValue(5)
        self.rate.setSuffix(" % of good clips")
        self.rate.setToolTip("The share of new subjects' good clips that may be flagged. A lower one needs more clips.")
        self.train_button = button("Train", self._train, primary=True)
        self.bar = JobBar(workspace.worker)
        self.widget = column(
            label("A model learns from good clips alone: about 20 or more, from at least 2 subjects.", quiet=True),
            form(("Learn from", self.origin)),
            self._from_folder,
            self._from_marks,
            form(
                ("Plane", self.plane), ("Save as", self.out.widget), ("Flag", row(self.rate, None, self.train_button))
            ),
            self.bar.widget,
            None,
        )
        self.bar.changed.connect(lambda: self.train_button.setEnabled(not self.bar.running))
        workspace.scores_changed.connect(self._show_recording)
        workspace.frame_changed.connect(lambda: self.timeline.show_frame(workspace.frame))
        self._show_origin()

    def reset(self) -> None:
        self._rows = []
        self.marks.setRowCount(0)

    def restore(self) -> None:
        self._show_recording()

    @property
    def _uses_marks(self) -> bool:
        return bool(get(self.origin, "currentIndex"))

    def _show_origin(self) -> None:
        self._from_folder.setVisible(not self._uses_marks)
        self._from_marks.setVisible(self._uses_marks)

    def _show_recording(self) -> None:
        recording = self.workspace.recording
        self.timeline.show_scores(recording.info if recording else None, self.workspace.scores)
        self.subject.setText(marked_clips.subject_of(recording.sequence) if recording else "")
        for part in (self.subject, self.all_button):
            part.setEnabled(recording is not None)
        self._show_marks()

    def _show_marks(self) -> None:
        recording, sequences = self.workspace.recording, marked_clips.marked_sequences(self.workspace.stage.scene)
        self.timeline.show_marks(marked_clips.marks_of(recording.sequence) if recording else ())
        self._rows = [(sequence, mark) for sequence in sequences for mark in marked_clips.marks_of(sequence)]
        self.marks.setRowCount(0)
        for sequence, (first, last) in self._rows:
            append_row(self.marks, sequence.GetName(), f"{first} to {last}", marked_clips.subject_of(sequence))
        self.remove_button.setEnabled(bool(self._rows))

    def _mark(self, first: int, last: int) -> None:
        if self.workspace.recording is not None:
            marked_clips.add_mark(self.workspace.recording.sequence, first, last)
            self._show_marks()

    def _mark_all(self) -> None:
        if (recording := self.workspace.recording) is not None:
            self._mark(0, max(recording.info.frames - 1, recording.numbers[-1]))

    def _remove_mark(self) -> None:
        if 0 <= self.marks.currentRow() < len(self._rows):
            sequence, mark = self._rows[self.marks.currentRow()]
            if in_scene(sequence):
                marked_clips.remove_mark(sequence, mark)
            self._show_marks()

    def _name_subject(self) -> None:
        if self.workspace.recording is not None:
            marked_clips.set_subject(self.workspace.recording.sequence, get(self.subject, "text"))
            self._show_marks()

    def _train(self) -> None:
        stage, out = self.workspace.stage, self.out.path
        sequences = marked_clips.marked_sequences(stage.scene)
        if not (sequences if self._uses_marks else self.good.path):
            self.bar.notice.warn("Mark some good stretches first." if self._uses_marks else "Choose the good clips.")
        elif out is None:
            self.bar.notice.warn("Say where to save the model.")
        elif self._uses_marks:
            shown = self.workspace.recording  # it may still be filling, which only that object knows
            recordings = [shown if shown and shown.sequence is one else recording_of(stage, one) for one in sequences]
            marked = [
                (source_of(recording, position), marked_clips.subject_of(sequence), marked_clips.marks_of(sequence))
                for position, (recording, sequence) in enumerate(zip(recordings, sequences, strict=True))
            ]
            self._start("train marked", out, {"marked": marked}, recordings)
        else:
            self._start("train", out, {"good": str(self.good.path), "fps": get(self.fps, "value") or None}, [])

    def _start(self, job: str, out: Path, arguments: dict[str, Any], lent: list[Any]) -> None:
        def done(report: str) -> None:
            self.workspace.set_model(out.resolve())
            self.bar.notice.say(f"{report}\nIt is now the chosen model.")

        options = {"out": str(out.resolve()), "false_flag_rate": get(self.rate, "value") / 100}
        options["plane"] = get(self.plane, "text").strip() or None
        self.bar.start(job, arguments | options, lent=lent, on_done=done)
