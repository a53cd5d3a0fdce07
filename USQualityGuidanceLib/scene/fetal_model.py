"""The fetal model's mesh: the phantom's skin, or a user's own file."""

from pathlib import Path
from typing import Any

import slicer
import vtk

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.scene import guidance_shapes
from USQualityGuidanceLib.scene.nodes import to_vtk
from USQualityGuidanceLib.simulation.anatomy import Fetus

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp")
MAX_MESH_BYTES = 512 << 20
_STEP_MM = 1.3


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


def moved_mesh(mesh: Any, transform: Matrix) -> Any:
    matrix, mover = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
    matrix.SetMatrix(to_vtk(transform))
    mover.SetTransform(matrix)
    mover.SetInputData(mesh)
    mover.Update()
    return mover.GetOutput()
