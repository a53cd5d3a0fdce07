"""Reading a 3D volume to reslice."""

import nrrd
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath, Matrix

MAX_VOXELS = 512**3


def read_volume(path: AnyPath) -> tuple[NDArray[np.generic], Matrix]:
    """The voxels, indexed (i, j, k), and `ijk_to_ras`."""
    try:
        voxels, header = nrrd.read(str(path))
    except nrrd.NRRDError as error:
        raise InputError(path, f"not a readable NRRD volume ({error})") from error
    ijk_to_lps = geometry.rigid(np.asarray(header["space directions"]).T, header["space origin"])
    return voxels, np.diag([-1.0, -1.0, 1.0, 1.0]) @ ijk_to_lps
