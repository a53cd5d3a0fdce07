"""Fast trilinear sampling of a voxel grid."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Floats, Matrix

NOISE_CELLS = 96
"""The period of `noise_grid`."""


class Grid:
    """Bytes of shape (i, j, k) or (i, j, k, up to 4 channels), sampled between voxels.

    OpenCV interpolates in two dimensions only, but several times faster than SciPy does in three. So the slabs are laid
    out side by side as one picture, and a sample blends two look-ups in it.
    """

    def __init__(self, voxels: NDArray[np.uint8], *, periodic: bool = False) -> None:
        self.shape = voxels.shape[:3]
        self._periodic = periodic
        slabs = voxels.reshape(*self.shape, -1)
        if periodic:
            slabs = np.pad(slabs, [(0, 1)] * 3 + [(0, 0)], mode="wrap")
        count, rows, columns, channels = slabs.shape
        across = int(np.ceil(np.sqrt(count * rows / columns)))
        self._atlas = np.zeros((-(-count // across) * rows, across * columns, channels), np.uint8)
        # One more entry than there are slabs, so that the last slab has a neighbour to blend with.
        tile_row, tile_column = np.divmod(np.minimum(np.arange(count + 1), count - 1), across)
        for slab, top, left in zip(slabs, tile_row * rows, tile_column * columns, strict=False):
            self._atlas[top : top + rows, left : left + columns] = slab
        self._top, self._left = (tile_row * rows).astype(np.float32), (tile_column * columns).astype(np.float32)

    def sample(self, transform: Matrix, x: Floats, y: Floats, warp: Floats | None = None) -> Floats:
        """Values at `transform @ (x, y, 0, 1) + warp`, shape (channels, rows, columns); the edge's, past the edge."""
        index = []
        for size, (along_x, along_y, _, start) in zip(self.shape, transform[:3].astype(np.float32), strict=True):
            position = (along_x * x + start) + along_y * y
            if warp is not None:
                position += warp
            if self._periodic:
                position -= np.floor(position * np.float32(1 / size)) * size
            index.append(np.clip(position, 0, size - (1e-3 if self._periodic else 1), out=position))
        floor = np.floor(index[0])
        slab, share = floor.astype(np.intp), index[0] - floor
        below, above = (
            cv2.remap(self._atlas, index[2] + left.take(slab), index[1] + top.take(slab), cv2.INTER_LINEAR)
            for left, top in ((self._left, self._top), (self._left[1:], self._top[1:]))
        )
        below, above = (np.array(cv2.split(values), np.float32) for values in (below, above))
        return below + (above - below) * share


@cache
def noise_grid() -> Grid:
    """Two periodic Gaussian fields of mean 128 and deviation 32: grain about a cell wide, and patches of about ten."""
    rng = np.random.default_rng(0)
    axis = np.fft.fftfreq(NOISE_CELLS)
    squared = axis[:, None, None] ** 2 + axis[:, None] ** 2 + np.fft.rfftfreq(NOISE_CELLS) ** 2
    fields = []
    for response in (np.exp(-6 * squared), np.exp(-60 * squared) / (1 + 900 * squared)):
        spectrum = (rng.standard_normal(squared.shape) + 1j * rng.standard_normal(squared.shape)) * response
        field = np.fft.irfftn(spectrum, (NOISE_CELLS,) * 3, (0, 1, 2))
        fields.append(np.clip(128 + 32 * (field - field.mean()) / field.std(), 0, 255))
    return Grid(np.stack(fields, axis=-1).astype(np.uint8), periodic=True)


def tissue_noise(transform: Matrix, x: Floats, y: Floats, cell_mm: float, seed: int) -> Floats:
    """Unit-deviation (grain, patches) that stay with the tissue, at `transform @ (x, y, 0, 1)` in millimetres."""
    to_cells = transform / cell_mm
    to_cells[:3, 3] += np.random.default_rng(seed).uniform(0, NOISE_CELLS, 3)
    return (noise_grid().sample(to_cells, x, y) - 128) * np.float32(1 / 32)
