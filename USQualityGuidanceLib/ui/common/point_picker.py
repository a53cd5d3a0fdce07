"""Asks the user for one click in a view."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer

from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.scene.nodes import in_scene, remove_nodes
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.ui.common.qt import timer


class PointPicker:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._observers = Observers()
        self.node: Any = None
        self._on_point: Callable[[Points], None] = lambda _: None
        # The markups node cannot be removed while it is still announcing its point.
        self._answer = timer(0, self._deliver, once=True)

    def ask(self, name: str, on_point: Callable[[Points], None], *, in_3d: bool) -> None:
        """`on_point` gets the click in the scene's frame. Any earlier question is dropped."""
        self.cancel()
        stage, self._on_point = self._stage, on_point
        self.node = stage.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
        self.node.CreateDefaultDisplayNodes()
        view = stage.three_d_node if in_3d else stage.slice_logic.GetSliceNode()
        self.node.GetDisplayNode().AddViewNodeID(view.GetID())
        for node in (self.node, self.node.GetDisplayNode()):
            node.SetSaveWithScene(False)
        self._observers.add(self.node, slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent, self._answer.start)
        stage.place_points(self.node)

    def cancel(self) -> None:
        self._answer.stop()
        self._observers.clear()
        if self.node is not None:
            self._stage.place_points(None)
        remove_nodes(self.node)
        self.node = None

    def _deliver(self) -> None:
        if in_scene(self.node) and self.node.GetNumberOfDefinedControlPoints():
            point_mm = np.array(self.node.GetNthControlPointPositionWorld(0))
            self.cancel()
            self._on_point(point_mm)
