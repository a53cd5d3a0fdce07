"""The shipped `head` set, and the confidence that goes with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.building import build_set
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM, Calibration
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, Reads
from USQualityGuidanceLib.guidance.head.atlas import ATLAS_TO_MODEL, PLANE_NAMES, cut_at
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.planes import pose_of
from USQualityGuidanceLib.guidance.storage import save_set
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.paths import HEAD_RANGES, random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.guidance.head.labels import SHIPPED, SLICED_PLANES
from USQualityGuidanceTraining.guidance.head.registration import ATLAS_TO_GRID, GRID_TO_VOXEL
from USQualityGuidanceTraining.guidance.mixture import head_field_mm
from USQualityGuidanceTraining.guidance.scans import volume_path
from USQualityGuidanceTraining.quality.stills import Still

LANDMARKS, CHECK_LANDMARKS = 4000, 1500
SHAPE = (96, 128)
_HALF_SIZE_MM = np.array([52.5, 52.5 * SHAPE[0] / SHAPE[1]])
_MIDDLE = np.array([[0.0, -1.0, -7.0], [1, 0, 0], [0, 1, 0]])
_COARSE_PLANES = {"abdomen": "abdomen", "femur": "femur", "thorax": "heart"}


def registered_volume(data: Path, name: str) -> Volume:
    """In the fetal model's head."""
    atlas_to_voxel = GRID_TO_VOXEL @ np.vstack([ATLAS_TO_GRID[name], (0, 0, 0, 1)])
    return Volume.load(volume_path(data, name)).placed(ATLAS_TO_MODEL @ np.linalg.inv(atlas_to_voxel))


def target_at(name: str, plane: Numbers) -> Target:
    """From a plane of the atlas."""
    return Target(name, ATLAS_TO_MODEL @ pose_of(plane, _HALF_SIZE_MM, SHAPE), SHAPE)


def standard_targets(model: GuidanceModel, stills: Sequence[Still]) -> list[Target]:
    """Each halfway between its model-labelled plane and where the network puts sonographers' own stills of it.

    None leans to a side, so that it is the same plane from either side of the head.
    """
    targets = []
    for name, labelled in zip(PLANE_NAMES, SLICED_PLANES, strict=True):
        planes = np.array([model.head_reader(still.pixels).plane for still in stills if still.plane == name])
        normals = np.cross(planes[:, 1], planes[:, 2])
        levels_mm = (normals * planes[:, 0]).sum(axis=1) / normals[:, 2]
        landed = np.median([levels_mm, np.degrees(np.arctan2(normals[:, 0], normals[:, 2]))], axis=1)
        targets.append(target_at(name, cut_at(*(landed + labelled) / 2)))
    return targets


def _slices(volumes: Sequence[Volume], count: int, reach: float, rng: Generator) -> Iterator[tuple[GreyImage, Matrix]]:
    """Of varied fields of view, fans and gains."""
    for number in range(count):
        half_size_mm = head_field_mm(rng)
        shape = (round(SHAPE[1] * half_size_mm[1] / half_size_mm[0]), SHAPE[1])
        centre = ATLAS_TO_MODEL @ pose_of(_MIDDLE, half_size_mm[0] * np.array([1, shape[0] / shape[1]]), shape)
        (pose,) = random_poses(centre, shape, 1, rng, reach * np.array(HEAD_RANGES))
        yield volumes[number % len(volumes)].render(pose, shape, random_look(rng, 2 * half_size_mm[0]), rng), pose


def head_set(model: GuidanceModel, volumes: Sequence[Volume], count: int, targets: Sequence[Target]) -> LandmarkSet:
    """It holds no images."""
    images = _slices(volumes, count, 1.1, np.random.default_rng(1))
    made = build_set(model, images, count, Reads.HEAD, thumbnail_px=0).landmarks
    coarse = {part: Target(part, Fetus().plane(name, SHAPE), SHAPE) for part, name in _COARSE_PLANES.items()}
    return replace(made, placed=True, coarse_planes=coarse).with_targets(*targets)


def calibrate(model: GuidanceModel, landmarks: LandmarkSet, unseen: Volume, count: int = 1200) -> Calibration:
    """On single slices of a head that neither the network nor the set has seen, many of them far from any plane.

    It goes by the network's own expected error alone. How much an image looks like the landmarks would count against
    every real scan.
    """
    locator, rows, hits = Locator(landmarks, model), [], []
    for pixels, truth in _slices([unseen], count, 1.3, np.random.default_rng(3)):
        pose = locator.push(Frame(0, None, pixels)).image_to_model
        if pose is not None and locator.evidence is not None:
            rows.append(locator.evidence[-1:])
            hits.append(geometry.position_error_mm(pose, truth, pixels.shape) <= HIT_RADIUS_MM)
    fitted = LogisticRegression(C=10).fit(rows, hits)
    return Calibration((0.0, 0.0, 0.0, round(float(fitted.intercept_[0]), 3), round(float(fitted.coef_[0, 0]), 3)))


def make_shipped_set(data: Path, stills: Sequence[Still]) -> None:
    model, volumes = GuidanceModel.load(), [registered_volume(data, name) for name in SHIPPED.volumes]
    landmarks = head_set(model, volumes, LANDMARKS, standard_targets(model, SHIPPED.stills(stills)))
    save_set(landmarks, resource_path("Landmarks", "head"), carry_model=False)
