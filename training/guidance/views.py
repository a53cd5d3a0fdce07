"""Groups of nearby training views of each kind of content.

A view's place is a `plane`, (3, 3): the image's centre, and the steps from there to its right and its bottom edge.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import nrrd
import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core.geometry import Numbers, rigid
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.networks.compact_descriptor import INPUT_SHAPE
from USQualityGuidanceLib.simulation.grid import Grid
from USQualityGuidanceTraining.guidance import tissue
from USQualityGuidanceTraining.guidance.appearance import filler, probe_window, restyled, smooth_noise, unit_grid

_COLUMN, _ROW = unit_grid(INPUT_SHAPE)
_PIXELS = np.stack(np.broadcast_arrays(np.float32(1), _COLUMN, _ROW), axis=-1)

# The head atlas is in millimetres along the volumes' i, k and j axes, from the middle of the skull.
_VOXEL_MM = 0.5
_SKULL_CENTRE_VOXEL = np.array([108.0, 85.0, 105.0])
_SKULL_RADII_MM = np.array([37.0, 26.0, 34.0], np.float32)


@dataclass(frozen=True, eq=False)
class View:
    image: Floats
    plane: Numbers
    kind: str
    world: int | None = None
    """Planes are comparable between views of one world. None keeps the view out of the descriptor's loss."""
    known_axes: int = 0
    """How many of the plane's coordinates are those of the atlas named by `kind`."""


def nearby(rng: Generator, plane: Numbers, shift: Sequence[float] = (5, 3, 5), turn_deg: float = 7) -> Numbers:
    """The plane moved a little. `shift` is along its own axes, in hundredths of its width."""
    reach = rng.uniform(0.2, 1.6)
    axes = plane[1:] / np.linalg.norm(plane[1:], axis=1, keepdims=True)
    step = rng.normal(0, shift) * reach * np.linalg.norm(plane[1]) / 50 @ np.vstack([axes, np.cross(*axes)])
    turn = Rotation.from_rotvec(rng.normal(0, turn_deg * reach, 3), degrees=True)
    return np.vstack([plane[0] + step, turn.apply(plane[1:])])


def wobbly_pixels(rng: Generator, wobble: float) -> tuple[Floats, Floats]:
    """Each pixel's column and row, -1 to 1, once the tissue is deformed by about `wobble` of those units."""
    across, down = (float(wobble) * smooth_noise(rng, INPUT_SHAPE, 4) for _ in range(2))
    return _COLUMN + across, _ROW + down


def sample_plane(volume: Grid, plane: Numbers, pixels: tuple[Floats, Floats]) -> Floats:
    """(channel, rows, columns) in 0-1. The plane is in voxels, in the reverse order of the volume's axes."""
    centre, across, down = plane[:, ::-1]
    return volume.sample(rigid(np.stack([across, down, 0 * down], axis=1), centre), *pixels) * np.float32(1 / 255)


def as_grid(values: Floats) -> Grid:
    return Grid(np.clip(values * 255 + 0.5, 0, 255).astype(np.uint8))


class HeadViews:
    """Slices of the aligned head volumes. A few heads are made into many: mirrored, bent, and patched together."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.volumes = [self._load(path) for path in paths]

    @staticmethod
    def _load(path: Path) -> Grid:
        echo = nrrd.read(str(path))[0].transpose(1, 2, 0).astype(np.float32)
        scanned = ndimage.minimum_filter(ndimage.maximum_filter(echo > 0, 5), 9, mode="constant").astype(np.float32)
        echo = ndimage.gaussian_filter(echo / np.percentile(echo[echo > 0], 99.7), (0.3, 0.7, 0.7))
        return as_grid(np.stack([echo, scanned * ndimage.uniform_filter(scanned, 5) ** 2], axis=-1))

    def group(self, rng: Generator, count: int, half_size_mm: Numbers) -> list[View]:
        reach = 1.5 if rng.random() < 0.2 else 1.1
        turn = Rotation.from_euler("xyz", reach * rng.uniform(-1, 1, 3) * (20, 46, 26), degrees=True)
        centre = reach * rng.uniform(-1, 1, 3) * (15, 8, 24) + (-1, -3, 4)
        anchor = np.vstack([centre, turn.apply(np.eye(3)[:2] * half_size_mm[:, None])])
        one_fetus = int(rng.integers(2**31)) if rng.random() < 0.4 else None
        views = []
        for plane in (nearby(rng, anchor, (4, 3, 4), 6) for _ in range(count)):
            image = self._slice(rng, np.random.default_rng(one_fetus or rng.integers(2**31)), plane)
            views.append(View(restyled(rng, image) * probe_window(rng, INPUT_SHAPE), plane, "head", 0, 3))
        return views

    def _slice(self, rng: Generator, fetus: Generator, plane: Numbers) -> Floats:
        pixels = wobbly_pixels(rng, rng.uniform(0, 0.028))
        layers = []
        for _ in range(2 if fetus.random() < 0.45 else 1):
            side = (1, -1, 1) if fetus.random() < 0.25 else (1, 1, 1)
            voxels = plane * side / _VOXEL_MM + np.outer([1, 0, 0], _SKULL_CENTRE_VOXEL)
            layers.append(sample_plane(self.volumes[fetus.integers(len(self.volumes))], voxels, pixels))
        share = np.clip(0.5 + rng.uniform(0, 1.2) * smooth_noise(rng, INPUT_SHAPE, 5), 0, 1)
        echo, kept = layers[0] * share + layers[-1] * (1 - share)
        if rng.random() < 0.4:  # What surrounds a head belongs to one pregnancy.
            radius = np.sqrt(np.square(_PIXELS @ (plane / _SKULL_RADII_MM).astype(np.float32)) @ np.ones(3, np.float32))
            kept = kept * np.clip((rng.uniform(1.25, 1.6) + 0.1 * smooth_noise(rng, INPUT_SHAPE, 6) - radius) * 6, 0, 1)
        if rng.random() < 0.3:  # Each volume's cone cuts off another part.
            angle = rng.uniform(0, 2 * np.pi)
            edge = _COLUMN * float(np.cos(angle)) + _ROW * float(np.sin(angle))
            kept = kept * np.clip((rng.uniform(0.4, 0.9) - edge) * rng.uniform(5, 40), 0, 1)
        return echo * kept + filler(rng, INPUT_SHAPE) * (1 - kept)


class TissueViews:
    """Slices of procedural tissue, pressed and bent as a probe does to a limb."""

    def __init__(self, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        makers = [tissue.objects_in_water if number % 8 == 7 else tissue.soft_tissue for number in range(count)]
        self.volumes = [as_grid(make(rng).numpy()) for make in makers]

    def group(self, rng: Generator, count: int, world: int) -> list[View]:
        volume = self.volumes[rng.integers(len(self.volumes))]
        half = rng.uniform(28, 58) * np.array([rng.choice([-1, 1]), rng.uniform(0.7, 1.1)])
        turn = Rotation.from_euler("y", rng.normal(0, 25), degrees=True)
        centre = [rng.uniform(50, 110), half[1] + rng.uniform(0, max(1, 110 - 2 * half[1])), rng.uniform(20, 76)]
        anchors = [np.vstack([centre, turn.apply(np.eye(3)[:2] * half[:, None])])]
        anchors.append(nearby(rng, anchors[0], (8, 3, 16), 6))
        window = probe_window(rng, INPUT_SHAPE) if rng.random() < 0.5 else 1
        skin = filler(rng, INPUT_SHAPE)[:, :1] * 2 * (rng.uniform(-1.1, -0.8) > _ROW)
        views = []
        for number in range(count):
            plane = nearby(rng, anchors[number % 2], (6, 3, 5), 5)
            pressed = plane * [[1], [rng.normal(1, 0.025)], [rng.normal(1, 0.04)]]
            image = sample_plane(volume, pressed, wobbly_pixels(rng, rng.uniform(0.01, 0.045)))[0]
            views.append(View(restyled(rng, image + skin, 0.8) * window, plane, "other", world))
        return views


def _cut(rng: Generator, still: GreyImage, plane: Numbers, wobble: float) -> Floats:
    column, row = wobbly_pixels(rng, wobble)
    x, y = (centre + across * column + down * row for centre, across, down in plane[:, :2].T.tolist())
    return cv2.remap(still, x, y, cv2.INTER_LINEAR).astype(np.float32) / 255


def _flat_plane(centre: Sequence[float] | Numbers, half_size: Numbers, angle_deg: float) -> Numbers:
    turn = Rotation.from_euler("z", angle_deg, degrees=True)
    return np.vstack([[*centre, 0], turn.apply(np.eye(3)[:2] * half_size[:, None])])


def _read_index(folder: Path) -> list[dict[str, str]]:
    with open(folder / "index.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _read_still(path: Path, scale: float) -> GreyImage:
    return cv2.resize(
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )


def body_stills(data: Path, held_out: bool) -> list[Path]:
    """Abdomen, femur and thorax stills. Every fifth patient is held out, to calibrate `unknown` on."""
    rows = [row for row in _read_index(data / "fetal_planes") if row["plane"] in ("abdomen", "femur", "thorax")]
    return [data / "fetal_planes" / row["path"] for row in rows if (int(row["subject"]) % 5 == 0) == held_out]


class StillViews:
    """Real stills moved in their own plane: real texture, and the skulls of many fetuses."""

    def __init__(self, data: Path) -> None:
        self.bodies = [_read_still(path, 0.4) for path in body_stills(data, held_out=False)]
        self.heads = []
        for row in _read_index(data / "hc18"):
            scale = 90 / float(row["height"])
            centre = (float(row["centre_x"]) * scale, float(row["centre_y"]) * scale)
            radii = np.array([float(row["height"]), float(row["width"])]) * scale / 2
            self.heads.append(
                (_read_still(data / "hc18" / row["path"], scale), centre, radii, float(row["angle_deg"]) - 90)
            )

    def body_group(self, rng: Generator, count: int, world: int) -> list[View]:
        still = self.bodies[rng.integers(len(self.bodies))]
        rows, columns = still.shape
        zoom = rng.uniform(0.35, 1)
        half = zoom * np.array([columns * rng.choice([-0.5, 0.5]), rows / 2])
        centre = np.array([columns, rows]) * (0.5 + (1 - zoom) * rng.uniform(-0.25, 0.25, 2))
        still = cv2.GaussianBlur(still, (0, 0), zoom)
        views = []
        for _ in range(count):
            reach = rng.uniform(0.2, 1.6)
            plane = _flat_plane(centre + reach * rng.normal(0, (0.13, 0.08)) * half, half, reach * rng.normal(0, 6))
            views.append(View(restyled(rng, _cut(rng, still, plane, 0.03)), plane, "other", world))
        return views

    def head(self, rng: Generator, half_size_mm: Numbers) -> View:
        """The skull's ellipse gives two of the atlas's three coordinates. Which end is the face is not known."""
        still, centre, radii, angle_deg = self.heads[rng.integers(len(self.heads))]
        plane = _flat_plane(rng.uniform(-1, 1, 2) * (15, 8), half_size_mm, rng.uniform(-28, 28))
        atlas_to_still = _flat_plane(centre, radii / _SKULL_RADII_MM[:2] * (int(rng.choice([-1, 1])), 1), angle_deg)
        in_still = plane[:, :2] @ atlas_to_still[1:] + np.outer([1, 0, 0], atlas_to_still[0])
        image = restyled(rng, _cut(rng, still, in_still, 0.005), 0.7) * probe_window(rng, INPUT_SHAPE)
        return View(image, plane, "head", None, 2)
