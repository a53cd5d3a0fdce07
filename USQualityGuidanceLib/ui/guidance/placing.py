"""Brings the user's own things into the model frame by pairs of points: a landmark set, and a mesh."""

from collections.abc import Callable

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.scene.nodes import pixel_to_world
from USQualityGuidanceLib.scene.three_d.display import GuidanceDisplay
from USQualityGuidanceLib.scene.three_d.fetal_model import MESH_SUFFIXES, aligned_mesh, phantom_mesh, read_mesh
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.point_picker import PointPicker
from USQualityGuidanceLib.ui.common.qt import connect, get
from USQualityGuidanceLib.ui.common.widgets import Notice, PathField, button, combo, form, group, label, row
from USQualityGuidanceLib.ui.guidance.session import GuidanceSession
from USQualityGuidanceLib.ui.workspace import Workspace

_CLICKED = "a point that I click on the model"
_CONVENTIONS = ("LPS", "RAS")
_FEWEST_PAIRS = 3


class SetPlacer:
    def __init__(
        self,
        workspace: Workspace,
        session: GuidanceSession,
        picker: PointPicker,
        show_model_alone: Callable[[bool], None],
    ) -> None:
        self._workspace, self._session, self._picker = workspace, session, picker
        self._show_model_alone = show_model_alone
        self._structures_mm = Fetus().structures_mm
        self.bar = JobBar(workspace.worker)
        self.structure = combo([*self._structures_mm, _CLICKED])
        self.mark_button = button("Mark in image", self._mark, "Then click it in the slice view")
        self.pairs_label = label(quiet=True)
        self.clear_button = button("Clear", lambda: self._keep([]))
        self.place_button = button("Place set", self._place, "Saves a copy of the set, moved onto the model")
        actions = row(self.pairs_label, self.clear_button, self.place_button)
        self.widget = group(
            "Place your set on the model", row(self.structure, self.mark_button), actions, self.bar.widget
        )
        session.changed.connect(self._list_pairs)
        self._list_pairs()

    @property
    def pairs(self) -> list[list]:
        """Each a name, its point in the chosen set's frame, and its point on the model."""
        digest, pairs = self._workspace.settings.get("point pairs", (None, []))
        return pairs if self._session.overview is not None and digest == self._session.overview.digest else []

    def _keep(self, pairs: list[list]) -> None:
        self._picker.cancel()
        self._show_model_alone(False)
        self.bar.notice.say("")
        if self._session.overview is not None:
            self._workspace.settings.set("point pairs", (self._session.overview.digest, pairs))
        self._list_pairs()

    def _list_pairs(self) -> None:
        names = [name for name, _, _ in self.pairs]
        self.pairs_label.setText(", ".join(names) or "Mark three or more structures.")
        self.place_button.setEnabled(len(names) >= _FEWEST_PAIRS)
        self.widget.setEnabled(not self._session.is_shipped)

    def _mark(self) -> None:
        name = get(self.structure, "currentText")
        if self._session.poses is None:
            self.bar.notice.warn("Locate a recording with this set first.")
            return
        self.bar.notice.say(
            "Click the point in the slice view." if name == _CLICKED else f"Click the {name} in the slice view."
        )
        self._picker.ask(name, lambda world_mm: self._marked(name, world_mm), in_3d=False)

    def _marked(self, name: str, world_mm: Points) -> None:
        pose, display = self._session.image_to_set, self._workspace.display
        if pose is None or display.follower.shape is None:
            self.bar.notice.warn("This frame has no pose: mark the point in one that has.")
            return
        pixel = np.linalg.solve(pixel_to_world(display.volume), [*world_mm, 1])[:3] * (1, 1, 0)
        if (pixel[:2] < -0.5).any() or (pixel[:2] > display.follower.shape[::-1]).any():
            self.bar.notice.warn("That point is outside the image.")
            return
        in_set_mm = geometry.transform_points(pose, [pixel])[0].tolist()
        if name != _CLICKED:
            others = [pair for pair in self.pairs if pair[0] != name]
            self._keep([*others, [name, in_set_mm, self._structures_mm[name].tolist()]])
            return
        name = f"point {len(self.pairs) + 1}"
        self._show_model_alone(True)
        self.bar.notice.say("Now click the same point on the model, in the 3D view.")
        self._picker.ask(name, lambda at_mm: self._keep([*self.pairs, [name, in_set_mm, at_mm.tolist()]]), in_3d=True)

    def _place(self) -> None:
        def done(result: tuple[str, float]) -> None:
            self._session.choose_set(result[0])
            self._session.locate()
            self.bar.notice.say(f"Saved in {result[0]}. The pairs are left {result[1]:.1f} mm apart.")

        _, in_set_mm, on_model_mm = zip(*self.pairs, strict=True)
        arguments = {"landmarks": self._session.landmarks, "in_set_mm": in_set_mm, "on_model_mm": on_model_mm}
        self.bar.start("guidance.place_set", arguments, on_done=done)


class MeshChooser:
    def __init__(self, display: GuidanceDisplay, picker: PointPicker, show_model_alone: Callable[[bool], None]) -> None:
        self._display, self._picker, self._show_model_alone = display, picker, show_model_alone
        self.notice = Notice()
        pattern = f"Meshes ({' '.join(f'*{suffix}' for suffix in MESH_SUFFIXES)})"
        self.file = PathField("A mesh of the fetus", pattern=pattern, hint="the phantom")
        self.file.on_chosen(self.load)
        self.convention = combo(_CONVENTIONS)
        self.convention.setToolTip("For a file that does not name its own convention. Slicer assumes LPS.")
        connect(self.convention.activated, lambda: self.load() if self.file.path else None)
        self.align_button = button(
            "Align…", lambda: self._align([]), "Fits the mesh to the shipped sets by four clicks"
        )
        self.phantom_button = button("Use phantom", self._use_phantom)
        choices = row(self.convention, self.align_button, self.phantom_button)
        self.widget = group("Fetal model", form(("Mesh", self.file.widget), ("Saved as", choices)), self.notice.widget)

    def load(self) -> None:
        path = self.file.path
        try:
            mesh = phantom_mesh() if path is None else read_mesh(path, get(self.convention, "currentText"))
        except UsqgError as error:
            self.notice.warn(str(error))
            return
        advice = "It shows with any set that is placed on the model. If it is in another frame, press Align."
        self._finish(mesh, "" if path is None else advice)

    def _use_phantom(self) -> None:
        self.file.set(None)
        self.load()

    def _align(self, clicked_mm: list[Points]) -> None:
        names = list(Fetus().skin_points_mm)
        if len(clicked_mm) < len(names):
            if not clicked_mm:
                self._show_model_alone(True)
            name = names[len(clicked_mm)]
            self.notice.say(f"Click the fetus's {name} in the 3D view.")
            self._picker.ask(name, lambda point_mm: self._align([*clicked_mm, point_mm]), in_3d=True)
            return
        try:
            mesh, error_mm = aligned_mesh(self._display.node("fetus").GetPolyData(), np.array(clicked_mm))
        except UsqgError as error:
            self._show_model_alone(False)
            self.notice.warn(str(error))
        else:
            self._finish(mesh, f"Aligned: the points are left {error_mm:.1f} mm from the phantom's.")

    def _finish(self, mesh: object, news: str) -> None:
        self._picker.cancel()
        self._display.show_fetus(mesh)
        self._show_model_alone(False)
        self._display.reset_view()
        self.notice.say(news)
