"""Endless tracked frames of real head volumes, cut in batches on the device that trains.

The paper learned from 535,775 frames of a simulator. `Volume.render` makes frames like these, too slowly for a GPU.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.guidance.planes import half_size_mm, plane_of, top_centre
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume, scanned_region
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceLib.simulation.volume_file import read_volume
from USQualityGuidanceTraining.guidance.batch_looks import points_of, uniform
from USQualityGuidanceTraining.guidance.triplets import Views

SHAPE = (192, 256)
"""A little finer than the volumes' voxels."""
_FANS = 200
_DARKENING = 1.2
"""Most of the volumes are paler than a scanner's picture."""
_STRETCH, _TURN_DEG, _SHIFT_MM, _BEND = 0.08, 5.0, 3.0, 0.03
"""Deviations by which each batch's head differs from the real one. The bend is in halves of the volume."""


class _Head:
    def __init__(self, path: Path, device: torch.device) -> None:
        voxels, ijk_to_model = read_volume(path)
        self.central_pose = Volume(voxels, ijk_to_model).central_plane(SHAPE)
        values = voxels.astype(np.float32)
        scanned = scanned_region(values)
        grey = torch.from_numpy(values / np.percentile(values[scanned], 99.9)).float().to(device)
        inside = functional.avg_pool3d(torch.from_numpy(scanned)[None].float().to(device), 7, 1, 3)[0]
        self.layers = torch.stack([grey, (3 * inside - 2).clamp(0, 1)])[None]
        """The echo, and how far to trust it: not at the edge of the scanned cone, which would give the pose away."""
        # `grid_sample` takes (k, j, i), each from -1 to 1.
        self.mm_to_grid = (np.linalg.inv(ijk_to_model[:3, :3]) * 2 / np.array(voxels.shape)[:, None])[::-1]


class HeadSlices:
    """Each batch shows one head, stretched, turned and bent into another subject, at independent poses."""

    def __init__(self, volumes: Sequence[Path], shape: tuple[int, int], device: torch.device) -> None:
        self._heads, self._shape, self._device = [_Head(path, device) for path in volumes], shape, device
        rng = np.random.default_rng(0)
        spacing_mm = 2 * half_size_mm(plane_of(self._heads[0].central_pose, SHAPE)) / SHAPE[::-1]
        beams = np.array([random_look(rng).probe.beams(SHAPE, tuple(spacing_mm)) for _ in range(_FANS)])
        beam, self._depths = self._upload(beams).split(1, dim=1)
        self._fans = (beam.abs() <= 1) & (self._depths >= 0) & (self._depths <= 1)

    def __call__(self, count: int, rng: Generator) -> Views:
        head = self._heads[rng.integers(len(self._heads))]
        planes = plane_of(random_poses(head.central_pose, SHAPE, count, rng), SHAPE)
        turn = Rotation.from_rotvec(rng.normal(0, _TURN_DEG, 3), degrees=True).as_matrix()
        in_head = planes.copy()
        in_head[:, 0] += rng.normal(0, _SHIFT_MM, 3) - plane_of(head.central_pose, SHAPE)[0]
        on_grid = in_head @ (rng.lognormal(0, _STRETCH, (3, 1)) * head.mm_to_grid @ turn).T
        with torch.device(self._device), torch.autocast(self._device.type, enabled=False):
            frames = self._displayed(self._echoes(head, self._upload(on_grid)))
            images = functional.interpolate(frames, self._shape, mode="bilinear", antialias=True)
        return Views(images, self._upload(top_centre(planes)))

    def _upload(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self._device, non_blocking=True)

    def _echoes(self, head: _Head, planes: Tensor) -> Tensor:
        """(n, 1, rows, columns). Outside the cone lies a texture that is new in every frame."""
        points = points_of(planes, SHAPE).movedim(1, 3)
        points = points + _BEND * torch.randn(3) * torch.sin(3 * points.roll(1, dims=3) + 2 * torch.pi * torch.rand(3))
        grey, trust = functional.grid_sample(head.layers, points[None], align_corners=False)[0, :, :, None]
        count = len(planes)
        level = torch.where(uniform(count, 0, 1) < 0.6, _nearest_brightness(grey, trust), uniform(count, 0, 0.45))
        grain, patches = _noise(count, (96, 128)), _noise(count, (10, 13)) + _noise(count, (24, 32))
        return torch.lerp(level * torch.exp(0.2 * grain + uniform(count, 0, 0.5) * patches), grey, trust)

    def _displayed(self, echoes: Tensor) -> Tensor:
        """Each frame gets its own blur, gain, noise and fan."""
        count = len(echoes)
        gain, gamma, far_gain = torch.exp(0.25 * torch.randn(3, count, 1, 1, 1))
        fans = torch.randint(_FANS, (count,))
        blurred = torch.lerp(echoes, functional.avg_pool2d(echoes, 3, 1, 1), uniform(count, 0, 1))
        grey = blurred.clamp(min=1e-4) ** (_DARKENING * gamma) * gain * (1 + (far_gain - 1) * self._depths[fans])
        grey = grey + (grey + 0.05) * uniform(count, 0, 0.15) * _noise(count, (160, 160))
        return grey.clamp(0, 1) * self._fans[fans]


def _nearest_brightness(grey: Tensor, trust: Tensor) -> Tensor:
    """That of the tissue nearby, tending to the frame's mean far from any."""
    sums = functional.avg_pool2d(torch.cat([grey * trust, trust], dim=1), 4)
    total, weight = sums.mean(dim=(2, 3), keepdim=True).split(1, dim=1)
    level = total / (weight + 1e-3)
    for cells in (15, 5):
        total, weight = functional.avg_pool2d(sums, cells, 1, cells // 2).split(1, dim=1)
        level = (total + 0.05 * level) / (weight + 0.05)
    return functional.interpolate(level, SHAPE, mode="bilinear")


def _noise(count: int, cells: tuple[int, int]) -> Tensor:
    return functional.interpolate(torch.randn(count, 1, *cells), SHAPE, mode="bilinear")
