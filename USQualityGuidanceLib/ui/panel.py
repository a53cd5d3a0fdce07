"""The panel that both hosts show: the open recording, and one tab for each job."""

import importlib
from typing import Any

import slicer

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import column, label
from USQualityGuidanceLib.ui.hosts.host import Host
from USQualityGuidanceLib.ui.hosts.install_banner import InstallBanner
from USQualityGuidanceLib.ui.recording_picker import RecordingPicker
from USQualityGuidanceLib.ui.workspace import Workspace

# Title, and class within this package. In the order shown: Quality, Guidance, Live, Audit, Review, Train.
TABS = {
    "Quality": "quality.tab.QualityTab",
    "Guidance": "guidance.tab.GuidanceTab",
    "Live": "live.tab.LiveTab",
    "Audit": "quality.audit_tab.AuditTab",
    "Review": "review.tab.ReviewTab",
    "Train": "quality.train_tab.TrainTab",
}


class Panel:
    def __init__(self, host: Host) -> None:
        self.workspace = Workspace(host)
        self.workspace.show_tab = self.show_tab
        self.install_banner = InstallBanner(host)
        self.picker = RecordingPicker(self.workspace)
        self.tabs: dict[str, Any] = {}
        self.workspace.tabs = self.tabs
        self._pages = qt.QTabWidget()
        self._pages.setUsesScrollButtons(False)
        for title, name in TABS.items():
            module, _, class_name = name.rpartition(".")
            tab = getattr(importlib.import_module(f"{__package__}.{module}"), class_name)(self.workspace)
            self.tabs[title] = tab
            self._pages.addTab(_page(tab.widget), title)
        notice = label("For research only. Not a medical device.", quiet=True)
        self.widget = column(self.install_banner.widget, self.picker.widget, self._pages, notice)
        self._current: Tab | None = None
        connect(self._pages.currentChanged, self.enter)
        self.workspace.blind_changed.connect(self._apply_blindness)

        scene, self._observers = host.stage.scene, Observers()
        self._observers.add(scene, slicer.vtkMRMLScene.StartCloseEvent, self._reset)
        self._observers.add(scene, slicer.vtkMRMLScene.EndCloseEvent, self._restore)
        self._observers.add(scene, slicer.vtkMRMLScene.EndImportEvent, self._restore)
        self._restore()
        self.enter()

    def show_tab(self, title: str) -> Any:
        self._pages.setCurrentIndex(list(self.tabs).index(title))
        return self.tabs[title]

    def enter(self) -> None:
        """The panel, or another of its tabs, has come into view."""
        tab = list(self.tabs.values())[get(self._pages, "currentIndex")]
        if tab is not self._current:
            self.leave()
            self._current = tab
            tab.enter()

    def leave(self) -> None:
        if self._current is not None:
            self._current.leave()
        self._current = None

    def close(self) -> None:
        """Leaves no observer, timer or process behind."""
        self._observers.clear()
        self.leave()
        self._reset()
        self.picker.close()

    def _reset(self) -> None:
        for tab in self.tabs.values():
            tab.reset()
        self.workspace.reset()

    def _restore(self) -> None:
        try:
            self.workspace.restore()
        except UsqgError as error:
            self.workspace.loader.bar.notice.warn(str(error))
        for tab in self.tabs.values():
            tab.restore()

    def _apply_blindness(self) -> None:
        blind, current = self.workspace.blind, get(self._pages, "currentIndex")
        self.picker.widget.setVisible(not blind)  # a file's name can give its class away
        for index in range(len(self.tabs)):
            self._pages.setTabEnabled(index, not blind or index == current)


def _page(content: Any) -> Any:
    """Scrolls by itself, so that the tallest tab does not set the height of all."""
    content.setContentsMargins(8, 8, 8, 8)
    area = qt.QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(qt.QFrame.NoFrame)
    area.setMinimumHeight(320)
    area.setWidget(content)
    return area
