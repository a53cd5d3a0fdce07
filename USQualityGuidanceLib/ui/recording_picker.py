"""The head of the panel: opens a file or a sequence of the scene, and says what is open."""

from typing import Any

import slicer

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.layout import NOTHING_STATED
from USQualityGuidanceLib.io.overruled import overruled
from USQualityGuidanceLib.io.problems import TRACKING, ProblemKind, kind_of_problem
from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.scene.storage import catalogue
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.sequence_recording import SequenceRecording, image_sequences
from USQualityGuidanceLib.scene.storage.stored_picture import load_layout
from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get, qt, timer
from USQualityGuidanceLib.ui.common.widgets import (
    Notice,
    PathField,
    button,
    column,
    combo,
    form,
    label,
    rate_field,
    row,
)
from USQualityGuidanceLib.ui.picture_fields import PictureFields
from USQualityGuidanceLib.ui.workspace import Workspace

_MOST_PROBLEMS = 3


class RecordingPicker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._sequences: list[Any] = []
        self.choices = combo()
        self.choices.setToolTip("The image sequences in the scene")
        connect(self.choices.activated, self._choose)
        self.summary = label(quiet=True)
        self.problems = Notice()

        self.fps = rate_field()
        self.config = PathField("PLUS configuration", pattern="PLUS configuration (*.xml)", hint="none")
        self.apply_button = button("Apply", self._apply, "Opens the recording again with these settings")
        self.picture = PictureFields(workspace)
        self._options = form(
            ("Frame rate", self.fps),
            ("PLUS config", self.config.widget),
            *self.picture.rows,
            ("", row(None, self.apply_button)),
        )
        self._options.setVisible(False)
        self._more = qt.QPushButton("Options")
        self._more.setCheckable(True)
        self._more.setToolTip("A frame rate, the calibration of a tracked probe, and the picture's crop and flip")
        connect(self._more.toggled, lambda: self._options.setVisible(self._more.isChecked()))

        head = row(button("Open…", self._browse, "Opens a recording"), self.choices, self._more)
        self.widget = column(head, self._options, self.summary, self.problems.widget, workspace.loader.bar.widget)

        # A new sequence is still empty when the scene announces it.
        self._relist = timer(200, self._list_sequences, once=True)
        self._observers = Observers()
        for event in (slicer.vtkMRMLScene.NodeAddedEvent, slicer.vtkMRMLScene.NodeRemovedEvent):
            self._observers.add(workspace.stage.scene, event, lambda: self._relist.start())
        workspace.recording_changed.connect(self._show_recording)
        workspace.loader.bar.changed.connect(self._describe)
        self._show_recording()

    def close(self) -> None:
        self._observers.clear()
        self._relist.stop()
        self.picture.outline.forget()

    def _browse(self) -> None:
        file = self._workspace.file
        if path := choose_path(self.widget, "Open a recording", start=file.path if file else ""):
            # One recording's rate or calibration would be silently wrong for the next.
            typed = self._workspace.recording is None
            fps, config = (get(self.fps, "value") or None, self.config.path) if typed else (None, None)
            self._workspace.open(path, fps=fps, config=config)

    def _choose(self) -> None:
        index = get(self.choices, "currentIndex")
        if 0 <= index < len(self._sequences) and self._sequences[index] in image_sequences(self._workspace.stage.scene):
            try:
                self._workspace.choose(self._sequences[index])
            except UsqgError as error:
                self.problems.warn(str(error))

    def _apply(self) -> None:
        workspace, fps = self._workspace, get(self.fps, "value") or None
        recording = workspace.recording
        if recording is None:
            return
        try:
            crop, flip = self.picture.chosen()
            overruled(recording, crop, flip)
        except UsqgError as error:
            self.problems.warn(str(error))
            return
        if isinstance(recording, LoadedRecording) and recording.origin is not None:
            path, frame = recording.origin.path, workspace.frame or 0
            workspace.open(path, fps=fps, config=self.config.path, crop=crop, flip=flip, frame=frame)
        else:
            if (crop, flip) != (recording.stated.crop and str(recording.stated.crop), recording.stated.flip):
                catalogue.overrule(recording.sequence, crop, flip)
                workspace.set_scores(())
            workspace.choose(recording.sequence, fps=fps)

    def _list_sequences(self) -> None:
        recording = self._workspace.recording
        self._sequences = image_sequences(self._workspace.stage.scene)
        self.choices.clear()
        for sequence in self._sequences:
            self.choices.addItem(sequence.GetName())
        if recording is not None and recording.sequence in self._sequences:
            self.choices.setCurrentIndex(self._sequences.index(recording.sequence))
        else:
            self.choices.addItem("Pick a sequence of the scene" if self._sequences else "No recording is open")
            self.choices.setCurrentIndex(len(self._sequences))

    def _show_recording(self) -> None:
        recording = self._workspace.recording
        origin = recording.origin if isinstance(recording, LoadedRecording) else None
        self.fps.setValue(origin.fps or 0 if origin else 0)
        self.config.set(origin.config if origin else None)
        self.apply_button.setEnabled(recording is not None)
        stated = NOTHING_STATED if recording is None else recording.stated
        self.picture.show(stated)
        given = bool(stated.crop or stated.flip) or (origin is not None and bool(origin.fps or origin.config))
        self._more.setChecked(given or (recording is not None and _untimed(recording)))
        self._list_sequences()
        self._describe()

    def _describe(self) -> None:
        recording = self._workspace.recording
        self.summary.setVisible(recording is not None)
        if recording is None:
            self.problems.say("")
            return
        info = recording.info
        facts = ["Simulated"] if info.simulated else []
        facts += ["a still" if info.frames == 1 else f"{info.frames:,} frames", f"{info.width} x {info.height}"]
        facts += [f"{info.duration_s:.1f} s"] if info.duration_s else []
        facts += [f"{info.tracked_frames:,} tracked" if info.tracked_frames else "untracked"]
        layout = load_layout(recording.record) if isinstance(recording, LoadedRecording) else None
        self.picture.show_box(recording.stated.crop if layout is None else layout.box)
        if layout is not None and layout.describe():
            facts.append(layout.describe())
        self.summary.setText("  ·  ".join(facts))
        problems = [problem for problem in info.problems if kind_of_problem(problem) is not ProblemKind.NO_TIMING]
        notes = [problem[:1].upper() + problem[1:].rstrip(".") + "." for problem in problems[:_MOST_PROBLEMS]]
        tracking_notes = sum(kind_of_problem(problem) in TRACKING for problem in problems[:_MOST_PROBLEMS])
        if _untimed(recording):
            notes.insert(0, "It has no timing. Give its frame rate above, and press Apply.")
        if isinstance(recording, LoadedRecording) and not recording.whole and not self._workspace.loader.bar.running:
            held = f"The scene holds frames {recording.numbers[0]:,} to {recording.numbers[-1]:,} of {info.frames:,}."
            rest = "All are scored; click the timeline to read another part."
            notes.append(f"{held} {rest if recording.file else 'The file with the rest has been moved or changed.'}")
        # Most recordings have no tracker, and score just as well.
        usual = tracking_notes == len(notes)
        (self.problems.hint if usual else self.problems.warn)(" ".join(notes))


def _untimed(recording: SequenceRecording) -> bool:
    return recording.info.frames > 1 and recording.info.duration_s is None
