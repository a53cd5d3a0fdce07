"""The host of `usqg view`: slicer-core's scene, under PySide6."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.ui.hosts.host import Host


class ViewerHost(Host):
    stage: OffscreenStage

    def __init__(self, stage: OffscreenStage) -> None:
        self.stage = stage
        self.python = sys.executable
        self.browser: Any = None
        self.browser_changed = Signal()

    def install(self, requirements: Sequence[str]) -> None:
        subprocess.run([self.python, "-m", "pip", "install", *requirements], check=True)

    def show_playback(self, browser: object) -> None:
        self.browser = browser
        self.browser_changed.emit()
