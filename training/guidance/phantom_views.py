"""Views of the procedural fetus."""

import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.guidance.planes import half_size_mm, plane_of, pose_of
from USQualityGuidanceLib.networks.compact_descriptor import INPUT_SHAPE
from USQualityGuidanceLib.simulation.anatomy import PLANES, Fetus
from USQualityGuidanceLib.simulation.paths import HEAD_RANGES, random_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look, Shape, random_look
from USQualityGuidanceTraining.guidance.appearance import restyled
from USQualityGuidanceTraining.guidance.views import View, nearby

_MIDDLE_MM = np.array([0.0, 10.0, -50.0])


def body_pose(fetus: Fetus, shape: Shape, rng: Generator) -> Matrix:
    """A pose around one of the standard planes, or around a cross-section anywhere from the crown to the rump."""
    if rng.random() < 0.8:
        centre = fetus.plane(str(rng.choice(list(PLANES))), shape)
    else:
        centre = fetus.plane("abdomen", shape)
        place = rng.uniform(0, len(fetus.axis_mm) - 1)
        point_mm = [np.interp(place, np.arange(len(axis)), axis) for axis in np.transpose(fetus.axis_mm)]
        centre = geometry.rigid(np.eye(3), point_mm - geometry.image_centre(centre, shape)) @ centre
    # Most of a scan is spent closing in on a plane.
    return random_poses(centre, shape, 1, rng, np.array(HEAD_RANGES) * min(1.05, rng.uniform(0.1, 1.6)))[0]


class PhantomViews:
    def __init__(self, seeds: range) -> None:
        self._phantoms = [Phantom(seed, 24 if seed == 0 else 20 + seed * 3 % 9) for seed in seeds]

    def group(self, rng: Generator, count: int) -> list[View]:
        """Planes are on a fetus of the default size, whatever the age of the one that is scanned."""
        anchor = plane_of(body_pose(Fetus(), (96, 128), rng), (96, 128))
        anchor[1:] *= rng.lognormal(0, 0.05)
        views = []
        for _ in range(count):
            phantom, plane = self._phantoms[rng.integers(len(self._phantoms))], nearby(rng, anchor, (4, 3, 4), 6)
            scanned = plane * phantom.fetus.scale
            look = (
                random_look(rng, 120) if rng.random() < 0.4 else Look(CURVILINEAR, texture_seed=int(rng.integers(999)))
            )
            pixels = phantom.render(pose_of(scanned, half_size_mm(scanned), INPUT_SHAPE), INPUT_SHAPE, look)
            image = restyled(rng, pixels / np.float32(255), rng.uniform(0, 0.7))
            views.append(View(image, plane - np.outer([1, 0, 0], _MIDDLE_MM), "phantom", 1, 3))
        return views
