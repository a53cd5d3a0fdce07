"""Turns any method's anomaly into a quality and a flag, by the anomalies of held-out good clips."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.types import Floats

DEFAULT_FALSE_FLAG_RATE = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    held_out: Floats
    """Ascending."""
    threshold: Floats
    """One number."""

    def quality(self, anomaly: float) -> float:
        """The percentage of held-out good clips that score no better.

        Past the threshold too few are left to count, so there it falls smoothly with the `shortfall`.
        """
        within = min(anomaly, float(self.threshold[0]))
        percentage = 100 * (1 - int(np.searchsorted(self.held_out, within)) / len(self.held_out))
        return percentage / (1 + self.shortfall(anomaly)) ** 2

    def shortfall(self, anomaly: float) -> float:
        """0 up to the threshold, and 1 as far past it as it is from the median good clip."""
        return max(anomaly - float(self.threshold[0]), 0.0) / self._margin

    def anomaly_at(self, shortfall: float) -> float:
        return float(self.threshold[0]) + shortfall * self._margin

    @cached_property
    def _margin(self) -> float:
        threshold = float(self.threshold[0])
        return max(threshold - float(np.median(self.held_out)), 1e-3 * abs(threshold), 1e-9)

    def flags(self, anomaly: float) -> bool:
        return bool(anomaly > self.threshold[0])


def clips_needed(false_flag_rate: float) -> int:
    """A new good clip scores worse than all n held-out ones with chance 1 / (n + 1): no rate can be lower."""
    if not 0 < false_flag_rate <= 0.5:
        raise UsageError(f"the false-flag rate is a share above 0 and up to 0.5, such as 0.05, not {false_flag_rate:g}")
    return math.ceil(1 / false_flag_rate - 1e-9) - 1


def calibrate(anomalies: ArrayLike, false_flag_rate: float) -> Calibration:
    """The split-conformal threshold: the rank that a new good clip exceeds with at most this chance."""
    held_out = np.sort(np.asarray(anomalies, np.float32))
    if len(held_out) < (needed := clips_needed(false_flag_rate)):
        raise UsqgError(
            f"too few good clips: a false-flag rate of {false_flag_rate * 100:g}% needs at least {needed} that the "
            f"network was not trained on, and there are {len(held_out)}"
        )
    rank = math.ceil((len(held_out) + 1) * (1 - false_flag_rate) - 1e-9)
    return Calibration(held_out, held_out[rank - 1 : rank])
