"""A dot on the image where an eye tracker saw the sonographer look."""

from typing import Any

from USQualityGuidanceLib.scene.caption import Caption
from USQualityGuidanceLib.scene.nodes import ensure_node, in_scene
from USQualityGuidanceLib.scene.palette import GREEN, unit
from USQualityGuidanceLib.scene.stage import Stage


class GazeDot:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._node: Any = None
        self.caption = Caption(stage, (1, 0.5))

    def show(self, point: tuple[float, float], label: str, pixel_frame: Any) -> None:
        """`point` is (column, row)."""
        if not in_scene(self._node):
            self._node = self._make_node()
        self._node.SetAndObserveTransformNodeID(pixel_frame.GetID())
        self._node.SetNthControlPointPosition(0, *point, 0.0)
        self._node.SetDisplayVisibility(True)
        self.caption.show("Dot:\n" + label.replace(", ", ",\n"), GREEN)

    def hide(self) -> None:
        if in_scene(self._node):
            self._node.SetDisplayVisibility(False)
        self.caption.show("")

    def _make_node(self) -> Any:
        node = ensure_node(self._stage.scene, "vtkMRMLMarkupsFiducialNode", "recorded gaze", "Recorded gaze")
        node.CreateDefaultDisplayNodes()
        node.AddControlPoint(0.0, 0.0, 0.0)
        node.SetLocked(True)
        node.SetFixedNumberOfControlPoints(True)
        display = node.GetDisplayNode()
        display.SetGlyphType(display.Circle2D)
        display.SetGlyphScale(5)
        display.SetSelectedColor(unit(GREEN))
        display.SetPointLabelsVisibility(False)
        display.SetDisplayableOnlyInView(self._stage.slice_logic.GetSliceNode().GetID())
        for part in (node, display):
            part.SetSaveWithScene(False)  # without its caption, a saved dot would be unexplained
        return node
