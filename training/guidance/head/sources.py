"""What the head network learns from, held on torch's default device: the registered volumes, and real stills."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.guidance.head.atlas import PARTS, PLANE_NAMES
from USQualityGuidanceTraining.guidance.head.labels import names_of, part_of
from USQualityGuidanceTraining.guidance.head.registration import ATLAS_TO_GRID, read_echoes, sample_grid
from USQualityGuidanceTraining.guidance.scans import volume_path
from USQualityGuidanceTraining.quality.stills import Still

CANVAS = (384, 448)
"""Each still is fitted into this, and its points are given in halves of this width, from the middle."""
_ATLAS_REACH_MM, _ATLAS_STEP_MM = 64.0, 0.6


class AtlasVolumes:
    def __init__(self, data: Path, names: Sequence[str]) -> None:
        axis = torch.linspace(-_ATLAS_REACH_MM, _ATLAS_REACH_MM, round(2 * _ATLAS_REACH_MM / _ATLAS_STEP_MM))
        points = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), dim=-1).flip(-1)
        maps = torch.tensor([ATLAS_TO_GRID[name] for name in names])
        volumes = [
            sample_grid(read_echoes(volume_path(data, name)), points @ to_grid[:, :3].T + to_grid[:, 3])
            for name, to_grid in zip(names, maps, strict=True)
        ]
        self.count, self._channels = len(names), torch.stack(volumes, dim=1).flatten(0, 1)[None]

    def sample(self, points_mm: Tensor) -> tuple[Tensor, Tensor]:
        """The echoes and the scanned cone, each (n, volume, rows, columns), at (n, 3, rows, columns)."""
        grid = points_mm.permute(0, 2, 3, 1)[None] / _ATLAS_REACH_MM
        echoes, scanned = (
            functional.grid_sample(self._channels, grid, align_corners=True)[0].transpose(0, 1).chunk(2, 1)
        )
        return echoes, scanned


def skull_of(still: Still) -> Roi | None:
    """Only one that is long enough for its axis to be the midline."""
    roi = still.outlines.get("skull")
    return roi if roi is not None and roi.half_width > 1.08 * roi.half_height and abs(roi.angle_deg) < 60 else None


def _face_left(still: Still) -> float:
    """1 or -1 by the cavum, which is in front, or the ventricle or cerebellum, which are behind. Otherwise 0."""
    outlines = still.outlines
    for name, side in (("cavum", -1), ("ventricle", 1), ("cerebellum", 1)):
        if name in outlines and "skull" in outlines:
            return float(side * np.sign(outlines[name].centre_x - outlines["skull"].centre_x))
    return 0.0


def _on_canvas(still: Still) -> tuple[GreyImage, np.ndarray, np.ndarray, float]:
    pixels = still.pixels
    scale = min(CANVAS[0] / pixels.shape[0], CANVAS[1] / pixels.shape[1])
    size = np.array(pixels.shape[::-1])
    columns, rows = 2 * np.floor(size * scale / 2).astype(int)
    down, across = (CANVAS[0] - rows) // 2, (CANVAS[1] - columns) // 2
    canvas = np.pad(cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA), ((down,) * 2, (across,) * 2))
    unit, skull = 2 * scale / CANVAS[1], np.eye(3)
    if (roi := skull_of(still)) is not None:
        (across_step, down_step, centre) = roi.unit_to_image().T
        skull[:, 1:] = unit * np.array([centre - (size - 1) / 2, across_step, down_step])
    return canvas, unit * size / 2, skull, _face_left(still)


class StillStack:
    """Stills and their labels as tensors, one row each."""

    def __init__(self, stills: Sequence[Still]) -> None:
        with ThreadPoolExecutor(4) as pool:
            canvases, half_sizes, skulls, face_left = map(np.array, zip(*pool.map(_on_canvas, stills), strict=True))
        self.stills = stills
        self._pixels = torch.as_tensor(canvases)
        self.half_size = torch.as_tensor(half_sizes).float()
        self.skull = torch.as_tensor(skulls).float()
        """The move from the unit circle to the skull's ellipse."""
        self.has_skull = torch.tensor([skull_of(still) is not None for still in stills])
        self.face_left = torch.as_tensor(face_left).float()
        self.part = torch.tensor([PARTS.index(part_of(still)) for still in stills])
        self.names = torch.tensor([[name in own for name in PLANE_NAMES] + [not own] for own in map(names_of, stills)])

    def sample(self, rows: Tensor, points: Tensor, outside: str = "zeros") -> Tensor:
        """(n, 1, rows, columns) in 0-1, at (n, 2, rows, columns)."""
        grid = torch.stack([points[:, 0], points[:, 1] * (CANVAS[1] / CANVAS[0])], dim=-1)
        return functional.grid_sample(self._pixels[rows, None] / 255, grid, padding_mode=outside, align_corners=False)
