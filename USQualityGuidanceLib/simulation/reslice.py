"""B-mode frames cut from a real 3D volume."""

import copy

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import AnyPath, Floats, GreyImage, Matrix, Points
from USQualityGuidanceLib.simulation.grid import Grid, tissue_noise
from USQualityGuidanceLib.simulation.scanner import PLAIN, Look, Shape, display
from USQualityGuidanceLib.simulation.volume_file import read_volume

_COARSE = 4
"""Voxels to a cell of the grid that holds the brightness near the cone's edge."""


class Volume:
    """A scanned volume, indexed (i, j, k).

    The edge of the scanned cone moves with the tissue and would give the pose away. So the tissue fades into a texture
    of the same local brightness, and the only edge in a frame is the probe's own fan.
    """

    def __init__(self, voxels: NDArray[np.generic], ijk_to_model: Matrix) -> None:
        self.shape = voxels.shape
        self.ijk_to_model = ijk_to_model
        values = voxels.astype(np.float32)
        values -= min(float(values.min()), 0.0)
        scanned = scanned_region(values)
        peak = np.percentile(values[scanned][::7], 99.9) if scanned.any() else 1.0
        grey = np.clip(values * np.float32(255 / max(peak, 1e-9)) + 0.5, 0, 255).astype(np.uint8)
        smooth = ndimage.uniform_filter(scanned.astype(np.uint8) * np.uint8(255), 7, mode="constant")
        trust = (np.clip(smooth, 170, 255) - 170) * np.uint8(3) * scanned
        self._tissue = Grid(np.stack([grey, trust], axis=-1))
        self._surround = Grid(_surround(grey, scanned))

    @classmethod
    def load(cls, path: AnyPath) -> "Volume":
        """The model frame is the file's own, in RAS."""
        return cls(*read_volume(path))

    def placed(self, ijk_to_model: Matrix) -> "Volume":
        """The same voxels, not copied, somewhere else. Scaling, shearing or mirroring them makes another subject."""
        other = copy.copy(self)
        other.ijk_to_model = ijk_to_model
        return other

    @property
    def centre_mm(self) -> Points:
        return geometry.transform_points(self.ijk_to_model, [(np.array(self.shape) - 1) / 2])[0]

    def central_plane(self, shape: Shape, width_mm: float | None = None) -> Matrix:
        """The pose through the centre with columns along i and rows along k, by default as wide as the volume."""
        along_i, _, along_k = self.ijk_to_model[:3, :3].T
        axes = geometry.image_axes(geometry.rigid(np.stack([along_i, along_k, np.cross(along_i, along_k)], axis=1)))
        spacing_mm = (width_mm or float(np.linalg.norm(along_i)) * self.shape[0]) / shape[1]
        top_mm = self.centre_mm - axes[:, 1] * spacing_mm * (shape[0] - 1) / 2
        return geometry.image_pose(top_mm, axes, spacing_mm, shape)

    def render(
        self, image_to_model: Matrix, shape: Shape, look: Look = PLAIN, rng: np.random.Generator | None = None
    ) -> GreyImage:
        """The frame at this pose. `rng` draws the frame's own noise; without it there is none."""
        column_mm, row_mm = geometry.pixel_spacing_mm(image_to_model).tolist()
        # Finer than half a voxel there is nothing more to see, so large frames are cut smaller and enlarged.
        shrink = min(1.0, 2 * max(column_mm, row_mm) / np.linalg.norm(self.ijk_to_model[:3, :3], axis=0).min())
        cut = (max(1, round(shape[0] * shrink)), max(1, round(shape[1] * shrink)))
        echo = self._echo(geometry.resized_pose(image_to_model, shape, cut), cut, look)
        if cut != tuple(shape):
            echo = cv2.resize(echo, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
        return display(echo, *look.probe.beams(shape, (column_mm, row_mm)), look, rng)

    def _echo(self, image_to_model: Matrix, shape: Shape, look: Look) -> Floats:
        x, y = np.arange(shape[1], dtype=np.float32)[None], np.arange(shape[0], dtype=np.float32)[:, None]
        image_to_ijk = np.linalg.solve(self.ijk_to_model, image_to_model).astype(float)
        grey, trust = self._tissue.sample(image_to_ijk, x, y)
        level = self._surround.sample(image_to_ijk / _COARSE, x, y)[0] if look.fill_grey is None else look.fill_grey
        grain, patches = tissue_noise(image_to_model, x, y, 0.8, look.texture_seed)
        fill = np.exp(0.17 * grain + float(look.fill_patchiness) * patches - 0.05) * level
        return (fill + (grey - fill) * trust * np.float32(1 / 255)) * np.float32(1 / 255)


def scanned_region(values: Floats) -> NDArray[np.bool_]:
    """Everything but the zeros that reach the volume's faces. Zeros inside are fluid."""
    labels, _ = ndimage.label(np.pad(values == 0, 1, constant_values=True))
    return labels[1:-1, 1:-1, 1:-1] != labels[0, 0, 0]


def _surround(grey: NDArray[np.uint8], scanned: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The brightness of the nearest tissue, tending to the mean far from it, on the coarse grid."""
    every = (slice(None, None, _COARSE),) * 3
    weight = scanned[every].astype(np.float32)
    total = grey[every] * weight
    estimate = np.full(weight.shape, total.sum() / max(weight.sum(), 1.0))
    for sigma, prior in ((5.0, 0.05), (1.3, 0.05)):
        near, near_weight = (ndimage.gaussian_filter(field, sigma) for field in (total, weight))
        estimate = (near + prior * estimate) / (near_weight + prior)
    return estimate.astype(np.uint8)
