"""Chooses the workspace's quality model."""

from pathlib import Path

from USQualityGuidanceLib.io.bundle import shipped_names
from USQualityGuidanceLib.io.protocol import AUTO, SUFFIX
from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get
from USQualityGuidanceLib.ui.common.widgets import combo
from USQualityGuidanceLib.ui.workspace import Workspace


class ModelPicker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._shipped = [AUTO, *shipped_names("quality")]
        self._models = list(self._shipped)
        self.widget = combo()
        connect(self.widget.activated, self._choose)
        workspace.model_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        chosen = self._workspace.model
        if chosen not in self._models:
            self._models.append(chosen)
        self.widget.clear()
        for model in self._models:
            self.widget.addItem(self._title(model))
        self.widget.addItem("Another model's folder…")
        self.widget.addItem("A protocol file…")
        self.widget.setCurrentIndex(self._models.index(chosen))
        self.widget.setToolTip("auto names each clip's plane and judges it as that. The others judge all as one plane.")

    def _title(self, model: str) -> str:
        if model == AUTO:
            return f"{AUTO} (names each plane)"
        return model if model in self._shipped else f"{Path(model).name} (your own)"

    def _choose(self) -> None:
        index = get(self.widget, "currentIndex")
        if index < len(self._models):
            model = self._models[index]
        elif index == len(self._models):
            model = choose_path(self.widget, "A model's folder", "folder")
        else:
            model = choose_path(self.widget, "A protocol", "file", f"Protocols (*{SUFFIX})")
        self._workspace.set_model(model or self._workspace.model)
