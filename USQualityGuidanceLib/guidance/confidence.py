"""Whether an image is familiar, and how far its pose can be trusted."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from USQualityGuidanceLib.core.geometry import Numbers

HIT_RADIUS_MM = 15.0
"""A probe position within this of the truth counts as right, as in the paper."""
_STIFFNESS = (0.15, 0.1, 1.0, 1.0, 1.0)


def evidence(similarity: float, spread_mm: float, atlas_error_mm: float | None) -> Numbers:
    """What the confidence is a logistic function of."""
    atlas = (0.0, 0.0) if atlas_error_mm is None else (1.0, np.log(atlas_error_mm / HIT_RADIUS_MM))
    return np.array([1.0, similarity, np.log((spread_mm + 1) / HIT_RADIUS_MM), *atlas])


@dataclass(frozen=True)
class Calibration:
    """Stored in a bundle, and in a set that has its own. The defaults serve a model that has not been calibrated."""

    weights: tuple[float, ...] = (0.0, 3.0, -3.0, 0.0, 0.0)
    least_similarity: float = 0.2
    """An image that looks less like every landmark is unknown."""
    least_similarity_in_atlas: float = 0.2
    """The same for a set of an anatomy that the network was trained on, where familiar images match better."""
    sure_similarity: float = 0.75
    """An image that looks this much like a landmark is familiar, whatever kind the network takes it for."""
    least_head: float = 0.5
    """Against a set of heads, an image that is less likely to be a head is unknown."""
    most_head_error_mm: float = 9.0
    """So is one that the network expects to misplace by more. A bright arc can pass for a skull, but not be placed."""

    def confidence(self, found: Numbers) -> float:
        """The chance that the probe position is within `HIT_RADIUS_MM`."""
        return float(expit(found @ np.array(self.weights)))

    def refitted(self, found: Numbers, hits: NDArray[np.bool_], worth: float) -> "Calibration":
        """Logistic regression on the evidence of frames that are together `worth` so many independent ones.

        The present weights count as much as a few frames do, and the overall level gives way most easily.
        """
        mean, prior = found.mean(axis=0), np.array(self.weights)
        centring = np.eye(len(prior))
        centring[0, 1:] = mean[1:]
        stiffness = centring.T @ np.diag(_STIFFNESS) @ centring
        weights = prior
        for _ in range(40):
            chances = expit(found @ weights)
            slope = worth * (chances - hits) @ found / len(found) + stiffness @ (weights - prior)
            curvature = worth * (found.T * (chances * (1 - chances) + 0.02)) @ found / len(found) + stiffness
            weights = weights - 0.5 * np.linalg.solve(curvature, slope)
        return replace(self, weights=tuple(weights.round(3).tolist()))

    def is_familiar(self, similarity: float, agreement: float, in_atlas: bool) -> bool:
        """The lower `agreement`, the chance that the image is of a kind that the set holds, the closer it must match.

        The network's kinds say little about an anatomy that it was not trained on, and count for less there.
        """
        limits = (self.sure_similarity, self.least_similarity_in_atlas, self.least_similarity)
        return bool(similarity >= np.interp(agreement, (0, 1), limits[:2] if in_atlas else limits[1:]))


ALL_FAMILIAR = Calibration(
    least_similarity=-1, least_similarity_in_atlas=-1, sure_similarity=-1, least_head=-1, most_head_error_mm=np.inf
)
"""Calls no image unknown: for measuring, never for guiding."""
