"""The shipped `phantom` set, and slices of the head volumes on their shared grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.building import build_set
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, Reads
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.paths import HEAD_RANGES, random_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look, random_look
from USQualityGuidanceTraining.guidance.mixture import head_field_mm
from USQualityGuidanceTraining.guidance.phantom_views import body_pose
from USQualityGuidanceTraining.head_planes import HEAD_PLANES

SHAPE = (96, 128)
_VOXEL_AXES = np.array([[0.0, 0.0, 0.5], [-0.5, 0.0, 0.0], [0.0, -0.5, 0.0]])
VOXEL_TO_MODEL = geometry.rigid(_VOXEL_AXES, (0, 0, 4) - _VOXEL_AXES @ (108, 100.5, 85))
"""The middle of the real skulls, in their transventricular plane, on that of the fetal model."""


def head_targets(names: Sequence[str]) -> list[Target]:
    """Each model-labelled plane, as the mean over these volumes, in an image 105 mm wide."""
    upright = geometry.image_pose((0, -(SHAPE[0] - 1) / 2 * 210 / SHAPE[1], 0), np.eye(3), 210 / SHAPE[1], SHAPE)
    targets = []
    for plane in HEAD_PLANES[names[0]]:
        poses = np.array([VOXEL_TO_MODEL @ HEAD_PLANES[name][plane].plane_to_voxel() @ upright for name in names])
        targets.append(Target(plane, geometry.blend_poses(poses, np.ones(len(names)), SHAPE), SHAPE))
    return targets


def head_set(model: GuidanceModel, paths: Sequence[Path], count: int) -> LandmarkSet:
    """As the main network alone reads heads. Of varied fields of view, fans and gains."""
    volumes, rng = [Volume.load(path).placed(VOXEL_TO_MODEL) for path in paths], np.random.default_rng(1)
    centre = volumes[0].central_plane(SHAPE)
    centre = geometry.rigid(np.eye(3), (-3, 0, 3)) @ centre

    def images() -> Iterator[tuple[GreyImage, Matrix]]:
        for number in range(count):
            width_mm, depth_mm = 2 * head_field_mm(rng)
            shape = (round(SHAPE[1] * depth_mm / width_mm), SHAPE[1])
            resized = geometry.image_pose((0, 0, 0), geometry.image_axes(centre), width_mm / SHAPE[1], shape)
            resized[:3, 3] += geometry.image_centre(centre, SHAPE) - geometry.image_centre(resized, shape)
            (pose,) = random_poses(resized, shape, 1, rng, np.array(HEAD_RANGES) * (1.2, 1.5, 1.15, 1.1, 1.1, 1.1))
            yield volumes[number % len(volumes)].render(pose, shape, random_look(rng, width_mm), rng), pose

    made = build_set(model, images(), count, Reads.PICTURE, thumbnail_px=0, copies=0).landmarks
    return replace(made, placed=True).with_targets(*head_targets([path.stem for path in paths]))


def phantom_set(model: GuidanceModel, count: int) -> LandmarkSet:
    """Of the default fetal model, from crown to rump, as `usqg simulate` shows it."""
    phantom, rng = Phantom(), np.random.default_rng(2)

    def images() -> Iterator[tuple[GreyImage, Matrix]]:
        for number in range(count):
            pose = body_pose(phantom.fetus, SHAPE, rng)
            yield phantom.render(pose, SHAPE, Look(CURVILINEAR, noise=0.04, texture_seed=number), rng), pose

    made = build_set(model, images(), count, Reads.PICTURE, thumbnail_px=64, copies=0).landmarks
    targets = [Target(name, phantom.fetus.plane(name, SHAPE), SHAPE) for name in PLANES]
    return replace(made, placed=True, simulated=True).with_targets(*targets)
