"""Fits a tracker's frame to the model's, and looks for faults that no such fit can mend.

A frame is a *cross*, (4, 3): points on the two sides of its image's centre, then below and above it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.guidance.planes import half_size_mm

ARM_MM = 25.0
_OWN_CROSS = ARM_MM * np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
HALF_TURNS = tuple(np.diag([*signs, 1.0]) for signs in ((-1, 1, -1), (1, -1, -1), (-1, -1, 1)))
"""The corrections for an image that is flipped left to right, top to bottom, and both."""
_RELUCTANCE = 0.002
"""Keeps a correction small along whatever the probe's motion leaves open."""


def frame_of(plane: Numbers) -> Matrix:
    """The rigid pose at an image's centre."""
    across, down = plane[1:] / half_size_mm(plane)[:, None]
    return geometry.rigid(geometry.nearest_rotation(np.stack([across, down, np.cross(across, down)], axis=1)), plane[0])


def cross_of(plane: Numbers, tracked_half_size_mm: Numbers) -> Numbers:
    """Where `plane` puts the pixels that the tracker has `ARM_MM` from the centre."""
    return plane[0] + _OWN_CROSS[:, :2] / tracked_half_size_mm @ plane[1:]


@dataclass(frozen=True, eq=False)
class Fit:
    reference_to_model: Matrix
    correction: Matrix
    """What the calibration would have to be multiplied by, about the image's centre."""
    error_mm: float
    """The median distance that is left."""
    weights: Numbers

    @property
    def correction_mm(self) -> float:
        """How far the correction moves the image."""
        return float(np.linalg.norm(geometry.transform_points(self.correction, _OWN_CROSS) - _OWN_CROSS, axis=1).mean())


@dataclass(frozen=True, eq=False)
class Pairs:
    tracked: Matrix
    """(n, 4, 4) `frame_of` each image, by the tracker."""
    seen: Numbers
    """(n, 4, 3) crosses, by the images."""
    trust: Numbers
    scaled: bool
    """Whether the model's millimetres may differ from the tracker's, as an atlas's do."""

    def fit(self, correction: Matrix | None = None, rounds: int = 5) -> Fit:
        """Reweighted least squares, which settles on the majority."""
        correction = np.eye(4) if correction is None else correction
        source = geometry.transform_points(self.tracked @ correction, _OWN_CROSS)
        weights = self.trust
        for _ in range(rounds):
            points = source.reshape(-1, 3), self.seen.reshape(-1, 3)
            fitted = geometry.fit_rigid(*points, np.repeat(weights, 4), scaled=self.scaled)
            errors_mm = np.linalg.norm(geometry.transform_points(fitted, source) - self.seen, axis=2).mean(axis=1)
            typical_mm = float(np.median(errors_mm))
            weights = self.trust / (1 + (errors_mm / (1.5 * typical_mm + 0.5)) ** 2) ** 2
        return Fit(fitted, correction, typical_mm, weights)

    def recalibrated(self, start: Fit) -> Fit:
        """With the calibration free to move, turn and scale as well: hand-eye calibration, by Gauss-Newton steps."""
        fit = start
        for _ in range(5):
            own = geometry.transform_points(fit.correction, _OWN_CROSS)
            to_model = fit.reference_to_model @ self.tracked
            placed = geometry.transform_points(to_model, own)
            by_correction = to_model[:, None, :3, :3] @ _small_motions(own)
            by_registration = _small_motions(placed - placed.mean(axis=(0, 1)))[..., : 6 + self.scaled]
            slopes = np.concatenate([by_correction, by_registration], axis=3)
            slopes = slopes.reshape(-1, slopes.shape[-1])
            weighted = slopes.T * np.repeat(fit.weights / fit.weights.sum(), 12)
            damping = _RELUCTANCE * np.eye(len(weighted))
            step = np.linalg.solve(weighted @ slopes + damping, weighted @ (self.seen - placed).ravel())
            turn = Rotation.from_rotvec(step[3:6] / ARM_MM).as_matrix()
            fit = self.fit(geometry.rigid(turn * np.exp(step[6] / ARM_MM), step[:3]) @ fit.correction, rounds=2)
        return self.fit(fit.correction)


def _small_motions(points_mm: Numbers) -> Numbers:
    """(..., 3, 7): how each point moves with a shift, a turn and a growth, each of 1 mm at `ARM_MM` from the origin."""
    arms = points_mm[..., None] / ARM_MM
    turns = np.cross(np.eye(3), arms, axisb=-2, axisc=-2)
    return np.concatenate([np.broadcast_to(np.eye(3), turns.shape), turns, arms], axis=-1)
