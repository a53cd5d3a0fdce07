"""A heat map in the slice view's foreground layer."""

from typing import Any

import numpy as np

from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.scene.nodes import (
    ROLE,
    ensure_node,
    in_scene,
    nodes_of_class,
    set_pixels,
    show_as_grey,
    to_vtk,
)
from USQualityGuidanceLib.scene.stage import Stage

OPACITY = 0.6

# Slice views take a colour's alpha as on or off. So the table starts at black, and is added to the image.
_LEVELS = (0, 40, 110, 190, 255)
_COLOURS = np.array([(0, 0, 0), (0, 0, 0), (0.55, 0.08, 0.2), (1, 0.42, 0), (1, 0.85, 0.1)])


class GazeOverlay:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._volume: Any = None
        self._users_layer: tuple[str | None, float, int] | None = None

    def show(self, heat: GreyImage, shape: tuple[int, int], pixel_frame: Any) -> None:
        """Stretches `heat` over an image of `shape` whose pixels `pixel_frame` places."""
        if not in_scene(self._volume):
            self._volume = self._make_volume()
        scale = np.array([shape[1] / heat.shape[1], shape[0] / heat.shape[0]])
        heat_to_pixel = np.diag([*scale, 1.0, 1.0])
        heat_to_pixel[:2, 3] = (scale - 1) / 2  # the two grids share their outer edges, not their first centres
        before = self._volume.StartModify()
        self._volume.SetIJKToRASMatrix(to_vtk(heat_to_pixel))
        self._volume.SetAndObserveTransformNodeID(pixel_frame.GetID())
        set_pixels(self._volume, heat)
        self._volume.EndModify(before)
        layers = self._stage.slice_logic.GetSliceCompositeNode()
        if layers.GetForegroundVolumeID() != self._volume.GetID():
            self._users_layer = (layers.GetForegroundVolumeID(), layers.GetForegroundOpacity(), layers.GetCompositing())
            _set_layer(layers, self._volume.GetID(), OPACITY, layers.Add)

    def blank(self) -> None:
        """Shows nothing, but keeps the layer and the opacity that the user gave it."""
        if in_scene(self._volume):
            set_pixels(self._volume, np.zeros(self._volume.GetImageData().GetDimensions()[1::-1], np.uint8))

    def release(self) -> None:
        """Gives the foreground layer back as it was found."""
        scene = self._stage.scene  # the views themselves may be gone, as when Slicer quits
        for layers in nodes_of_class(scene, "vtkMRMLSliceCompositeNode"):
            shown = scene.GetNodeByID(layers.GetForegroundVolumeID() or "")
            if shown is not None and shown.GetAttribute(ROLE) == "gaze":
                _set_layer(layers, *(self._users_layer or (None, 0.0, layers.Alpha)))
        self._users_layer = None

    def _make_volume(self) -> Any:
        scene = self._stage.scene
        table = ensure_node(scene, "vtkMRMLColorTableNode", "gaze", "Gaze colours")
        table.SetTypeToUser()
        table.SetHideFromEditors(False)  # hidden nodes are not saved
        table.SetNumberOfColors(256)
        before = table.StartModify()
        colours = np.column_stack([np.interp(np.arange(256), _LEVELS, channel) for channel in _COLOURS.T])
        for level, colour in enumerate(colours):
            table.SetColor(level, str(level), *colour, 1.0)
        table.EndModify(before)
        table.GetLookupTable().SetTableRange(0, 255)
        volume = ensure_node(scene, "vtkMRMLScalarVolumeNode", "gaze", "Gaze")
        show_as_grey(volume)
        volume.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
        return volume


def _set_layer(layers: Any, volume_id: str | None, opacity: float, compositing: int) -> None:
    before = layers.StartModify()
    layers.SetForegroundVolumeID(volume_id)
    layers.SetForegroundOpacity(opacity)
    layers.SetCompositing(compositing)
    layers.EndModify(before)
