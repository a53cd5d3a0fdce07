"""What scene code needs of whoever shows the scene."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any


class Layout(Enum):
    SLICE = auto()
    SLICE_AND_3D = auto()


class Stage(ABC):
    """A MRML scene with one slice view and one 3D view: desktop Slicer's, or those of `OffscreenStage`."""

    scene: Any
    app_logic: Any

    @property
    @abstractmethod
    def slice_logic(self) -> Any: ...

    @property
    @abstractmethod
    def slice_renderer(self) -> Any: ...

    @property
    @abstractmethod
    def three_d_node(self) -> Any: ...

    @property
    @abstractmethod
    def three_d_renderer(self) -> Any: ...

    @abstractmethod
    def request_render(self) -> None:
        """Asks for the views to be drawn soon. Only changes to plain VTK actors need it; MRML nodes ask themselves."""

    @abstractmethod
    def set_layout(self, layout: Layout) -> None: ...

    def logic(self, module: str) -> Any:
        """The logic of Sequences, Markups, Models, Volumes, Tables, Cameras or Colors."""
        return self.app_logic.GetModuleLogic(module)

    @property
    def camera_node(self) -> Any:
        return self.logic("Cameras").GetViewActiveCameraNode(self.three_d_node)

    def place_points(self, markups: Any, *, keep_placing: bool = False) -> None:
        """The user's next click in a view adds a point to this markups node. None ends the placing."""
        interaction = self.app_logic.GetInteractionNode()
        if markups is None:
            interaction.SwitchToViewTransformMode()
            return
        self.logic("Markups").SetActiveList(markups)
        interaction.SetPlaceModePersistence(keep_placing)
        interaction.SetCurrentInteractionMode(interaction.Place)
