"""From where a network puts an image in its atlas to where a set's own frame has it."""

from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, Matrix
from USQualityGuidanceLib.guidance.head.atlas import OTHER_SIDE
from USQualityGuidanceLib.guidance.metric import with_size

_CROSS = np.array([[1.0, 0.6, 0], [1, -0.6, 0], [1, 0, 0.6], [1, 0, -0.6]])
"""Times a level view's plane, four points of the skull."""


@dataclass(frozen=True, eq=False)
class AtlasMap:
    """Any linear map between planes."""

    atlas_mean: Numbers
    set_mean: Numbers
    weights: Numbers
    error_mm: float
    """The median distance left between the corners."""

    @classmethod
    def fit(cls, atlas_planes: Floats, planes: Numbers) -> "AtlasMap":
        """Ridge regression, reweighted so that the images that the network misplaces count little."""
        inputs, outputs = with_size(atlas_planes), with_size(planes)
        share = np.ones(len(inputs))
        for _ in range(4):
            atlas_mean, set_mean = (np.average(values, axis=0, weights=share) for values in (inputs, outputs))
            centred = inputs - atlas_mean
            weighted = centred.T * share
            weights = np.linalg.solve(weighted @ centred + 30 * np.eye(11), weighted @ (outputs - set_mean))
            errors_mm = np.linalg.norm((centred @ weights + set_mean - outputs)[:, :9], axis=1)
            share = 1 / (1 + (errors_mm / (2 * np.median(errors_mm) + 1e-6)) ** 2)
        return cls(atlas_mean, set_mean, weights.astype(float), float(np.median(errors_mm)))

    def __call__(self, atlas_planes: Floats) -> Numbers:
        """As `with_size` lays it out."""
        return (with_size(atlas_planes) - self.atlas_mean) @ self.weights + self.set_mean


@dataclass(frozen=True, eq=False)
class HeadMap:
    """A turn, a shift and one scale, which a few landmarks fix for the whole head; and a mirror for its other side."""

    atlas_to_set: Matrix
    set_mean: Numbers
    error_mm: float
    """The median distance left between the corners."""

    @classmethod
    def fit(cls, atlas_planes: Floats, planes: Numbers) -> "HeadMap":
        usual, other = (cls._fit_side(side, atlas_planes, planes) for side in (np.eye(4), OTHER_SIDE))
        # Landmarks in one plane fit both alike.
        return other if other.error_mm < 0.9 * usual.error_mm else usual

    @classmethod
    def _fit_side(cls, side: Matrix, atlas_planes: Floats, planes: Numbers) -> "HeadMap":
        """Reweighted so that the images that the network misplaces count little."""
        source, target = geometry.transform_points(side, _CROSS @ atlas_planes), _CROSS @ planes
        share = np.ones(len(planes))
        for _ in range(6):
            fitted = geometry.fit_rigid(source.reshape(-1, 3), target.reshape(-1, 3), np.repeat(share, 4), scaled=True)
            errors_mm = np.linalg.norm(geometry.transform_points(fitted, source) - target, axis=2).mean(axis=1)
            share = 1 / (1 + (errors_mm / (2 * np.median(errors_mm) + 1e-6)) ** 2)
        return cls(fitted @ side, with_size(planes).mean(axis=0), float(np.median(errors_mm)))

    def __call__(self, atlas_planes: Floats) -> Numbers:
        """As `with_size` lays it out."""
        planes = atlas_planes @ self.atlas_to_set[:3, :3].T
        planes[:, 0] += self.atlas_to_set[:3, 3]
        return with_size(planes)
