"""Play, pause and scrub, in place of desktop Slicer's sequence toolbar. PySide6 only."""

import time
from typing import Any

import vtk
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QLabel, QSlider, QStyle, QToolButton, QWidget

from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.scene.nodes import in_scene, nodes_of_class
from USQualityGuidanceLib.ui.hosts.viewer import ViewerHost


class PlaybackBar(QWidget):
    """Also moves on every browser of the scene that is set to play, as Slicer's Sequences module does."""

    def __init__(self, host: ViewerHost) -> None:
        super().__init__()
        self._host = host
        self._observers = Observers()
        self._due: dict[str, float] = {}
        self.play_button = QToolButton(checkable=True, autoRaise=True, toolTip="Play or pause")
        self.play_button.clicked.connect(self._toggle)
        self.slider = QSlider(Qt.Horizontal)
        self.slider.valueChanged.connect(self._seek)
        self._position = QLabel(minimumWidth=70, alignment=Qt.AlignRight | Qt.AlignVCenter)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(4, 2, 10, 2)
        for part in (self.play_button, self.slider, self._position):
            layout.addWidget(part)
        self._clock = QTimer(self, interval=15)
        self._clock.timeout.connect(self._advance)
        self._clock.start()
        host.browser_changed.connect(self._watch)
        self._watch()

    @property
    def _browser(self) -> Any:
        browser = self._host.browser
        return browser if in_scene(browser) and browser.GetNumberOfItems() else None

    def step(self, frames: int) -> None:
        self.slider.setValue(self.slider.value() + frames)

    def detach(self) -> None:
        self._clock.stop()
        self._observers.clear()

    def _watch(self) -> None:
        self._observers.clear()
        if (browser := self._browser) is not None:
            self._observers.add(browser, vtk.vtkCommand.ModifiedEvent, self._refresh)
            self._observers.add(browser.GetMasterSequenceNode(), vtk.vtkCommand.ModifiedEvent, self._refresh)
            self._observers.add(browser.GetScene(), browser.GetScene().NodeRemovedEvent, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        browser = self._browser
        count, item = (browser.GetNumberOfItems(), browser.GetSelectedItemNumber()) if browser else (0, 0)
        playing = bool(browser and browser.GetPlaybackActive())
        self.setEnabled(count > 1)
        self.play_button.setChecked(playing)
        self.play_button.setIcon(self.style().standardIcon(QStyle.SP_MediaPause if playing else QStyle.SP_MediaPlay))
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, max(0, count - 1))
            self.slider.setValue(item)
        text = ""
        if count > 1 and 0 <= item < count:
            sequence = browser.GetMasterSequenceNode()
            value, unit = sequence.GetNthIndexValue(item), sequence.GetIndexUnit()
            numeric = sequence.GetIndexType() == sequence.NumericIndex
            text = f"{float(value):.2f} {unit}" if unit and numeric else f"{sequence.GetIndexName()} {value}"
        self._position.setText(text)

    def _toggle(self) -> None:
        if (browser := self._browser) is not None:
            browser.SetPlaybackActive(not browser.GetPlaybackActive())

    def _seek(self) -> None:
        if (browser := self._browser) is not None:
            browser.SetSelectedItemNumber(self.slider.value())

    def _advance(self) -> None:
        now, earlier, self._due = time.monotonic(), self._due, {}
        for browser in nodes_of_class(self._host.stage.scene, "vtkMRMLSequenceBrowserNode"):
            if browser.GetPlaybackActive() and browser.GetPlaybackRateFps() > 0:
                since = earlier.get(browser.GetID(), now)
                steps = int((now - since) * browser.GetPlaybackRateFps())
                self._due[browser.GetID()] = since + steps / browser.GetPlaybackRateFps()
                if steps:
                    browser.SelectNextItem(steps)
