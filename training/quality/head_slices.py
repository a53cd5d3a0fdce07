"""Slices of the real head volumes, on and around their model-labelled planes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix
from USQualityGuidanceLib.simulation.paths import offset_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import Shape, random_look
from USQualityGuidanceTraining.head_planes import HEAD_PLANES

LEFT_OUT_VOLUME = "22w"

_SPREAD_MM = 2.0
_OFF_PLANE_MM = 4.0
# Front, back, near and far side of a head, in a plane's own voxels.
_RIM = np.array([[-50, 0, 0], [50, 0, 0], [0, -30, 0], [0, 30, 0]])


class HeadVolume:
    def __init__(self, data: Path, name: str) -> None:
        self.volume = Volume.load(data / "fetal_head_volumes" / f"{name}.nrrd")
        self._to_model = {
            plane: self.volume.ijk_to_model @ place.plane_to_voxel() for plane, place in HEAD_PLANES[name].items()
        }

    def pose(self, plane: str, shape: Shape, width_mm: float = 115.0) -> Matrix:
        """`image_to_model` of a plane, with the head in the middle."""
        axes, spacing_mm = geometry.image_axes(self._to_model[plane]), width_mm / shape[1]
        top_mm = self._to_model[plane][:3, 3] - axes[:, 1] * spacing_mm * (shape[0] - 1) / 2
        return geometry.image_pose(top_mm, axes, spacing_mm, shape)

    def random_slice(self, rng: Generator, shape: Shape) -> tuple[GreyImage, Floats, Floats]:
        """A slice; its shares of the three planes and of "off plane"; its level and tilt from the first plane."""
        reach = rng.choice([0.12, 0.12, 0.45, 1.0])
        offset = rng.normal(0, 1, 6) * (5, 3, 11 * reach, 18 * reach, 18 * reach, 8)
        start = self.pose(rng.choice(list(self._to_model)), shape, rng.uniform(100, 140))
        pose = offset_poses(start, shape, offset)
        rims_mm = geometry.transform_points(np.stack(list(self._to_model.values())), _RIM)
        heights_mm = (rims_mm - pose[:3, 3]) @ geometry.image_axes(pose)[:, 2]
        squared_mm = np.append(np.mean(heights_mm**2, axis=1), _OFF_PLANE_MM**2)
        shares = np.exp(-squared_mm / (2 * _SPREAD_MM**2))
        level = np.array([heights_mm[0].mean(), heights_mm[0, 1] - heights_mm[0, 0]]) / 10
        look = random_look(rng, 120.0, linear_share=0.35)
        # The volumes are paler than scanners' stills. Spanning both keeps the two from being told apart.
        pixels = self.volume.render(pose, shape, replace(look, gamma=rng.uniform(0.85, 2.0)), rng)
        return pixels, (shares / shares.sum()).astype(np.float32), level.astype(np.float32)
