"""The Slicer module. Slicer loads every .py in this folder as a module, so this file stands here alone."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# An install has the library beside this file. A checkout has it one folder up, where Slicer does not look.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "USQualityGuidanceLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))


class USQualityGuidance(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        from USQualityGuidanceLib.core.resources import resource_path
        from USQualityGuidanceLib.ui.hosts.desktop import register_layout

        super().__init__(parent)
        parent.title = "US Quality Guidance"
        parent.categories = ["Ultrasound"]
        parent.dependencies = ["Sequences", "Markups", "Volumes", "Models", "Tables", "Cameras"]
        parent.contributors = ["USQualityGuidance contributors"]
        parent.helpText = (
            "Scores how like your good fetal ultrasound clips each clip of a recording or a live stream is, shows "
            "where to look, and guides the probe to a standard plane on a 3D fetal model."
        )
        parent.acknowledgementText = "Each shipped model's card credits the public data that it learned from."
        parent.icon = qt.QIcon(str(resource_path("Icons", "USQualityGuidance.png")))
        # A saved scene may name the layout before the module has been opened.
        slicer.app.connect("startupCompleted()", register_layout)


class USQualityGuidanceLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        from USQualityGuidanceLib.ui.hosts.desktop import DesktopHost

        super().__init__()
        self.host = DesktopHost()

    def score(self, recording: Any, model: str = "transventricular", fps: float | None = None) -> list[Any]:
        """For scripts: the `ClipScore`s of a file or of an image sequence node. Returns when they are all there."""
        from USQualityGuidanceLib.ui.hosts.scripting import score_and_wait

        return score_and_wait(self.host, recording, model, fps)


class USQualityGuidanceWidget(ScriptedLoadableModuleWidget):
    panel: Any = None

    def setup(self) -> None:
        from USQualityGuidanceLib.ui.panel import Panel

        super().setup()
        self.logic = USQualityGuidanceLogic()
        self.panel = Panel(self.logic.host)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.leave()

    def cleanup(self) -> None:
        if self.panel is not None:
            self.panel.close()


class USQualityGuidanceTest(ScriptedLoadableModuleTest):
    def test_the_panel_scores_a_sequence_in_its_worker(self) -> None:
        from USQualityGuidanceLib.ui.hosts.self_test import check_panel

        self.delayDisplay(check_panel(slicer.util.getModuleWidget("USQualityGuidance").panel))
