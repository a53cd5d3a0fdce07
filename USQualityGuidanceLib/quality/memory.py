"""The memory of good clips, and the distance of a clip from it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Floats

_FEWEST_NEIGHBOURS = 10
_NEIGHBOUR_SHARE = 0.2
"""Of the memory. With a fixed number, the few stray examples of a large memory would vouch for their like."""

_DEFAULT_TOLERANCES = np.array([0.06, 0.11, 0.3], np.float32)
"""For each of `CUES`. Those for motion suit a simulated steady hand, and serve where the good examples are stills."""
_LEAST_TOLERANCES = np.array([0.06, 0.06, 0.15], np.float32)
_STEEPNESS = 3.0
AT_TOLERANCE = math.log(2)
"""What a cue adds to the anomaly when it reaches its tolerance."""


@dataclass(frozen=True, eq=False)
class Memory:
    """anomaly = standardised log distance to the nearest good clips + sum over cues of log(1 + (cue / tolerance)^3)."""

    descriptors: Floats
    """(good clips, numbers)."""
    log_distance: Floats
    """Its median and spread among held-out good clips."""
    tolerances: Floats

    def compare(self, descriptor: Floats, cues: Floats) -> tuple[Floats, int]:
        """The anomaly's summands (appearance, then each of `CUES`), and the row that looks most like the clip."""
        distances = squared_distances(self.descriptors, descriptor)
        return _terms(_log_distance(distances), cues, self.log_distance, self.tolerances), int(distances.argmin())


def fit_memory(
    descriptors: Floats, cues: Floats, subjects: NDArray[np.intp], calibrating: NDArray[np.bool_]
) -> tuple[Memory, list[float]]:
    """Remembers every clip, and gives the anomaly of each `calibrating` one against the clips of all other subjects."""
    descriptors = descriptors.astype(np.float16).astype(np.float32)  # As they are stored.
    rows = np.flatnonzero(calibrating)
    logs = np.array(
        [_log_distance(squared_distances(descriptors, descriptors[row])[subjects != subjects[row]]) for row in rows]
    )
    low, median, high = np.percentile(logs, [16, 50, 84])
    log_distance = np.array([median, max((high - low) / 2, 0.1)], np.float32)
    tolerances = _DEFAULT_TOLERANCES.copy()
    for number, values in enumerate(cues[rows].T):
        if len(known := values[np.isfinite(values)]) >= len(rows) / 2:
            tolerances[number] = max(1.5 * np.percentile(known, 80), _LEAST_TOLERANCES[number])
    held_out = [float(_terms(*clip, log_distance, tolerances).sum()) for clip in zip(logs, cues[rows], strict=True)]
    return Memory(descriptors, log_distance, tolerances), held_out


def squared_distances(descriptors: Floats, descriptor: Floats) -> Floats:
    # Not a matrix product: BLAS would wake threads that then spin against the network's.
    differences = descriptors - descriptor
    return np.einsum("ij,ij->i", differences, differences)


def _log_distance(distances: Floats) -> float:
    count = max(_FEWEST_NEIGHBOURS, round(_NEIGHBOUR_SHARE * len(distances)))
    return math.log(float(np.sort(distances)[:count].mean()) + 1e-6)


def _terms(log_distance: float, cues: Floats, scale: Floats, tolerances: Floats) -> Floats:
    penalties = np.log1p((np.nan_to_num(cues) / tolerances) ** _STEEPNESS)
    return np.array([(log_distance - scale[0]) / scale[1], *penalties], np.float32)
