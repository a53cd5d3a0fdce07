"""Who scans, and what judges and guides the scan."""

from dataclasses import replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.io.protocol import is_protocol, read_protocol
from USQualityGuidanceLib.pipeline.live.types import LiveRequest
from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import button, column, combo, form, label, row
from USQualityGuidanceLib.ui.guidance.session import SHIPPED_SETS
from USQualityGuidanceLib.ui.picture_fields import PictureFields
from USQualityGuidanceLib.ui.quality.model_picker import ModelPicker
from USQualityGuidanceLib.ui.workspace import Workspace


class LiveSetup:
    """The protocol is shared with the Quality tab, and the landmark set with the Guidance tab."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.trainee = qt.QLineEdit()
        self.trainee.setPlaceholderText("Optional: a code, such as T07")
        self.trainee.setToolTip("Runs of one ID make one learning curve. It is kept with the run, and not the scene")
        self.protocol, self.models = ModelPicker(workspace), label(quiet=True)
        self.sets = combo()
        self._set_names: list[str] = []
        connect(self.sets.activated, lambda: self._choose_set(self._set_names[get(self.sets, "currentIndex")]))
        self.picture = PictureFields(workspace)
        self.picture.drag.setVisible(False)  # It drags on the open recording, which is not the stream.
        self.picture.show_box(None)
        fields = form(
            ("Trainee", self.trainee),
            ("Protocol", column(self.protocol.widget, self.models)),
            ("Landmarks", row(self.sets, button("Open…", self._browse_set))),
            *self.picture.rows,
        )
        self.widget = column(fields)
        workspace.model_changed.connect(self.refresh)
        self.refresh()

    @property
    def landmarks(self) -> str:
        return str(self._workspace.settings.get("landmarks") or LiveRequest.landmarks)

    def refresh(self) -> None:
        self.models.setText(_models_of(self._workspace.model))
        self._set_names = list(dict.fromkeys([*SHIPPED_SETS, *self._set_names, self.landmarks]))
        self.sets.clear()
        for name in self._set_names:
            self.sets.addItem(SHIPPED_SETS.get(name) or Path(name).name)
        self.sets.setCurrentIndex(self._set_names.index(self.landmarks))

    def applied_to(self, request: LiveRequest) -> LiveRequest:
        """Raises UsageError for a crop that is none."""
        crop, flip = self.picture.chosen()
        models = replace(request, model=self._workspace.model, landmarks=self.landmarks)
        return replace(models, crop=crop, flip=flip, trainee=get(self.trainee, "text"))

    def _choose_set(self, landmarks: str) -> None:
        self._workspace.settings.set("landmarks", landmarks)
        self.refresh()

    def _browse_set(self) -> None:
        if folder := choose_path(self.widget, "Open a landmark set", "folder"):
            self._choose_set(str(Path(folder).resolve()))


def _models_of(model: str) -> str:
    if not is_protocol(model):
        return "One model: the checklist has its one plane."
    try:
        models = read_protocol(model).models
    except UsqgError as error:
        return str(error)
    names = {plane: Path(location).name for plane, location in models.items()}
    return ", ".join(plane if name == plane else f"{plane} (by {name})" for plane, name in names.items())
