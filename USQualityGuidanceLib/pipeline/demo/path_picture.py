"""Draws the demo's probe path over the fetus, with no need of Slicer or OpenGL."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats, Matrix, Points
from USQualityGuidanceLib.pipeline.demo.result import DemoResult
from USQualityGuidanceLib.simulation.anatomy import Fetus

_SIZE_PX = 640
_PX_PER_MM = 5.0
_CENTRE_MM = np.array([0.0, 0.0, -12.0])
_SKIN, _ESTIMATE, _TRUTH, _TARGET = (236, 205, 184), (0, 114, 178), (60, 66, 74), (204, 121, 167)


@dataclass(frozen=True)
class View:
    """Looks along one axis of the model frame."""

    name: str
    right: tuple[int, int, int]
    up: tuple[int, int, int]

    def pixels(self, points_mm: Points) -> Points:
        """(column, row) in the picture."""
        axes = np.array([self.right, np.negative(self.up)])
        return (points_mm - _CENTRE_MM) @ axes.T * _PX_PER_MM + _SIZE_PX / 2


VIEWS = (
    View("The probe's path, from the front", right=(-1, 0, 0), up=(0, 0, 1)),
    View("The probe's path, from the left", right=(0, -1, 0), up=(0, 0, 1)),
)


def draw_path(result: DemoResult, view: View) -> NDArray[np.uint8]:
    """An RGB picture of the estimated and the true path, the last image's edges and the target plane's."""
    picture = _shaded_fetus(view)

    def draw(points_mm: Points, colour: tuple[int, int, int], width_px: int, *, closed: bool = False) -> None:
        cv2.polylines(picture, [view.pixels(points_mm).round().astype(np.int32)], closed, colour, width_px, cv2.LINE_AA)

    found = np.array([pose.image_to_model for pose in result.poses if pose.image_to_model is not None])
    draw(geometry.corners(result.target.image_to_model, result.target.shape), _TARGET, 7, closed=True)
    draw(geometry.probe_position(result.truth.image_to_model, result.shape), _TRUTH, 4)
    if len(found):
        path_mm = geometry.probe_position(found, result.shape)
        draw(path_mm, _ESTIMATE, 2)
        draw(geometry.corners(found[-1], result.shape), _ESTIMATE, 2, closed=True)
        cv2.circle(picture, view.pixels(path_mm[-1]).round().astype(int).tolist(), 7, _ESTIMATE, -1, cv2.LINE_AA)
    return picture


@cache
def _skin() -> tuple[Floats, Matrix]:
    return Fetus().skin(step_mm=1.2)


def _shaded_fetus(view: View) -> NDArray[np.uint8]:
    """The skin nearest the viewer, lit from the viewer's side."""
    distances, index_to_model = _skin()
    on_skin = np.argwhere((distances < 0) & (distances > -4))
    normals = np.column_stack([slope[tuple(on_skin.T)] for slope in np.gradient(distances)])
    points_mm = geometry.transform_points(index_to_model, on_skin)
    towards_viewer = np.cross(view.right, view.up)
    light = 0.55 + 0.45 * np.abs(normals @ towards_viewer) / (np.linalg.norm(normals, axis=1) + 1e-6)

    picture = np.full((_SIZE_PX, _SIZE_PX, 3), 255, np.uint8)
    centres = view.pixels(points_mm).round().astype(int)
    for point in np.argsort(points_mm @ towards_viewer):
        cv2.circle(picture, centres[point].tolist(), 5, np.multiply(_SKIN, light[point]).tolist(), -1)
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 2.5), np.uint8)
