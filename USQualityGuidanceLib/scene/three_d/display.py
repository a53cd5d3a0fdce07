"""The 3D view: the fetal model, a set's landmarks, the probes, the target plane and the way to it.

The scene's frame is the model frame. Each part is a model node with a role, so it is saved with the scene, and every
`GuidanceDisplay` of a scene draws with the same nodes.
"""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
import vtk

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage, Matrix, Points
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.scene.caption import Caption
from USQualityGuidanceLib.scene.nodes import ensure_node, find_nodes, in_scene, to_vtk
from USQualityGuidanceLib.scene.palette import GREEN, GREY, ORANGE, PURPLE, SKY, WHITE, YELLOW, Colour, unit
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.scene.three_d import shapes
from USQualityGuidanceLib.scene.three_d.fetal_model import phantom_mesh

if TYPE_CHECKING:
    from USQualityGuidanceLib.guidance.directions import Directions, Move
    from USQualityGuidanceLib.guidance.target import Target

WIDEST_GAP_MM = 20.0
_LETTERS_A_LINE = 42
_MODEL = "vtkMRMLModelNode"
_GAP = "Gap to the next landmark (mm)"


@dataclass(frozen=True)
class _Style:
    name: str
    colour: Colour
    opacity: float = 1.0
    lit: bool = True


_STYLES = {
    "fetus": _Style("Fetal model", (236, 200, 180), 0.45),
    "landmarks": _Style("Landmarks", WHITE, 0.35, lit=False),
    "target": _Style("Target plane", GREEN, lit=False),
    "target probe": _Style("Target probe", GREEN, 0.22),
    "probe": _Style("Probe from the image", SKY),
    "outline": _Style("Image outline", SKY, lit=False),
    "image": _Style("Image plane", GREY, lit=False),
    "tracked probe": _Style("Tracked probe", ORANGE),
    "tracked outline": _Style("Tracked image outline", ORANGE, lit=False),
    "arrows": _Style("Directions", YELLOW),
}


class GuidanceDisplay:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._nodes: dict[str, Any] = {}
        self._texture = vtk.vtkTrivialProducer()
        self.directions_label = Caption(stage, (0, 1), 16, in_3d=True)
        self.probe_label = Caption(stage, (0, 0), in_3d=True)
        self.tracked_label = Caption(stage, (1, 0), in_3d=True)
        self.simulated_label = Caption(stage, (1, 1), in_3d=True)

    def node(self, role: str) -> Any:
        """The model node of a part, or None if that has never been shown."""
        if not in_scene(self._nodes.get(role)):
            self._nodes[role] = next(reversed(find_nodes(self._stage.scene, _MODEL, role)), None)
        return self._nodes[role]

    def is_shown(self, role: str) -> bool:
        node = self.node(role)
        return node is not None and node.GetDisplayNode() is not None and bool(node.GetDisplayNode().GetVisibility())

    def show_fetus(self, mesh: Any = None) -> None:
        """`mesh` replaces the model's surface. Without one it stays as it is, and is the phantom's at first."""
        node = self._show("fetus", phantom_mesh if mesh is None else lambda: mesh)
        if mesh is not None:
            node.SetAndObservePolyData(mesh)

    def show_set(self, overview: SetOverview, *, landmarks: bool = True, coverage: bool = False) -> None:
        """The fetus shows only with a set that has been placed on it. `coverage` colours landmarks by their gaps."""
        if overview.placed:
            self.show_fetus()
        else:
            self._hide("fetus")
        if not landmarks and not coverage:
            self._hide("landmarks")
            return
        display = self._draw("landmarks", shapes.dots(overview.positions_mm, overview.gaps_mm, _GAP)).GetDisplayNode()
        sparse = len(overview.positions_mm) <= 1000
        display.SetPointSize((6 if sparse else 3) if coverage else (4 if sparse else 2))
        display.SetOpacity(1.0 if coverage else _STYLES["landmarks"].opacity)
        display.SetScalarVisibility(coverage)
        if coverage:
            display.SetActiveScalar(_GAP, vtk.vtkAssignAttribute.POINT_DATA)
            display.SetAndObserveColorNodeID(self._gap_colours().GetID())
            display.SetScalarRangeFlag(slicer.vtkMRMLDisplayNode.UseManualScalarRange)
            display.SetScalarRange(0, WIDEST_GAP_MM)

    def show_target(self, target: "Target | None") -> None:
        if target is None:
            self._hide("target", "target probe")
        else:
            self._draw("target", shapes.outline(target.image_to_model, target.shape))
            self._place_probe("target probe", target.image_to_model, target.shape, 1.2)

    def show_pose(
        self,
        estimate: PoseEstimate | None,
        shape: Sequence[int] = (),
        pixels: GreyImage | None = None,
        directions: "Directions | None" = None,
        *,
        simulated: bool = False,
    ) -> None:
        """One frame's result, for an image of `shape`. What the estimate lacks is hidden, never left where it was."""
        self._show_seen(estimate, shape, pixels)
        self._show_tracked(estimate, shape)
        self.simulated_label.show("SIMULATED" if simulated and estimate is not None else "", PURPLE)
        self._show_directions(directions)

    def _show_seen(self, estimate: PoseEstimate | None, shape: Sequence[int], pixels: GreyImage | None) -> None:
        if estimate is None or estimate.image_to_model is None:
            self._hide("probe", "outline", "image")
            self.probe_label.show(
                "" if estimate is None else f"No pose: {estimate.state.replace('_', ' ')} image", GREY
            )
            return
        picture = estimate.of_picture(estimate.image_to_model, shape)
        self._place_probe("probe", *picture, 0.0)
        self._draw("outline", shapes.outline(*picture))
        coarse = estimate.state is State.COARSE
        self.probe_label.show("Coarse pose, from the plane's name" if coarse else "Probe, from the image", SKY)
        if pixels is None:
            self._hide("image")
            return
        box = Box.whole(pixels.shape) if estimate.layout is None else estimate.layout.box
        box_to_model = estimate.image_to_model @ geometry.rigid(np.eye(3), (box.left, box.top, 0))
        self._texture.SetOutput(shapes.texture(pixels[box.slices]))
        display = self._draw("image", shapes.quad(box_to_model, (box.height, box.width))).GetDisplayNode()
        display.SetTextureImageDataConnection(self._texture.GetOutputPort())

    def _show_tracked(self, estimate: PoseEstimate | None, shape: Sequence[int]) -> None:
        if estimate is None or estimate.tracked_image_to_model is None:
            self._hide("tracked probe", "tracked outline")
            problem = estimate and estimate.tracker_problem
            self.tracked_label.show(textwrap.fill(problem.words, _LETTERS_A_LINE) if problem else "", ORANGE)
            return
        picture = estimate.of_picture(estimate.tracked_image_to_model, shape)
        self._place_probe("tracked probe", *picture, -0.7)
        self._draw("tracked outline", shapes.outline(*picture))
        self.tracked_label.show("Tracked probe", ORANGE)

    def hide(self, *, fetus: bool = True) -> None:
        """Hides every part, or all but the fetus."""
        self._hide(*(role for role in _STYLES if fetus or role != "fetus"))
        self.forget()

    def forget(self) -> None:
        """Takes the captions away and lets go of the nodes, as before the scene closes."""
        for caption in (self.directions_label, self.probe_label, self.tracked_label, self.simulated_label):
            caption.show("")
        self._nodes.clear()

    def reset_view(self) -> None:
        """Looks at the face from the crown's side, with the fetus lying so that a probe on its head stands upright."""
        view, camera = self._stage.three_d_node, self._stage.camera_node
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        view.SetBackgroundColor(0.07, 0.08, 0.1)
        view.SetBackgroundColor2(0.17, 0.2, 0.25)
        boxes = []
        for role in filter(self.is_shown, _STYLES):
            boxes.append([0.0] * 6)
            self.node(role).GetRASBounds(boxes[-1])
        if camera is None or not boxes:
            return
        low, high = np.min(boxes, axis=0)[::2], np.max(boxes, axis=0)[1::2]
        centre, direction = (low + high) / 2, np.array([-0.33, 0.68, 0.65])
        camera.SetFocalPoint(*centre)
        width, height = self._stage.three_d_renderer.GetSize()
        narrowness = np.clip(1.15 * height / max(width, 1), 1.0, 2.5)
        camera.SetPosition(*(centre + direction * 1.4 * narrowness * max(np.linalg.norm(high - low), 200.0)))
        camera.SetViewUp(-1, 0, 0)
        camera.ResetClippingRange()

    def _show_directions(self, directions: "Directions | None") -> None:
        if directions is None or directions.move is None or directions.bearing is None:
            self._hide("arrows")
        else:
            self._draw("arrows", shapes.arrows(_clear_of_probe(directions.move, directions.bearing.probe_to_model)))
        words = "" if directions is None else textwrap.fill(directions.words, _LETTERS_A_LINE)
        self.directions_label.show(words, GREEN if directions is not None and directions.on_target else YELLOW)

    def _place_probe(self, role: str, image_to_model: Matrix, shape: Sequence[int], grown_mm: float) -> None:
        """The three probes differ a little in size, or their surfaces would flicker where they coincide."""
        node = self._show(role, lambda: shapes.probe(grown_mm, tracked=role == "tracked probe"))
        if node.GetParentTransformNode() is None:
            name = f"{_STYLES[role].name} pose"
            node.SetAndObserveTransformNodeID(
                ensure_node(self._stage.scene, "vtkMRMLLinearTransformNode", role, name).GetID()
            )
        node.GetParentTransformNode().SetMatrixTransformToParent(to_vtk(geometry.probe_to_model(image_to_model, shape)))

    def _draw(self, role: str, mesh: Any) -> Any:
        node = self._show(role, lambda: mesh)
        node.SetAndObservePolyData(mesh)
        return node

    def _show(self, role: str, first_mesh: Callable[[], Any]) -> Any:
        style = _STYLES[role]
        node = self.node(role) or ensure_node(self._stage.scene, _MODEL, role, style.name)
        if node.GetPolyData() is None:
            node.SetAndObservePolyData(first_mesh())
        if node.GetDisplayNode() is None:
            node.CreateDefaultDisplayNodes()
            node.SetSelectable(role == "fetus")
            display = node.GetDisplayNode()
            display.SetColor(unit(style.colour))
            display.SetOpacity(style.opacity)
            display.SetLighting(style.lit)
            display.SetAmbient(0.25 if style.lit else 0.0)
            display.SetDiffuse(0.8 if style.lit else 1.0)
            display.SetBackfaceColorHSVOffset(0, 0, 0)
            display.SetLineWidth(4 if role == "target" else 2)
            display.SetInterpolateTexture(True)
        node.GetDisplayNode().SetVisibility(True)
        return node

    def _hide(self, *roles: str) -> None:
        for role in filter(self.is_shown, roles):
            self.node(role).GetDisplayNode().SetVisibility(False)

    def _gap_colours(self) -> Any:
        node = ensure_node(self._stage.scene, "vtkMRMLProceduralColorNode", "gap colours", "Landmark gaps")
        ramp = vtk.vtkColorTransferFunction()
        for share, colour in ((0.0, SKY), (0.5, WHITE), (1.0, ORANGE)):
            ramp.AddRGBPoint(share * WIDEST_GAP_MM, *unit(colour))
        node.SetAndObserveColorTransferFunction(ramp)
        return node


def _clear_of_probe(move: "Move", probe_to_model: Matrix) -> list[Points]:
    """A move's arrow, shifted out of the probe's body. Where the probe could hide it, there is one on each side."""
    lateral, depth, elevation = probe_to_model[:3, :3].T
    if move.motion == "slide":
        return [move.arrow_mm + np.sign(move.amount) * (30 * lateral if move.axis == 0 else 11 * elevation) - 8 * depth]
    if move.motion == "rotate":
        turn = np.sign(move.amount) * np.linspace(0, 2.0, 12)[:, None]
        arc_mm = 22 * (np.cos(turn) * lateral - np.sin(turn) * elevation)
        return [probe_to_model[:3, 3] - 45 * depth + side * arc_mm for side in (-1, 1)]
    return [move.arrow_mm]
