"""Poses of images in space.

`image_to_model` maps pixel (column, row, 0, 1) to millimetres. `shape` is (rows, columns), as `pixels.shape`.
Functions that take poses or points also take stacks of them, on leading axes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from USQualityGuidanceLib.core.types import Matrix, Points

Numbers = NDArray[np.float64]


def transform_points(transform: Matrix, points: ArrayLike) -> Points:
    """Applies (..., 4, 4) to (..., n, 3)."""
    return np.asarray(points) @ np.swapaxes(transform[..., :3, :3], -1, -2) + transform[..., None, :3, 3]


def rigid(rotation: ArrayLike, translation_mm: ArrayLike = (0.0, 0.0, 0.0)) -> Matrix:
    """The (..., 4, 4) transform with this (..., 3, 3) block and (..., 3) translation."""
    block = np.asarray(rotation, dtype=float)
    matrix = np.zeros((*block.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = block, translation_mm, 1.0
    return matrix


def rotation_about(axis: ArrayLike, degrees: float, centre_mm: ArrayLike = (0.0, 0.0, 0.0)) -> Matrix:
    """A right-handed turn about the line through `centre_mm`."""
    cross = np.cross(np.eye(3), np.asarray(axis, dtype=float) / np.linalg.norm(axis))
    rotation = np.eye(3) + np.sin(np.radians(degrees)) * cross + (1 - np.cos(np.radians(degrees))) * cross @ cross
    return rigid(rotation, np.asarray(centre_mm) - rotation @ np.asarray(centre_mm))


def nearest_rotation(matrix: Numbers) -> Numbers:
    """The proper rotation nearest to each (3, 3) matrix."""
    left, _, right = np.linalg.svd(matrix)
    left[..., :, 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def pixel_spacing_mm(image_to_model: Matrix) -> Numbers:
    """The step from one column to the next, and from one row to the next."""
    return np.linalg.norm(image_to_model[..., :3, :2], axis=-2)


def image_axes(image_to_model: Matrix) -> Numbers:
    """A rotation whose columns point along a row (lateral), into the body (depth) and out of the plane (elevation)."""
    plane = image_to_model[..., :3, :2] / pixel_spacing_mm(image_to_model)[..., None, :]
    normal = np.cross(plane[..., 0], plane[..., 1])
    return nearest_rotation(np.concatenate([plane, normal[..., None]], axis=-1))


def probe_position(image_to_model: Matrix, shape: Sequence[int]) -> Points:
    """The point at the top centre of the image."""
    return transform_points(image_to_model, [[(shape[1] - 1) / 2, 0, 0]])[..., 0, :]


def image_centre(image_to_model: Matrix, shape: Sequence[int]) -> Points:
    return corners(image_to_model, shape).mean(axis=-2)


def corners(image_to_model: Matrix, shape: Sequence[int]) -> Points:
    """The centres of the corner pixels, (..., 4, 3): top left, top right, bottom right, bottom left."""
    right, bottom = shape[1] - 1, shape[0] - 1
    return transform_points(image_to_model, [[0, 0, 0], [right, 0, 0], [right, bottom, 0], [0, bottom, 0]])


def image_pose(probe_mm: ArrayLike, axes: Numbers, spacing_mm: ArrayLike, shape: Sequence[int]) -> Matrix:
    """`image_to_model` from the probe position, `image_axes`, and one spacing or (column step, row step)."""
    spacing = np.asarray(spacing_mm, dtype=float) * np.ones(2)
    block = axes * np.concatenate([spacing, spacing.mean(axis=-1, keepdims=True)], axis=-1)[..., None, :]
    return rigid(block, np.asarray(probe_mm) - block[..., 0] * (shape[1] - 1) / 2)


def probe_to_model(image_to_model: Matrix, shape: Sequence[int]) -> Matrix:
    """The rigid pose whose origin is the probe position and whose axes are `image_axes`."""
    return rigid(image_axes(image_to_model), probe_position(image_to_model, shape))


def resized_pose(image_to_model: Matrix, shape: Sequence[int], new_shape: Sequence[int]) -> Matrix:
    """The pose of the same picture once it is resized. Its outer edges stay where they are."""
    across, down = shape[1] / new_shape[1], shape[0] / new_shape[0]
    scale = np.diag([across, down, (across + down) / 2])
    return image_to_model @ rigid(scale, [(across - 1) / 2, (down - 1) / 2, 0.0])


def position_error_mm(first: Matrix, second: Matrix, shape: Sequence[int]) -> Numbers:
    """The distance between two poses' probe positions."""
    return np.linalg.norm(probe_position(first, shape) - probe_position(second, shape), axis=-1)


def corner_error_mm(first: Matrix, second: Matrix, shape: Sequence[int]) -> Numbers:
    """The mean distance between two poses' four corners."""
    return np.linalg.norm(corners(first, shape) - corners(second, shape), axis=-1).mean(axis=-1)


def angle_deg(first: Matrix, second: Matrix) -> Numbers:
    """The angle of the one rotation that turns one pose's axes into the other's."""
    chord = np.linalg.norm(image_axes(first) - image_axes(second), axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1.0)))


def fit_rigid(source: Points, target: Points, weights: Numbers | None = None, *, scaled: bool = False) -> Matrix:
    """The least-squares rigid transform of (n, 3) points onto others, with one scale factor if `scaled` (Umeyama)."""
    share = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_mean, target_mean = share @ source, share @ target
    covariance = (target - target_mean).T @ ((source - source_mean) * share[:, None])
    block = nearest_rotation(covariance)
    if scaled:
        block = block * np.sum(block * covariance) / (share @ np.square(source - source_mean).sum(axis=1))
    return rigid(block, target_mean - block @ source_mean)


def straightened(image_to_model: Matrix, shape: Sequence[int]) -> Matrix:
    """The nearest pose without shear that has the same centre and pixel spacing."""
    axes, spacing = image_axes(image_to_model), pixel_spacing_mm(image_to_model)
    top = image_centre(image_to_model, shape) - axes[..., 1] * spacing[..., 1:] * (shape[0] - 1) / 2
    return image_pose(top, axes, spacing, shape)


def blend_poses(poses: Matrix, weights: Numbers, shape: Sequence[int]) -> Matrix:
    """The weighted mean of (n, 4, 4) poses: of their centres, their orientations and their pixel spacings."""
    share = np.asarray(weights) / np.sum(weights)
    mean = np.tensordot(share, poses, axes=1)
    axes, spacing = nearest_rotation(np.tensordot(share, image_axes(poses), axes=1)), share @ pixel_spacing_mm(poses)
    return image_pose(image_centre(mean, shape) - axes[:, 1] * spacing[1] * (shape[0] - 1) / 2, axes, spacing, shape)
