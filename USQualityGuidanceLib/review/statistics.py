"""Kappa and weighted shares, with intervals that respect subjects and stay honest on few clips.

Each interval is a Bayesian bootstrap over subjects, with a small prior count in every cell. On independent clips that
is the Jeffreys interval. Unlike the plain bootstrap it does not shrink to a point when a cell is empty, as when two
raters agree on all of ten clips.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Cells = NDArray[np.float64]
"""(..., cells): the weight in each cell of a table."""

FEWEST_SUBJECTS = 10
"""With fewer, the spread between subjects cannot be estimated, and clips are resampled instead."""
_DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    """Of the 95% interval, as is `high`."""
    high: float
    clips: int
    resampled: str
    """Whether the interval comes from resampling "subjects" or "clips"."""
    least: float | None = None
    """The value if every disputed clip went the worst way; None if none is disputed. The interval covers it."""
    most: float | None = None

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.2f} to {self.high:.2f}; n = {self.clips}"
        if self.least == self.most:
            return f"{self.value:.2f} ({interval})"
        return f"between {self.least:.2f} and {self.most:.2f}, as disputes are settled ({interval})"


def cohen_kappa(
    first: Sequence[str], second: Sequence[str], subjects: Sequence[object], strata: Sequence[str] | None = None
) -> Estimate | None:
    """Unweighted. Chance agreement is reckoned within `strata`, so telling those apart earns nothing.

    None where it is undefined: with no clips, or with one and the same verdict throughout each stratum.
    """
    labels, codes = np.unique([*first, *second], return_inverse=True)
    names, stratum = np.unique([""] * len(first) if strata is None else strata, return_inverse=True)
    size = len(labels)
    if len(set(zip([*stratum, *stratum], codes, strict=True))) == len(names):
        return None

    def kappa(cells: Cells) -> Cells:
        tables = (cells / cells.sum(-1, keepdims=True)).reshape(*cells.shape[:-1], len(names), size, size)
        by_chance = ((tables.sum(-1) * tables.sum(-2)).sum(-1) / tables.sum((-2, -1))).sum(-1)
        return (np.trace(tables, axis1=-2, axis2=-1).sum(-1) - by_chance) / (1 - by_chance)

    cell = (stratum * size + codes[: len(first)]) * size + codes[len(first) :]
    return _estimate(kappa, cell, np.ones(len(first)), subjects, prior_weights=np.ones(len(names) * size**2))


def weighted_share(
    hit: Sequence[bool], weights: Sequence[float], subjects: Sequence[object], unit_weights: tuple[float, float]
) -> Estimate | None:
    """The share of the weight that is a hit. `unit_weights` is what one more miss, and one more hit, would weigh."""
    if not hit:
        return None
    cell, prior_weights = np.array(hit, dtype=int), np.array(unit_weights)
    return _estimate(lambda cells: cells[..., 1] / cells.sum(-1), cell, np.array(weights), subjects, prior_weights)


def weighted_auc(bad: NDArray[np.bool_], anomalies: Cells, weights: Cells) -> float:
    """The chance that a bad clip scores worse than a good one, ties counting half. It needs both kinds."""
    _, level = np.unique(anomalies, return_inverse=True)
    of_bad, of_good = (np.bincount(level, weights * kind) for kind in (bad, ~bad))
    return float(of_bad @ (np.cumsum(of_good) - of_good / 2) / (of_bad.sum() * of_good.sum()))


def auc_gain(bad: NDArray[np.bool_], old: Cells, new: Cells, weights: Cells, subjects: Sequence[object]) -> Estimate:
    """The new anomalies' AUC less the old ones', paired on the same clips."""
    group, resampled = _groups(subjects)
    random = np.random.default_rng(0)

    def gain(weights: Cells) -> float:
        return weighted_auc(bad, new, weights) - weighted_auc(bad, old, weights)

    draws = [gain(weights * random.exponential(size=group.max() + 1)[group]) for _ in range(1000)]
    return _with_interval(gain(weights), np.array(draws), len(bad), resampled)


def accuracy_gain(
    bad: NDArray[np.bool_], old: NDArray[np.bool_], new: NDArray[np.bool_], weights: Cells, subjects: Sequence[object]
) -> Estimate:
    """The new flags' balanced accuracy less the old ones', paired on the same clips. It needs both kinds of clip."""

    def gain(cells: Cells) -> Cells:
        table = cells.reshape(*cells.shape[:-1], 2, 3)  # Good and bad; the new flag is worse, the same, or better.
        return ((table[..., 2] - table[..., 0]) / table.sum(-1)).mean(-1)

    cell = 3 * bad + 1 + (new == bad).astype(int) - (old == bad).astype(int)
    prior_weights = np.repeat([weights[~bad].mean(), weights[bad].mean()], 3)
    return _estimate(gain, cell, weights, subjects, prior_weights)


def _groups(subjects: Sequence[object]) -> tuple[NDArray[np.int_], str]:
    numbers = {subject: number for number, subject in enumerate(dict.fromkeys(subjects))}
    if len(numbers) < FEWEST_SUBJECTS:
        return np.arange(len(subjects)), "clips"
    return np.array([numbers[subject] for subject in subjects]), "subjects"


def _with_interval(value: float, draws: Cells, clips: int, resampled: str) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return Estimate(value, min(low, value), max(high, value), clips, resampled)


def _estimate(
    statistic: Callable[[Cells], Cells],
    cell: NDArray[np.int_],
    weights: Cells,
    subjects: Sequence[object],
    prior_weights: Cells,
) -> Estimate:
    group, resampled = _groups(subjects)
    tables = np.zeros((group.max() + 1, len(prior_weights)))
    np.add.at(tables, (group, cell), weights)
    # Alike groups are drawn together (a sum of exponentials is a gamma), in blocks, which keeps memory flat.
    distinct, counts = np.unique(tables, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    draws = random.gamma(min(0.5, 2 / len(prior_weights)), size=(_DRAWS, len(prior_weights))) * prior_weights
    for start in range(0, len(distinct), 256):
        block = slice(start, start + 256)
        draws += random.gamma(counts[block], size=(_DRAWS, len(counts[block]))) @ distinct[block]
    return _with_interval(float(statistic(tables.sum(0))), statistic(draws), len(cell), resampled)
