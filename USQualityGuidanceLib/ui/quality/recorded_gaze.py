"""Shows an eye tracker's gaze as a dot, beside the model's map."""

from typing import Any

from USQualityGuidanceLib.scene.slice_view.gaze_dot import GazeDot
from USQualityGuidanceLib.scene.storage.catalogue import record_of
from USQualityGuidanceLib.scene.storage.settings import read_value, write_value
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import get, qt
from USQualityGuidanceLib.ui.common.widgets import PathField, button, check_box, column, form, row
from USQualityGuidanceLib.ui.workspace import Workspace

_SETTING = "recorded gaze"


class RecordedGazeSection:
    """The scene keeps the export's path and alignment for each recording, and the export is read again from there."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._gaze: Any = None
        self.dot = GazeDot(workspace.stage)
        self.box = check_box("Recorded gaze", False, self._toggle)
        self.export = PathField("An eye tracker's export", hint="Tobii, Pupil, or a table of time, x and y")
        self.export.on_chosen(self._apply)
        self.offset = qt.QDoubleSpinBox()
        self.offset.setRange(-1e10, 1e10)
        self.offset.setDecimals(3)
        self.offset.setSuffix(" s")
        self.offset.setToolTip("The export's time at the recording's first frame")
        self.rect = qt.QLineEdit()
        self.rect.setPlaceholderText("left top width height")
        self.rect.setToolTip("Where the picture lay on the screen. Empty if it filled the screen.")
        self.apply_button = button("Apply", self._apply)
        self.bar = JobBar(workspace.worker)
        picture = row(self.rect, self.apply_button)
        fields = form(("Export", self.export.widget), ("Offset", self.offset), ("Picture", picture))
        self.widget = column(fields, self.bar.widget)
        self.widget.setVisible(False)
        workspace.recording_changed.connect(self._take_recording)
        for signal in (workspace.frame_changed, workspace.display.changed, workspace.blind_changed):
            signal.connect(self._draw)

    def _toggle(self) -> None:
        self.widget.setVisible(self.box.isChecked())
        self._draw()

    def _take_recording(self) -> None:
        recording = self._workspace.recording
        saved = read_value(record_of(recording.sequence), _SETTING, {}) if recording else {}
        self.export.set(saved.get("export"))
        self.offset.setValue(saved.get("offset_s", 0.0))
        self.rect.setText(saved.get("rect") or "")
        self._load(saved)
        self.box.setChecked(bool(saved))

    def _apply(self) -> None:
        recording, path = self._workspace.recording, self.export.path
        if recording is not None:
            alignment = {"offset_s": get(self.offset, "value"), "rect": get(self.rect, "text").strip() or None}
            chosen = {"export": str(path.resolve()), **alignment} if path else {}
            write_value(record_of(recording.sequence), _SETTING, chosen)
            self._load(chosen)

    def _load(self, chosen: dict[str, Any]) -> None:
        self.bar.abandon()
        self._show(None)
        if chosen and (recording := self._workspace.recording) is not None:
            self.bar.start("recorded gaze", {**chosen, "info": recording.info}, on_done=self._show)

    def _show(self, gaze: Any) -> None:
        self._gaze = gaze
        self._draw()

    def _draw(self) -> None:
        workspace, recording, point = self._workspace, self._workspace.recording, None
        wanted = self._gaze is not None and self.box.isChecked() and workspace.showing and not workspace.blind
        if wanted and recording is not None and workspace.frame is not None:
            point = self._gaze.point_at(recording.time_of(workspace.frame))
        if point is None:
            self.dot.hide()
        else:
            self.dot.show(point, self._gaze.label, workspace.display.follower.pixel_frame)
