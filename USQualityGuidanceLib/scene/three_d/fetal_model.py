"""The fetal model's mesh: the phantom's skin, or a user's own file."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.types import AnyPath, Matrix, Points
from USQualityGuidanceLib.scene.nodes import to_vtk
from USQualityGuidanceLib.scene.three_d import shapes as guidance_shapes
from USQualityGuidanceLib.simulation.anatomy import Fetus

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
MAX_MESH_BYTES = 512 << 20
_STEP_MM = 1.3
_WORST_FIT_MM = 15.0


def phantom_mesh() -> Any:
    """The fetus in whose frame the shipped landmark sets lie."""
    return guidance_shapes.surface(*Fetus().skin(_STEP_MM))


def read_mesh(path: AnyPath, assumed: str = "LPS") -> Any:
    """In RAS. As in Slicer, a file that names its convention is believed; any other is `assumed`, "LPS" or "RAS"."""
    if Path(path).suffix.lower() not in MESH_SUFFIXES:
        raise InputError(path, f"a mesh must be one of {', '.join(MESH_SUFFIXES)}")
    if not Path(path).is_file():
        raise InputError(path, "no such file")
    if Path(path).stat().st_size > MAX_MESH_BYTES:
        raise InputError(path, f"is over {MAX_MESH_BYTES >> 20} MB: reduce it with Slicer's Surface Toolbox")
    storage, model = slicer.vtkMRMLModelStorageNode(), slicer.vtkMRMLModelNode()
    storage.SetCoordinateSystem(storage.GetCoordinateSystemFromString(assumed))
    storage.SetFileName(Path(path).resolve().as_posix())
    if not storage.ReadData(model) or model.GetPolyData() is None or not model.GetPolyData().GetNumberOfCells():
        raise InputError(path, "holds no surface that can be read")
    normals = vtk.vtkPolyDataNormals()
    normals.SetInputData(model.GetPolyData())
    normals.SplittingOff()
    normals.Update()
    return normals.GetOutput()


def aligned_mesh(mesh: Any, clicked_mm: Points) -> tuple[Any, float]:
    """Moved and scaled so that these points meet the phantom's `skin_points_mm`; and the distance left, in mm."""
    wanted_mm = np.array(list(Fetus().skin_points_mm.values()))
    if not np.ptp(clicked_mm, axis=0).any():
        raise UsageError("The four points are all in one place.")
    mesh_to_model = geometry.fit_rigid(clicked_mm, wanted_mm, scaled=True)
    left_mm = geometry.transform_points(mesh_to_model, clicked_mm) - wanted_mm
    error_mm = float(np.sqrt(np.square(left_mm).sum(axis=1).mean()))
    if error_mm > _WORST_FIT_MM:
        raise UsageError(f"The points fit a head only to {error_mm:.0f} mm. Were the left and right ears swapped?")
    return moved_mesh(mesh, mesh_to_model), error_mm


def moved_mesh(mesh: Any, matrix: Matrix) -> Any:
    transform, mover = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
    transform.SetMatrix(to_vtk(matrix))
    mover.SetTransform(transform)
    mover.SetInputData(mesh)
    mover.Update()
    return mover.GetOutput()
