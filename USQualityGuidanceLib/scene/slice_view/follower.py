"""Keeps the slice view in the plane of one image, upright, wherever the probe goes."""

from typing import Any

import numpy as np
import slicer
import vtk

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.scene.nodes import (
    ensure_node,
    from_vtk,
    in_scene,
    pixel_to_world,
    to_parent,
    to_vtk,
    with_thickness,
)
from USQualityGuidanceLib.scene.stage import Stage

_MARGIN = 1.02


class SliceFollower:
    """The user's pan and zoom stay until the image's or the view's size changes."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._observers = Observers()
        self.volume: Any = None
        self._pixel_frame: Any = None
        self._fitted: tuple[float, ...] = ()
        self._settled: tuple[Any, ...] = ()
        self._moving = False

    @property
    def pixel_frame(self) -> Any:
        """A transform node. What is put under it, at (column, row, 0), stays on the image."""
        if not in_scene(self._pixel_frame):
            self._pixel_frame = ensure_node(self._stage.scene, "vtkMRMLLinearTransformNode", "pixels", "PixelToWorld")
        return self._pixel_frame

    @property
    def shape(self) -> tuple[int, int] | None:
        """The image's rows and columns."""
        image = None if self.volume is None else self.volume.GetImageData()
        return None if image is None or image.GetNumberOfPoints() == 0 else image.GetDimensions()[1::-1]

    def follow(self, volume: Any) -> None:
        self._observers.clear()
        self.volume, self._fitted, self._settled = volume, (), ()
        if volume is None:
            return
        self._stage.slice_logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        moved = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
        for event in (vtk.vtkCommand.ModifiedEvent, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, moved):
            self._observers.add(volume, event, self._update)
        # The view may be resized, or stepped by the mouse wheel off an image that is one slice thick. A slice node
        # cannot be corrected from its own events, so that is done just before each drawing.
        self._observers.add(self._stage.slice_renderer, vtk.vtkCommand.StartEvent, self._update)
        self._update()

    def _update(self) -> None:
        shape, scene = self.shape, self._stage.scene
        if self._moving or shape is None or scene.IsBatchProcessing() or not in_scene(self.volume):
            return
        # One new frame raises several events, and all but the first find nothing to do.
        raw = pixel_to_world(self.volume)
        if self._state(raw, shape) == self._settled or (pose := with_thickness(raw)) is None:
            return
        self._moving = True
        try:
            if not np.array_equal(to_parent(self.pixel_frame), pose):
                self.pixel_frame.SetMatrixTransformToParent(to_vtk(pose))
            if self._stage.slice_logic.GetSliceCompositeNode().GetBackgroundVolumeID() == self.volume.GetID():
                self._aim(pose, shape)
            self._settled = self._state(raw, shape)
        finally:
            self._moving = False

    def _state(self, pose: Matrix, shape: tuple[int, int]) -> tuple[Any, ...]:
        logic = self._stage.slice_logic
        nodes = (logic.GetSliceNode(), logic.GetSliceCompositeNode(), self.pixel_frame)
        return pose.tobytes(), shape, *(node.GetMTime() for node in nodes)

    def _aim(self, pose: Matrix, shape: tuple[int, int]) -> None:
        node = self._stage.slice_logic.GetSliceNode()
        spacing = np.linalg.norm(pose[:3, :3], axis=0)
        right, normal = pose[:3, 0] / spacing[0], pose[:3, 2] / spacing[2]
        slice_to_ras = np.eye(4)
        slice_to_ras[:3, :3] = np.column_stack([right, np.cross(right, normal), normal])
        slice_to_ras[:, 3] = pose @ ((shape[1] - 1) / 2, (shape[0] - 1) / 2, 0, 1)
        width, height = node.GetDimensions()[:2]
        sizes = (width, height, shape[1] * spacing[0], shape[0] * spacing[1])
        refit = not self._fitted or not np.allclose(sizes, self._fitted, rtol=0.01)
        if not refit and np.array_equal(from_vtk(node.GetSliceToRAS()), slice_to_ras):
            return
        before = node.StartModify()
        node.GetSliceToRAS().DeepCopy(to_vtk(slice_to_ras))
        if refit and width and height:
            self._fitted = sizes
            mm_per_dot = _MARGIN * max(sizes[2] / width, sizes[3] / height)
            node.SetFieldOfView(width * mm_per_dot, height * mm_per_dot, node.GetFieldOfView()[2])
            node.SetSliceOrigin(0, 0, 0)
        node.UpdateMatrices()
        node.EndModify(before)
