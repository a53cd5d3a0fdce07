"""Reading a 3D volume to reslice, from NRRD or MetaImage."""

from pathlib import Path

import nrrd
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.formats.sequence_header import read_header

MAX_VOXELS = 512**3
_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_SIGNS_TO_RAS = {
    "left-posterior-superior": (-1, -1, 1),
    "lps": (-1, -1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
}


def read_volume(path: AnyPath) -> tuple[NDArray[np.generic], Matrix]:
    """The voxels, indexed (i, j, k), and `ijk_to_ras`."""
    if not Path(path).is_file():
        raise InputError(path, "no such file")
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(path, f"a volume must be one of {', '.join(_SUFFIXES)}; Slicer saves any volume as these")
    header = read_header(Path(path))
    raster = header.raster
    sizes = (raster.width, raster.height, raster.count)
    # PLUS calls the last axis a list in its volumes too, so only the frames' own fields tell a sequence apart.
    if header.frame_fields or any(key.endswith("indexvalues") for key in header.fields):
        raise InputError(path, "is a sequence of 2D frames, not a 3D volume")
    if min(sizes) < 2 or raster.channels != 1:
        raise InputError(path, "is not a grey 3D volume")
    if np.prod(sizes, dtype=float) > MAX_VOXELS:
        raise InputError(path, f"has {' x '.join(map(str, sizes))} voxels, and the limit is {MAX_VOXELS:,} in all")
    try:
        ijk_to_ras = _placement(header.fields)
    except ValueError as error:
        raise InputError(path, f"does not give its voxels' size and place: {error}") from error
    raster.check_length(may_run_on=True)
    voxels = np.stack(list(raster.read(range(raster.count))))[..., 0].T
    voxels = np.nan_to_num(voxels, copy=False, posinf=0, neginf=0)
    if voxels.min() == voxels.max():
        raise InputError(path, "is blank: all its voxels have one value")
    return voxels, ijk_to_ras


def _placement(fields: dict[str, str]) -> Matrix:
    def numbers(*keys: str, default: str = "") -> NDArray[np.float64]:
        return np.array(next((fields[key] for key in keys if key in fields), default).split(), dtype=float)

    if "spacedirections" in fields:
        try:
            steps = nrrd.parse_matrix(fields["spacedirections"].replace(", ", ","), float)
            origin = nrrd.parse_vector(fields.get("spaceorigin", "(0,0,0)"), float)
        except nrrd.NRRDError as error:
            raise ValueError(error) from error
    else:
        spacing = numbers("elementspacing", "elementsize", "spacings")
        if len(spacing) != 3:
            raise ValueError("its header has no spacing for each of three axes")
        directions = numbers("transformmatrix", "rotation", "orientation", default="1 0 0 0 1 0 0 0 1")
        steps = directions.reshape(3, 3) * spacing[:, None]
        origin = numbers("offset", "position", "origin", default="0 0 0")
    # As in ITK and Slicer, a file that names no anatomical space is in LPS.
    signs = np.array(_SIGNS_TO_RAS.get(fields.get("space", "").lower(), _SIGNS_TO_RAS["lps"]))
    ijk_to_ras = geometry.rigid(signs[:, None] * steps.reshape(3, 3).T, signs * origin)
    if not np.isfinite(ijk_to_ras).all() or abs(np.linalg.det(ijk_to_ras)) < 1e-9:
        raise ValueError("its axes do not span a volume")
    return ijk_to_ras
