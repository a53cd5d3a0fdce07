"""Finding our nodes in a scene, and moving pixels and poses in and out of them."""

from typing import Any

import numpy as np
import slicer.util
import vtk

from USQualityGuidanceLib.core.types import GreyImage, Matrix

ROLE = "USQualityGuidance.Role"

UPRIGHT: Matrix = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Puts pixel (0, 0) of an untracked image at the top left of an axial view."""


def nodes_of_class(scene: Any, class_name: str) -> list[Any]:
    return [scene.GetNthNodeByClass(n, class_name) for n in range(scene.GetNumberOfNodesByClass(class_name))]


def find_nodes(scene: Any, class_name: str, role: str) -> list[Any]:
    """Roles, unlike names and IDs, survive renaming, saving and importing."""
    return [node for node in nodes_of_class(scene, class_name) if node.GetAttribute(ROLE) == role]


def ensure_node(scene: Any, class_name: str, role: str, name: str) -> Any:
    """The node with this role, added if the scene has none."""
    if found := find_nodes(scene, class_name, role):
        return found[-1]
    node = scene.AddNewNodeByClass(class_name, name)
    node.SetAttribute(ROLE, role)
    return node


def upright(pixel_aspect: float) -> Matrix:
    """`UPRIGHT`, for pixels that are not square."""
    return UPRIGHT @ np.diag([pixel_aspect, 1.0, 1.0, 1.0])


def in_scene(node: Any) -> bool:
    """False once the node has been deleted, or its scene closed."""
    return node is not None and node.GetScene() is not None and bool(node.GetScene().IsNodePresent(node))


def remove_nodes(*nodes: Any) -> None:
    """Removes the nodes, with their display and storage nodes."""
    for node in filter(in_scene, nodes):
        scene = node.GetScene()
        parts = [
            node.GetNthNodeReference(role, n)
            for role in ("display", "storage")
            for n in range(node.GetNumberOfNodeReferences(role))
        ]
        scene.RemoveNode(node)
        for part in filter(in_scene, parts):
            scene.RemoveNode(part)


def to_vtk(matrix: Matrix) -> Any:
    return slicer.util.vtkMatrixFromArray(np.asarray(matrix, float))


def from_vtk(matrix: Any) -> Matrix:
    return slicer.util.arrayFromVTKMatrix(matrix)


def set_pixels(volume: Any, pixels: GreyImage) -> None:
    """Copies one image into a scalar volume node."""
    slicer.util.updateVolumeFromArray(volume, pixels[None])


def show_as_grey(volume: Any) -> None:
    """Fixes the window at 0-255: an automatic one flickers from frame to frame, and costs time at each."""
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)


def ijk_to_ras(volume: Any) -> Matrix:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return from_vtk(matrix)


def to_parent(transform: Any) -> Matrix:
    return slicer.util.arrayFromTransformMatrix(transform)


def pixel_to_world(volume: Any) -> Matrix:
    """(column, row, 0, 1) of a volume node to the scene's frame, through its parent transforms."""
    to_world = vtk.vtkMatrix4x4()
    parent = volume.GetParentTransformNode()
    if parent is not None and parent.IsTransformToWorldLinear():
        parent.GetMatrixTransformToWorld(to_world)
    return from_vtk(to_world) @ ijk_to_ras(volume)


def with_thickness(image_pose: Matrix) -> Matrix | None:
    """The same pose of a 2D image, with a third axis along its normal; None if the image has no area.

    A calibration may leave that axis at zero, and Slicer cannot show what it cannot invert.
    """
    normal = np.cross(image_pose[:3, 0], image_pose[:3, 1])
    area = float(np.linalg.norm(normal))
    if not np.isfinite(image_pose).all() or area < 1e-12:
        return None
    result = image_pose.copy()
    result[:3, 2] = normal / np.sqrt(area)
    return result
