"""The meshes of the 3D view, as `vtkPolyData` in millimetres."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import vtk
from numpy.typing import NDArray
from vtk.util.numpy_support import numpy_to_vtk

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix, Points
from USQualityGuidanceLib.simulation.solids import ellipsoid, rod

_TEXTURE_PIXELS = 320


def _output(algorithm: Any) -> Any:
    algorithm.Update()
    return algorithm.GetOutput()


def _points(points_mm: Points) -> Any:
    points, mesh = vtk.vtkPoints(), vtk.vtkPolyData()
    points.SetData(numpy_to_vtk(np.asarray(points_mm, np.float32).reshape(-1, 3), deep=True))
    mesh.SetPoints(points)
    return mesh


def _image(values: NDArray[np.generic]) -> Any:
    """`values` is indexed (z, y, x, channel)."""
    image = vtk.vtkImageData()
    image.SetDimensions(*values.shape[2::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.reshape(-1, values.shape[3]), deep=True))
    return image


def _lines(lines_mm: Sequence[Points]) -> Any:
    mesh, cells, first = _points(np.concatenate(lines_mm)), vtk.vtkCellArray(), 0
    for line_mm in lines_mm:
        cells.InsertNextCell(len(line_mm), list(range(first, first + len(line_mm))))
        first += len(line_mm)
    mesh.SetLines(cells)
    return mesh


def surface(field: Floats, index_to_model: Matrix) -> Any:
    """Where a grid indexed (x, y, z), along the model's axes, passes from negative inside to positive outside."""
    image = _image(-field.T[..., None])
    image.SetSpacing(*np.diag(index_to_model)[:3])
    image.SetOrigin(*index_to_model[:3, 3])
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.0)
    contour.ComputeScalarsOff()
    return _output(contour)


def probe(grown_mm: float = 0.0, *, tracked: bool = False) -> Any:
    """In the probe's own frame (lateral, depth, elevation), with its face at the origin and a knob on its marker.

    A tracked one carries three balls, which still show when it coincides with another probe.
    """
    x, y, z = (axis.astype(np.float32) for axis in np.ogrid[-32:33:2, -92:6:2, -14:15:2])
    half_width = np.interp(y, (-70, -34, -12, 0), (7, 10, 24, 27)).astype(np.float32)
    half_thickness = np.interp(y, (-70, -34, -12, 0), (6, 8, 9, 6)).astype(np.float32)
    sides = np.sqrt(np.hypot(np.square(x / half_width), np.square(z / half_thickness)))
    field = np.maximum((sides - 1) * half_thickness, np.maximum(y + x * x / 200, -70 - y))
    balls_mm = [(22, -19, 0), *([(-15, -72, 0), (15, -72, 0), (0, -84, 0)] if tracked else [])]
    for ball in balls_mm:
        field = np.minimum(field, ellipsoid(ball, 5.0).distance(x, y, z))
        if tracked:
            field = np.minimum(field, rod((0, -66 if ball[1] < -60 else -19, 0), ball, 2.4).distance(x, y, z))
    return surface(field - grown_mm, geometry.rigid(np.eye(3) * 2, (-32, -92, -14)))


def outline(image_to_model: Matrix, shape: Sequence[int]) -> Any:
    return _lines([geometry.corners(image_to_model, shape)[[0, 1, 2, 3, 0]]])


def arrows(lines_mm: Sequence[Points]) -> Any:
    """Along lines, each with its head beyond the last point."""
    pieces, radii_mm = [], []
    for line_mm in lines_mm:
        heading = line_mm[-1] - line_mm[-2]
        pieces += [line_mm, np.array([line_mm[-1], line_mm[-1] + 11 * heading / np.linalg.norm(heading)])]
        radii_mm += [2.0] * len(line_mm) + [5.0, 0.05]
    lines, tubes = _lines(pieces), vtk.vtkTubeFilter()
    lines.GetPointData().SetScalars(numpy_to_vtk(np.array(radii_mm), deep=True))
    tubes.SetInputData(lines)
    tubes.SetVaryRadiusToVaryRadiusByAbsoluteScalar()
    tubes.SetNumberOfSides(12)
    tubes.CappingOn()
    mesh = _output(tubes)
    mesh.GetPointData().SetScalars(None)
    return mesh


def quad(image_to_model: Matrix, shape: Sequence[int]) -> Any:
    """The image's rectangle, with the coordinates that put a `texture` on it."""
    top_left, top_right, _, bottom_left = geometry.corners(image_to_model, shape)
    plane = vtk.vtkPlaneSource()
    plane.SetOrigin(*top_left)
    plane.SetPoint1(*top_right)
    plane.SetPoint2(*bottom_left)
    return _output(plane)


def texture(pixels: GreyImage) -> Any:
    """Reduced, and clear outside the fan."""
    step = -(-max(pixels.shape) // _TEXTURE_PIXELS)
    grey = pixels[::step, ::step]
    return _image(np.stack([grey, grey, grey, (grey > 0) * np.uint8(255)], axis=-1)[None])


def dots(points_mm: Points, values: NDArray[np.floating] | None = None, name: str = "") -> Any:
    """Points to draw as they are, each with a named value."""
    vertices = vtk.vtkVertexGlyphFilter()
    vertices.SetInputData(_points(points_mm))
    mesh = _output(vertices)
    if values is not None:
        scalars = numpy_to_vtk(np.asarray(values, np.float32), deep=True)
        scalars.SetName(name)
        mesh.GetPointData().SetScalars(scalars)
    return mesh
