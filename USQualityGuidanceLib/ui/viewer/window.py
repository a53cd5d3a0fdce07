"""The window of `usqg view`: the panel beside a slice view and a 3D view. PySide6 only."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMessageBox, QSplitter, QVBoxLayout, QWidget

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.scene.stage import Layout
from USQualityGuidanceLib.scene.storage.catalogue import users_work
from USQualityGuidanceLib.ui.common.qt import choose_path
from USQualityGuidanceLib.ui.hosts.viewer import ViewerHost
from USQualityGuidanceLib.ui.panel import Panel
from USQualityGuidanceLib.ui.viewer.canvas import ViewCanvas
from USQualityGuidanceLib.ui.viewer.playback import PlaybackBar

_SCENES = "Slicer scene (*.mrb)"


class ViewerWindow(QMainWindow):
    def __init__(self, stage: OffscreenStage) -> None:
        super().__init__()
        self.stage = stage
        self._saved_work: list[Any] = []
        self.setWindowTitle("USQualityGuidance")
        self.setWindowIcon(QIcon(str(resource_path("Icons", "USQualityGuidance.png"))))
        self.setAcceptDrops(True)
        host = ViewerHost(stage)
        self.playback = PlaybackBar(host)
        self.slice_canvas = ViewCanvas(stage.slice_view, self.playback.step)
        self.three_d_canvas = ViewCanvas(stage.three_d_view)
        self.panel = Panel(host)
        self.panel.widget.setContentsMargins(8, 8, 4, 6)
        self.panel.widget.setMinimumWidth(400)

        views, right = _split(self.slice_canvas, self.three_d_canvas, [550, 450]), QWidget()
        layout = QVBoxLayout(right)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(views, 1)
        layout.addWidget(self.playback)
        whole = _split(self.panel.widget, right, [450, 870])
        whole.setStretchFactor(1, 1)
        self.setCentralWidget(whole)
        self.resize(1320, 800)
        self._add_menus()
        stage.layout_changed.connect(self._apply_layout)
        self._apply_layout()

    def open(self, path: Path, **options: Any) -> None:
        """A saved scene, or a recording with the options of `Workspace.open`."""
        if path.suffix.lower() != ".mrb":
            self.panel.workspace.open(path, **options)
        elif self._may_discard():
            self._attempt(self.stage.load, path)

    def dragEnterEvent(self, event: Any) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        self.open(next(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()))

    def closeEvent(self, event: Any) -> None:
        if event.spontaneous() and not self._may_discard():
            event.ignore()
            return
        self.panel.close()
        self.stage.layout_changed.disconnect(self._apply_layout)
        for part in (self.playback, self.slice_canvas, self.three_d_canvas):
            part.detach()

    def _add_menus(self) -> None:
        file = self.menuBar().addMenu("&File")
        file.addAction("&Open a recording or a scene…", QKeySequence.Open, self._ask_open)
        file.addAction("&Save the scene…", QKeySequence.Save, self._ask_save)
        file.addAction("Save a &picture of the window…", self._ask_picture)
        file.addAction("&Close the scene", lambda: self._may_discard() and self.stage.scene.Clear(0))
        file.addSeparator()
        file.addAction("&Quit", QKeySequence.Quit, lambda: self._may_discard() and self.close())
        view = self.menuBar().addMenu("&View")
        view.addAction("&Slice", lambda: self.stage.set_layout(Layout.SLICE))
        view.addAction("Slice and &3D", lambda: self.stage.set_layout(Layout.SLICE_AND_3D))

    def _ask_open(self) -> None:
        if path := choose_path(self, "Open a recording or a scene"):
            self.open(Path(path))

    def _ask_save(self) -> None:
        if path := choose_path(self, "Save the scene", "save", _SCENES, "scene.mrb"):
            self._attempt(self.stage.save, Path(path if path.lower().endswith(".mrb") else f"{path}.mrb"))

    def _ask_picture(self) -> None:
        path = choose_path(self, "Save a picture", "save", "PNG (*.png)", "window.png")
        if path and not self.grab().save(path, "PNG"):
            self.panel.workspace.loader.bar.notice.warn(f"{path}: the picture could not be written")

    def _attempt(self, action: Any, path: Path) -> None:
        try:
            action(path)
        except (UsqgError, OSError) as error:
            self.panel.workspace.loader.bar.notice.warn(str(error))
        else:
            self._saved_work = users_work(self.stage.scene)

    def _may_discard(self) -> bool:
        if users_work(self.stage.scene) in ([], self._saved_work):
            return True
        question = "Your marks and corrected outlines are kept only in the scene. Save it first?"
        buttons = QMessageBox.Save | QMessageBox.Discard | QMessageBox.Cancel
        answer = QMessageBox.question(self, "USQualityGuidance", question, buttons)
        if answer == QMessageBox.Save:
            self._ask_save()
        return bool(answer == QMessageBox.Discard or users_work(self.stage.scene) == self._saved_work)

    def _apply_layout(self) -> None:
        self.three_d_canvas.setVisible(self.stage.layout is Layout.SLICE_AND_3D)


def _split(left: QWidget, right: QWidget, widths: list[int]) -> QSplitter:
    splitter = QSplitter(Qt.Horizontal, childrenCollapsible=False)
    splitter.addWidget(left)
    splitter.addWidget(right)
    splitter.setSizes(widths)
    return splitter
