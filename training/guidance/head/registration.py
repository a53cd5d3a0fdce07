"""Registers the head volumes to each other, and to their own mirror images, which gives the head's atlas.

python -m USQualityGuidanceTraining.guidance.head.registration DATA

prints `ATLAS_TO_GRID` anew. The volumes' shared grid has about the atlas's axes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import nrrd
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.geometry import rigid

_VOXEL_AXES = np.array([[2.0, 0, 0], [0, 0, -2.0], [0, 2.0, 0]])
GRID_TO_VOXEL = rigid(_VOXEL_AXES, (108, 100.5, 85))
"""From the shared grid's millimetres to the index (i, j, k)."""

ATLAS_TO_GRID = {
    "21w": [[1.03, -0.078, 0.011, 0.126], [0.052, 0.991, 0.007, -0.826], [0.018, -0.067, 1.009, 0.902]],
    "22w": [[0.993, -0.114, 0.021, -0.098], [0.097, 0.975, -0.006, -0.727], [-0.05, -0.027, 1.066, 0.71]],
    "23w": [[1.0, -0.029, -0.005, 0.06], [0.032, 1.031, 0.0, -1.18], [-0.012, -0.051, 0.995, 0.291]],
    "24w": [[0.977, -0.03, -0.027, -0.088], [0.04, 1.003, 0.104, -0.034], [0.044, -0.101, 0.93, -1.903]],
}
"""The first three rows of each volume's affine map."""

_BRAIN_CENTRE_MM, _BRAIN_RADII_MM = (0.0, -1.0, -3.0), (44.0, 33.0, 34.0)
_KEPT_BY_MIRRORING = ((1, 0, 1, 1), (0, 1, 0, 0), (1, 0, 1, 1))
_ARM_MM = 30.0


def read_echoes(path: Path) -> Tensor:
    """(2, i, j, k): the echoes in about 0-1, and 1 well inside the scanned cone."""
    echo = torch.as_tensor(nrrd.read(str(path))[0].astype(np.float32, order="C"))
    lit = (echo > 0).cpu().numpy()
    scanned = ndimage.minimum_filter(ndimage.maximum_filter(lit, 5), 9, mode="constant").astype(np.float32)
    edge = torch.as_tensor(scanned * ndimage.uniform_filter(scanned, 5) ** 2)
    return torch.stack([echo / echo[echo > 0][::11].quantile(0.997), edge])


def sample_grid(volume: Tensor, points_mm: Tensor) -> Tensor:
    """The channels of (c, i, j, k) at (x, y, z, 3) points of the shared grid."""
    to_voxel = points_mm.new_tensor(GRID_TO_VOXEL)
    voxels = points_mm @ to_voxel[:3, :3].T + to_voxel[:3, 3]
    unit = (voxels + 0.5) * 2 / points_mm.new_tensor(volume.shape[1:]) - 1
    return functional.grid_sample(volume[None], unit.flip(-1)[None], align_corners=False)[0]


def _structure(volume: Tensor, blur_mm: float) -> Tensor:
    """Band-passed and evened out, so that neither speckle nor gain counts; with the cone as a second channel."""
    echo, scanned = volume.sqrt().numpy()

    def blurred(values: np.ndarray, sigma_mm: float) -> np.ndarray:
        weight = ndimage.gaussian_filter(scanned, 2 * sigma_mm, truncate=2.5)
        return ndimage.gaussian_filter(values * scanned, 2 * sigma_mm, truncate=2.5) / (weight + 1e-3)

    band = blurred(echo, blur_mm) - blurred(echo, 3.5 * blur_mm)
    return torch.as_tensor(np.stack([band / np.sqrt(blurred(band**2, 5) + 1e-4), scanned]))


def register(volumes: Sequence[Tensor], steps: int = 50) -> Tensor:
    """(n, 3, 4) maps from the atlas to each volume's grid, which best correlate every pair, mirrored or not."""
    changes = torch.zeros(len(volumes), 3, 4, requires_grad=True)

    def maps() -> Tensor:
        # Symmetry fixes where the midline is. All else about the atlas is the volumes' mean.
        centred = changes - changes.mean(dim=0) * torch.tensor(_KEPT_BY_MIRRORING)
        return torch.eye(3, 4) + centred / torch.tensor([_ARM_MM, _ARM_MM, _ARM_MM, 1.0])

    for blur_mm, step_mm, rate in ((1.8, 3.0, 0.3), (0.9, 1.8, 0.12)):
        structures = [_structure(volume, blur_mm) for volume in volumes]
        axes = [torch.arange(-round(radius / step_mm), round(radius / step_mm) + 1) for radius in _BRAIN_RADII_MM]
        points = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1) * step_mm
        points += torch.tensor(_BRAIN_CENTRE_MM) * torch.tensor([1, 0, 1])
        inside = ((points - torch.tensor(_BRAIN_CENTRE_MM)) / torch.tensor(_BRAIN_RADII_MM)).norm(dim=-1) < 1
        optimiser = torch.optim.Adam([changes], rate)
        for _ in range(steps):
            pairs = zip(structures, maps(), strict=True)
            moved = torch.stack([sample_grid(one, points @ to[:, :3].T + to[:, 3]) for one, to in pairs])
            values, weights = (torch.cat([moved, moved.flip(3)]) * inside).flatten(2).unbind(dim=1)
            weights = weights.detach()
            energy = (values.square() * weights) @ weights.T
            correlation = (values * weights) @ (values * weights).T / (energy * energy.T).sqrt()
            optimiser.zero_grad()
            (-correlation.mean()).backward()
            optimiser.step()
    return maps().detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    paths = sorted(parser.parse_args().data.glob("fetal_head_volumes/*.nrrd"))
    for path, found in zip(paths, register([read_echoes(path) for path in paths]), strict=True):
        print(f'"{path.stem}": {found.double().numpy().round(3).tolist()},')


if __name__ == "__main__":
    main()
