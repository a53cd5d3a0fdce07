"""Simulated tracked scans to measure and calibrate on."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.planes import half_size_mm, plane_of, pose_of
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.simulation.paths import wandering_path
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import Look, Shape, Sliceable, random_look
from USQualityGuidanceTraining.guidance import tissue
from USQualityGuidanceTraining.guidance.appearance import restyled, smooth_noise
from USQualityGuidanceTraining.guidance.views import as_grid, sample_plane, wobbly_pixels

SHAPE = (96, 128)
FPS = 15.0
TRAINING_VOLUMES = ("21w", "23w", "24w")
LEFT_OUT_VOLUME = "22w"


def volume_path(data: Path, name: str) -> Path:
    return data / "fetal_head_volumes" / f"{name}.nrrd"


def wandering_scans(
    subject: Sliceable, centre: Matrix, count: int, seconds: float, rng: Generator, turn_s: float = 2.5
) -> list[Recording]:
    """Smooth paths over a head's pose ranges, each with its own fan, gain and fill around the scanned cone."""
    scans: list[Recording] = []
    for number in range(count):
        path, look = wandering_path(centre, SHAPE, seconds, rng, fps=FPS, turn_s=turn_s), random_look(rng)
        pixels = [subject.render(pose, SHAPE, look, rng) for pose in path.image_to_model]
        poses = list(path.image_to_model)
        scans.append(
            ArrayRecording(pixels, path.times_s, image_to_reference=poses, source=f"path {number}", simulated=True)
        )
    return scans


def left_out_split(volume: Volume) -> tuple[list[Recording], list[Recording]]:
    """The sweeps to take landmarks from, and the slower paths to locate."""
    centre, rng = volume.central_plane(SHAPE), np.random.default_rng(1000)
    return wandering_scans(volume, centre, 30, 14, rng, turn_s=0.7), wandering_scans(volume, centre, 15, 8, rng)


def limb_scans(count: int, rng: Generator, shape: Shape = (80, 96)) -> list[Recording]:
    """Sweeps of a linear probe along one procedural limb 170 mm long, each off to its own side and pressing anew."""
    volume, voxel_mm = as_grid(tissue.soft_tissue(rng).numpy()), np.array([0.5, 0.5, 1.8])
    upright = np.array([[40.0, 22.0, 86.0], [22.0, 0, 0], [0, 20.0, 0]])
    centre = pose_of(upright, half_size_mm(upright), shape)
    scans: list[Recording] = []
    for number in range(count):
        path = wandering_path(centre, shape, 10, rng, fps=FPS, ranges=(14, 2, 0, 12, 15, 10), turn_s=5)
        poses = path.image_to_model.copy()
        poses[:, 2, 3] += rng.choice([-1, 1]) * np.linspace(-75, 75, len(poses))
        pressed, style = np.array([[1], [rng.normal(1, 0.04)], [rng.normal(1, 0.07)]]), int(rng.integers(2**31))
        bent, pixels = wobbly_pixels(rng, 0.06), []
        for plane in plane_of(poses, shape):
            echo = sample_plane(volume, plane * pressed / voxel_mm, bent)[0] * rng.lognormal(0, 0.2, shape)
            pixels.append((255 * restyled(np.random.default_rng(style), echo)).astype(np.uint8))
        options = {"source": f"sweep {number}", "simulated": True}
        scans.append(ArrayRecording(pixels, path.times_s, image_to_reference=list(poses), **options))  # type: ignore[arg-type]
    return scans


def drawn_out_scan(volume: Volume, axis: int, rng: Generator, seconds: float = 36) -> tuple[list[GreyImage], Matrix]:
    """Real tissue scanned like a limb: a head drawn out to 2.4 times its length along voxel axis 0 or 1.

    A linear probe passes along it four times, wandering, while the pressure and the gain change.
    """
    order, shape = [1 - axis, 2, axis], (96, 112)
    voxel_to_mm = np.eye(3)[order] * np.array([[0.5], [0.5], [1.2]])
    placed = volume.placed(geometry.rigid(voxel_to_mm, -voxel_to_mm @ (108, 112, 88)))
    upright = np.array([[0.0, 0.0, 0.0], [24.0, 0, 0], [0, 20.6, 0]])
    centre = pose_of(upright, half_size_mm(upright), shape)
    path = wandering_path(centre, shape, seconds, rng, fps=10, ranges=(12, 4, 6, 14, 18, 12), turn_s=4)
    poses, phases = path.image_to_model.copy(), path.times_s / seconds
    poses[:, 2, 3] += 62 * (2 * np.abs((4 * phases + 1) % 2 - 1) - 1)
    rows, columns = np.indices(shape, np.float32)
    changes = np.array([[smooth_noise(rng, shape, 3) for _ in range(3)] for _ in range(10)])
    pixels = []
    for pose, phase in zip(poses, phases, strict=True):
        knot, share = divmod(9 * phase, 1)
        across, down, gain = (1 - float(share)) * changes[int(knot)] + float(share) * changes[int(knot) + 1]
        image = placed.render(pose, shape, Look(noise=0.25), rng)
        pressed = cv2.remap(image, columns + 4 * across, rows + 5 * down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        pixels.append(np.clip(pressed * np.exp(0.3 * gain), 0, 255).astype(np.uint8))
    return pixels, poses
