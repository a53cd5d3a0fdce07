"""What the panel needs of the program around it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.ui.common.qt import qt


class Host(ABC):
    stage: Stage
    python: str
    """The program that runs the worker."""

    @abstractmethod
    def install(self, requirements: Sequence[str]) -> None:
        """Installs Python packages. Called only on the user's click."""

    @abstractmethod
    def show_playback(self, browser: object) -> None:
        """Points the playback controls at a sequence browser node."""

    def open_file(self, path: Path) -> None:
        """Shows a report or a folder in the program that the system keeps for it."""
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path.resolve())))
