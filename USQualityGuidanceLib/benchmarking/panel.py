"""Works the real panel as a user would, off screen, and waits for each job."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QApplication

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.ui.hosts.viewer import ViewerHost
from USQualityGuidanceLib.ui.panel import Panel


class PanelUser:
    """The views are not drawn."""

    def __init__(self) -> None:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        self._application = QApplication.instance() or QApplication(["usqg"])
        self._stage = OffscreenStage()
        self.panel = Panel(ViewerHost(self._stage))
        self.panel.widget.show()
        self._workspace = self.panel.workspace

    def close(self) -> None:
        self.panel.close()
        self.panel.widget.close()
        self._stage.close()

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            self._application.processEvents()
            time.sleep(0.002)

    def open(self, recording: Path) -> None:
        self._workspace.open(recording)
        self._finish(self._workspace.loader.bar, lambda: self._workspace.recording)

    def score(self) -> None:
        tab = self.panel.show_tab("Quality")
        tab.score_button.click()
        self._finish(tab.bar, lambda: self._workspace.scores)

    def locate(self, landmarks: str) -> None:
        self._workspace.settings.set("landmarks", landmarks)
        tab = self.panel.show_tab("Guidance")
        tab.session.locate()
        self._finish(tab.session.bar, lambda: tab.session.poses is not None)

    def make_set(self, out: Path) -> None:
        maker = self.panel.show_tab("Guidance").maker
        maker.folder.set(out)
        maker.make_button.click()
        self._finish(maker.bar, out.exists)

    def audit(self, folder: Path, out: Path) -> None:
        tab = self.panel.show_tab("Audit")
        tab.folder.set(folder)
        tab.out.set(out)
        tab.start_button.click()
        self._finish(tab.bar, lambda: tab.audit)

    def queue(self, results: Path) -> None:
        tab = self.panel.show_tab("Review")
        tab.open(results)
        self._finish(tab.bar, lambda: tab.folder)

    def train(self, good: Path, out: Path) -> None:
        tab, chosen = self.panel.show_tab("Train"), self._workspace.model
        tab.good.set(good)
        tab.out.set(out)
        tab.train_button.click()
        self._finish(tab.bar, out.exists)
        self._workspace.set_model(chosen)

    def live(self, port: int, landmarks: str, duration_s: float, runs: Path) -> None:
        self.start_live(port, landmarks, runs)
        self.wait(duration_s)
        self.stop_live()

    def start_live(self, port: int, landmarks: str, runs: Path) -> Any:
        self._workspace.settings.set("landmarks", landmarks)
        tab = self.panel.show_tab("Live")
        tab.source.port.setValue(port)
        tab.source.runs.set(runs)
        tab.start_button.click()
        self.run_until(lambda: tab.session.overview or not tab.session.busy)
        return tab

    def stop_live(self) -> None:
        tab = self.panel.show_tab("Live")
        tab.stop_button.click()
        self.run_until(lambda: not tab.session.busy)

    def wait(self, duration_s: float) -> None:
        end_s = time.perf_counter() + duration_s
        self.run_until(lambda: time.perf_counter() > end_s)

    def _finish(self, bar: Any, result: Callable[[], object]) -> None:
        """A job that failed must not pass for a quick one."""
        self.run_until(lambda: not self._workspace.busy)
        if not result():
            raise UsqgError(f"a job of the panel failed: {bar.notice.text}")
