"""Accuracy figures whose intervals respect that one subject's clips are alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from USQualityGuidanceLib.review.statistics import weighted_auc, weighted_share

Metric = Callable[[NDArray[np.bool_], NDArray[np.float64]], float]
"""Of which clips are bad, and of their anomalies."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.low):
            return f"{self.value:.3f} (no interval)"
        return f"{self.value:.3f} ({self.low:.3f}-{self.high:.3f})"


def auc(bad: NDArray[np.bool_], anomalies: NDArray[np.float64]) -> float:
    """The chance that a bad clip scores worse than a good one; NaN unless there are both."""
    return weighted_auc(bad, anomalies, np.ones(len(bad))) if bad.any() and not bad.all() else float("nan")


def resamples(subjects: ArrayLike, draws: int = 1000, seed: int = 0) -> list[NDArray[np.intp]]:
    """The rows of each bootstrap draw of whole subjects."""
    names = np.asarray(subjects)
    rows = [np.flatnonzero(names == name) for name in np.unique(names)]
    picks = np.random.default_rng(seed).integers(len(rows), size=(draws, len(rows)))
    return [np.concatenate([rows[pick] for pick in draw]) for draw in picks]


def interval(statistic: Callable[[NDArray[np.intp]], float], subjects: ArrayLike, draws: int = 1000) -> Estimate:
    """A statistic of some rows: its value on all of them, and its 95% interval, which one subject cannot give."""
    if len(np.unique(np.asarray(subjects))) < 2:
        return Estimate(statistic(np.arange(len(np.asarray(subjects)))), float("nan"), float("nan"))
    low, high = np.nanpercentile([statistic(rows) for rows in resamples(subjects, draws)], [2.5, 97.5])
    return Estimate(statistic(np.arange(len(np.asarray(subjects)))), float(low), float(high))


def bootstrap(metric: Metric, bad: ArrayLike, anomalies: ArrayLike, subjects: ArrayLike, draws: int = 1000) -> Estimate:
    labels, scores = np.asarray(bad, bool), np.asarray(anomalies, float)
    return interval(lambda rows: metric(labels[rows], scores[rows]), subjects, draws)


def share(hit: NDArray[np.bool_], subjects: NDArray[np.str_]) -> Estimate:
    """The share of clips that are hits. Even if all are, the interval allows for a next subject whose clips miss."""
    clips_of_a_subject = len(hit) / max(1, len(set(subjects)))
    found = weighted_share(hit.tolist(), [1.0] * len(hit), subjects.tolist(), (clips_of_a_subject,) * 2)
    return Estimate(found.value, found.low, found.high) if found else Estimate(*[float("nan")] * 3)


def auc_with_interval(bad: NDArray[np.bool_], anomalies: NDArray[np.float64], subjects: NDArray[np.str_]) -> Estimate:
    """Resampling gives no width where the classes do not overlap, so the interval also covers a score interval.

    That one holds each AUC within 1.96 of its own standard errors, by Hanley and McNeil's formula, of the AUC found.
    Subjects are counted, not clips.
    """
    found = bootstrap(auc, bad, anomalies, subjects)
    if np.isnan(found.value):
        return found
    good_count, bad_count = len(set(subjects[~bad])), len(set(subjects[bad]))
    areas = np.linspace(0, 1, 10_001)
    spread = 1 + (bad_count - 1) * (1 - areas) / (2 - areas) + (good_count - 1) * areas / (1 + areas)
    errors = np.sqrt(areas * (1 - areas) * spread / (good_count * bad_count))
    ends = [found.value, found.low, found.high, *areas[np.abs(areas - found.value) <= 1.96 * errors]]
    return Estimate(found.value, float(np.nanmin(ends)), float(np.nanmax(ends)))
