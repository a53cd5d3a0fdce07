"""Accuracy figures whose intervals respect that one subject's clips are alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

Metric = Callable[[NDArray[np.bool_], NDArray[np.float64]], float]
"""Of which clips are bad, and of their anomalies."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f}-{self.high:.3f})"


def auc(bad: NDArray[np.bool_], anomalies: NDArray[np.float64]) -> float:
    """The chance that a bad clip scores worse than a good one; NaN unless there are both."""
    positives, negatives = int(bad.sum()), int((~bad).sum())
    if not positives or not negatives:
        return float("nan")
    return float((rankdata(anomalies)[bad].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def resamples(subjects: ArrayLike, draws: int = 1000, seed: int = 0) -> list[NDArray[np.intp]]:
    """The rows of each bootstrap draw of whole subjects."""
    names = np.asarray(subjects)
    rows = [np.flatnonzero(names == name) for name in np.unique(names)]
    picks = np.random.default_rng(seed).integers(len(rows), size=(draws, len(rows)))
    return [np.concatenate([rows[pick] for pick in draw]) for draw in picks]


def interval(statistic: Callable[[NDArray[np.intp]], float], subjects: ArrayLike, draws: int = 1000) -> Estimate:
    """A statistic of some rows: its value on all of them, and its 95% interval."""
    low, high = np.nanpercentile([statistic(rows) for rows in resamples(subjects, draws)], [2.5, 97.5])
    return Estimate(statistic(np.arange(len(np.asarray(subjects)))), float(low), float(high))


def bootstrap(metric: Metric, bad: ArrayLike, anomalies: ArrayLike, subjects: ArrayLike, draws: int = 1000) -> Estimate:
    labels, scores = np.asarray(bad, bool), np.asarray(anomalies, float)
    return interval(lambda rows: metric(labels[rows], scores[rows]), subjects, draws)
