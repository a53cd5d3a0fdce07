"""A pose that does not depend on the image's resolution.

A plane is (..., 3, 3) in millimetres: the image's centre, and the steps from there to its right and its bottom edge.
The Euclidean distance between two flattened planes is the root mean square distance between their corners.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import median_filter

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Matrix, Points

MIRROR = np.diag([1.0, -1.0, 1.0])
"""Times a plane, it gives the plane of the image flipped left to right: the probe turned by half a turn."""
_NEIGHBOURS = 9
_LEAST_JUMP_MM, _WIDEST_SCAN_MM = 60.0, 2000.0


def plane_of(image_to_model: Matrix, shape: ArrayLike) -> Numbers:
    """`shape` is one (rows, columns), or one for each pose."""
    size = np.asarray(shape)[..., ::-1, None]
    steps = np.swapaxes(image_to_model[..., :3, :2], -1, -2)
    centre = image_to_model[..., :3, 3] + (steps * (size - 1) / 2).sum(axis=-2)
    return np.concatenate([centre[..., None, :], steps * size / 2], axis=-2)


def half_size_mm(plane: Numbers) -> Numbers:
    """Half the width and half the depth."""
    return np.linalg.norm(plane[..., 1:, :], axis=-1)


def top_centre(plane: Numbers) -> Points:
    return plane[..., 0, :] - plane[..., 2, :]


def pose_of(plane: Numbers, half_size: Numbers, shape: Sequence[int]) -> Matrix:
    """The `image_to_model` without shear, and of this size, that lies nearest to one plane."""
    left, _, right = np.linalg.svd((plane[1:] * half_size[:, None]).T, full_matrices=False)
    across, down = (left @ right).T
    spacing = 2 * half_size / (shape[1], shape[0])
    axes = np.stack([across, down, np.cross(across, down)], axis=1)
    return geometry.image_pose(plane[0] - down * spacing[1] * (shape[0] - 1) / 2, axes, spacing, shape)


def find_wild(planes: Numbers) -> NDArray[np.bool_]:
    """Which of one recording's planes no hand can have reached: far from those just before and after, or from all."""
    points = planes.reshape(len(planes), -1)
    jumps_mm = np.linalg.norm(points - median_filter(points, (_NEIGHBOURS, 1), mode="mirror"), axis=1)
    steps_mm = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
    far = np.linalg.norm(points - np.median(points, axis=0), axis=1) > _WIDEST_SCAN_MM
    return far | (jumps_mm > max(_LEAST_JUMP_MM, _NEIGHBOURS * float(np.median(steps_mm))))


def spread_evenly(planes: Numbers, count: int, gap_mm: float = 0.0) -> list[int]:
    """Farthest-point sampling over position and orientation: up to `count` planes, while any is `gap_mm` from all."""
    points = planes.reshape(len(planes), -1)
    points = np.ascontiguousarray((points - points.mean(axis=0)).T, np.float32)
    norms = np.square(points).sum(axis=0)
    nearest = np.full(len(planes), np.inf, np.float32)
    chosen = [int(norms.argmin())]
    while len(chosen) < min(count, len(planes)):
        last = chosen[-1]
        np.minimum(nearest, norms + norms[last] - 2 * points[:, last] @ points, out=nearest)
        nearest[last] = -np.inf
        farthest = int(nearest.argmax())
        if gap_mm and nearest[farthest] < gap_mm**2:
            break
        chosen.append(farthest)
    return sorted(chosen)
