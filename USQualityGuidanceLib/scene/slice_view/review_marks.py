"""A frame's marked points, as a markups node that stays on the image."""

from collections.abc import Sequence
from typing import Any

import slicer

from USQualityGuidanceLib.scene.events import Observers, Signal
from USQualityGuidanceLib.scene.nodes import in_scene, remove_nodes
from USQualityGuidanceLib.scene.palette import Colour, unit
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.stage import Stage

Point = tuple[float, float]


class FrameMarks:
    """Points are (column, row). The node is no part of a saved scene: the ratings hold them."""

    def __init__(self, stage: Stage, display: SliceDisplay, name: str, colour: Colour) -> None:
        self._stage, self._display, self._name, self._colour = stage, display, name, colour
        self.node: Any = None
        self.edited = Signal()
        """The user has placed, moved or deleted a point."""
        self._observers = Observers()
        self._filling = False

    @property
    def points(self) -> list[Point]:
        if not in_scene(self.node):
            return []
        placed = [
            number
            for number in range(self.node.GetNumberOfControlPoints())
            if self.node.GetNthControlPointPositionStatus(number) == slicer.vtkMRMLMarkupsNode.PositionDefined
        ]
        return [tuple(self.node.GetNthControlPointPosition(number))[:2] for number in placed]

    def show(self, points: Sequence[Point], *, locked: bool) -> None:
        self.stop_placing()
        if list(points) != self.points:
            self._ensure_node()
            self._filling = True
            self.node.RemoveAllControlPoints()
            for column, row in points:
                self.node.AddControlPoint([column, row, 0.0])
            self._filling = False
        if in_scene(self.node) and bool(self.node.GetLocked()) != locked:
            self.node.SetLocked(locked)

    def start_placing(self) -> None:
        """The next click in the view places one point."""
        self._ensure_node()
        self.node.SetLocked(False)
        self._stage.place_points(self.node)

    def stop_placing(self) -> None:
        selection, interaction = self._stage.app_logic.GetSelectionNode(), self._stage.app_logic.GetInteractionNode()
        ours = in_scene(self.node) and selection.GetActivePlaceNodeID() == self.node.GetID()
        if ours and interaction.GetCurrentInteractionMode() == interaction.Place:
            self._filling = True  # Slicer now removes the point that followed the mouse.
            self._stage.place_points(None)
            self._filling = False

    def close(self) -> None:
        self._observers.clear()
        self.stop_placing()
        remove_nodes(self.node)
        self.node = None

    def _ensure_node(self) -> None:
        if in_scene(self.node):
            return
        self._observers.clear()
        self.node = self._stage.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", self._name)
        self.node.CreateDefaultDisplayNodes()
        self.node.SetAndObserveTransformNodeID(self._display.follower.pixel_frame.GetID())
        look = self.node.GetDisplayNode()
        look.SetSelectedColor(unit(self._colour))
        look.SetPointLabelsVisibility(False)
        look.SetVisibility3D(False)
        for node in (self.node, look):
            node.SetSaveWithScene(False)
        kind = slicer.vtkMRMLMarkupsNode
        for event in (kind.PointPositionDefinedEvent, kind.PointEndInteractionEvent, kind.PointRemovedEvent):
            self._observers.add(self.node, event, self._note_edit)

    def _note_edit(self) -> None:
        if not self._filling and in_scene(self.node):
            self.edited.emit()
