"""Running measures of a live run, each in constant memory."""

import math
import threading

import numpy as np

from USQualityGuidanceLib.core.types import Points

_LEAST_MS, _GROWTH, _BINS = 0.1, 1.01, 1500


class Latencies:
    """Percentiles from 0.1 ms to 5 minutes, rounded up by at most 1%."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self._lock = threading.Lock()

    def add(self, latency_s: float) -> None:
        place = math.ceil(math.log(max(latency_s * 1000 / _LEAST_MS, 1.0), _GROWTH))
        with self._lock:
            self._counts[min(place, _BINS - 1)] += 1

    def percentile_ms(self, percent: float) -> float | None:
        totals = self._counts.cumsum()
        if not totals[-1]:
            return None
        return round(_LEAST_MS * _GROWTH ** int(np.searchsorted(totals, totals[-1] * percent / 100)), 2)


class PathLength:
    """Counts only steps of `step_mm` or more, so that jitter adds nothing, and no jump across a loss of the pose."""

    def __init__(self, step_mm: float, longest_gap_s: float = 0.5) -> None:
        self._step_mm, self._longest_gap_s = step_mm, longest_gap_s
        self._anchor_mm: Points | None = None
        self._time_s = -math.inf
        self.length_mm = 0.0
        self.count = 0

    def add(self, time_s: float, position_mm: Points) -> None:
        if self._anchor_mm is None or time_s - self._time_s > self._longest_gap_s:
            self._anchor_mm = position_mm
        elif (step_mm := float(np.linalg.norm(position_mm - self._anchor_mm))) >= self._step_mm:
            self.length_mm += step_mm
            self._anchor_mm = position_mm
        self._time_s = time_s
        self.count += 1
