"""What the head network learns from, held on torch's default device: the registered volumes, and real stills."""

import csv
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.guidance.head.atlas import PARTS, PLANE_NAMES
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceTraining.guidance.head.registration import ATLAS_TO_GRID, read_echoes, sample_grid, volume_path

FOLDS = 5
TEST_FOLD = 0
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


@dataclass(frozen=True)
class Still:
    path: Path
    subject: str
    part: str
    names: tuple[str, ...] = ()
    """The standard planes of the head that it may be."""
    skull: Roi | None = None
    mask: Path | None = None

    @property
    def fold(self) -> int:
        return zlib.crc32(self.subject.encode()) % FOLDS

    def read(self) -> GreyImage:
        return np.asarray(cv2.imread(str(self.path), cv2.IMREAD_GRAYSCALE), np.uint8)


def list_stills(data: Path) -> list[Still]:
    def rows(name: str) -> list[dict[str, str]]:
        with open(data / name / "index.csv", newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    stills = []
    names: tuple[str, ...]
    for row in rows("fetal_planes"):
        folder, plane = data / "fetal_planes", row["plane"]
        part, names = ("head", (plane,)) if plane in PLANE_NAMES else (plane, ())
        mask = folder / row["mask"] if row["mask"] else None
        stills.append(Still(folder / row["path"], row["subject"], part, names, mask=mask))
    for row in rows("africa"):
        names = PLANE_NAMES if row["plane"] == "head" else ()
        stills.append(Still(data / "africa" / row["path"], row["subject"], row["plane"], names))
    for row in rows("hc18"):
        x, y, short, long, angle_deg = (
            float(row[key]) for key in ("centre_x", "centre_y", "width", "height", "angle_deg")
        )
        skull = Roi(x, y, long / 2, short / 2, angle_deg - 90)
        stills.append(Still(data / "hc18" / row["path"], f"hc18 {row['exam']}", "head", PLANE_NAMES[:2], skull))
    # The profiles name no subject. Neighbouring files are the likeliest to share one.
    profiles = sorted((data / "profiles").glob("*.jpg"))
    return stills + [Still(path, f"profiles {number // 6}", "other") for number, path in enumerate(profiles)]


def with_skulls(stills: Collection[Still], finder: RoiFinder) -> list[Still]:
    """Heads that come without an ellipse get the finder's, if it sees one that is long enough to have a direction."""

    def outlined(still: Still) -> Still:
        roi = still.skull or (finder(still.read()) if still.part == "head" else None)
        clear = roi is not None and roi.shape == "ellipse" and roi.half_width > 1.08 * roi.half_height
        return replace(still, skull=roi if clear and abs(roi.angle_deg) < 60 else None)  # type: ignore[union-attr]

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(outlined, stills))


def _face_left(still: Still) -> float:
    """1 or -1 where a mask shows the cavum, which is in front, or the ventricle, which is behind. Otherwise 0."""
    if still.mask is None or still.skull is None:
        return 0.0
    mask = cv2.imread(str(still.mask), cv2.IMREAD_GRAYSCALE)
    for label, side in ((2, -1), (3, 1)):
        if (columns := np.nonzero(mask == label)[1]).size:
            return float(side * np.sign(columns.mean() - still.skull.centre_x))
    return 0.0


def _on_canvas(still: Still) -> tuple[GreyImage, np.ndarray, np.ndarray, float]:
    pixels = still.read()
    scale = min(CANVAS[0] / pixels.shape[0], CANVAS[1] / pixels.shape[1])
    size = np.array(pixels.shape[::-1])
    columns, rows = 2 * np.floor(size * scale / 2).astype(int)
    down, across = (CANVAS[0] - rows) // 2, (CANVAS[1] - columns) // 2
    canvas = np.pad(cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA), ((down,) * 2, (across,) * 2))
    unit, skull = 2 * scale / CANVAS[1], np.eye(3)
    if still.skull is not None:
        (across_step, down_step, centre) = still.skull.unit_to_image().T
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
        self.has_skull = torch.tensor([still.skull is not None for still in stills])
        self.face_left = torch.as_tensor(face_left).float()
        self.part = torch.tensor([PARTS.index(still.part) for still in stills])
        self.names = torch.tensor([[name in each.names for name in PLANE_NAMES] + [not each.names] for each in stills])

    def sample(self, rows: Tensor, points: Tensor, outside: str = "zeros") -> Tensor:
        """(n, 1, rows, columns) in 0-1, at (n, 2, rows, columns)."""
        grid = torch.stack([points[:, 0], points[:, 1] * (CANVAS[1] / CANVAS[0])], dim=-1)
        return functional.grid_sample(self._pixels[rows, None] / 255, grid, padding_mode=outside, align_corners=False)
