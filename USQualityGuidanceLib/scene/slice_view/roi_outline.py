"""The region of interest as a closed curve whose points the user can drag."""

from typing import Any

import numpy as np
import slicer

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.scene.events import Observers, Signal
from USQualityGuidanceLib.scene.nodes import ensure_node, find_nodes, in_scene
from USQualityGuidanceLib.scene.palette import SKY, unit
from USQualityGuidanceLib.scene.stage import Stage

_CURVE = "vtkMRMLMarkupsClosedCurveNode"


class RoiOutline:
    def __init__(self, stage: Stage, role: str = "roi", name: str = "Region of interest") -> None:
        self._stage, self._role, self._name = stage, role, name
        self._observers = Observers()
        self._shown: Roi | None = None
        self.node: Any = None
        self.grabbed = Signal()
        """The user has taken hold of a point."""

    def show(self, roi: Roi, pixel_frame: Any) -> None:
        if not in_scene(self.node):
            self._make_node()
        if roi != self._shown:
            self._shown = roi
            self._set_points(roi)
        self.node.SetAndObserveTransformNodeID(pixel_frame.GetID())
        self.node.SetDisplayVisibility(True)

    def hide(self) -> None:
        for node in [self.node] if in_scene(self.node) else find_nodes(self._stage.scene, _CURVE, self._role):
            node.SetDisplayVisibility(False)

    def points(self) -> tuple[tuple[float, float], ...]:
        """As (column, row)."""
        positions = (self.node.GetNthControlPointPosition(n) for n in range(self.node.GetNumberOfControlPoints()))
        return tuple((position[0], position[1]) for position in positions)

    def forget(self) -> None:
        self.hide()
        self._observers.clear()
        self.node = self._shown = None

    def _set_points(self, roi: Roi) -> None:
        points, node = np.pad(roi.outline(), ((0, 0), (0, 1))).tolist(), self.node
        before = node.StartModify()
        if node.GetNumberOfControlPoints() != len(points):
            node.SetFixedNumberOfControlPoints(False)
            node.RemoveAllControlPoints()
            for point in points:
                node.AddControlPoint(point)
            node.SetFixedNumberOfControlPoints(True)
        for number, point in enumerate(points):
            node.SetNthControlPointPosition(number, *point)
        (node.SetCurveTypeToLinear if roi.shape == "sector" else node.SetCurveTypeToCardinalSpline)()
        node.EndModify(before)

    def _make_node(self) -> None:
        self._observers.clear()
        self._shown = None
        self.node = ensure_node(self._stage.scene, _CURVE, self._role, self._name)
        self.node.CreateDefaultDisplayNodes()
        display = self.node.GetDisplayNode()
        display.SetSelectedColor(unit(SKY))
        display.SetGlyphScale(1.6)
        display.SetLineThickness(0.25)
        display.SetFillVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetDisplayableOnlyInView(self._stage.slice_logic.GetSliceNode().GetID())
        self._observers.add(self.node, slicer.vtkMRMLMarkupsNode.PointStartInteractionEvent, self._grab)

    def _grab(self) -> None:
        self._shown = None
        self.grabbed.emit()
