"""Sets subjects aside before retraining, and compares the two models on them."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from USQualityGuidanceLib.review.statistics import (
    Cells,
    Estimate,
    accuracy_gain,
    auc_gain,
    weighted_auc,
    weighted_share,
)

HELD_OUT_SHARE = 0.3
_NEGLIGIBLE = 0.01
"""A change in AUC, or in balanced accuracy, that is taken for none."""


class Outcome(StrEnum):
    WORSE = "worse"
    LOOKS_WORSE = "looks_worse"
    UNKNOWN = "unknown"
    NO_WORSE = "no_worse"
    BETTER = "better"

    @property
    def is_safe(self) -> bool:
        return self in (Outcome.NO_WORSE, Outcome.BETTER)


_OUTCOME_WORDS = {
    Outcome.WORSE: "The new model is worse than the old one. Keep the old one.",
    Outcome.LOOKS_WORSE: "The new model looks worse, though these clips are too few to be sure. Keep the old one.",
    Outcome.UNKNOWN: "Telling which model is better needs both accepted and rejected clips. Keep the old one.",
    Outcome.NO_WORSE: "The new model did as well as the old one on these clips, but is not clearly better.",
    Outcome.BETTER: "The new model is better than the old one.",
}


@dataclass(frozen=True)
class Judgement:
    anomaly: float
    flagged: bool


@dataclass(frozen=True)
class HeldOutClip:
    subject: int
    rejected: bool
    weight: float
    old: Judgement
    new: Judgement


@dataclass(frozen=True)
class ModelFigures:
    """None where the clips lack a kind that the figure needs."""

    auc: float | None
    sensitivity: Estimate | None
    specificity: Estimate | None


@dataclass(frozen=True)
class Comparison:
    subjects: int
    accepted: int
    rejected: int
    old: ModelFigures
    new: ModelFigures
    auc_gain: Estimate | None
    accuracy_gain: Estimate | None
    """In the mean of sensitivity and specificity. A model can rank clips well, and still flag the wrong ones."""

    @property
    def outcome(self) -> Outcome:
        if self.auc_gain is None or self.accuracy_gain is None:
            return Outcome.UNKNOWN
        if self.accuracy_gain.high < 0:
            return Outcome.WORSE
        if min(self.auc_gain.value, self.accuracy_gain.value) < -_NEGLIGIBLE:
            return Outcome.LOOKS_WORSE
        return Outcome.BETTER if self.accuracy_gain.low > 0 else Outcome.NO_WORSE

    def __str__(self) -> str:
        lines = [
            f"Compared on {self.accepted} accepted and {self.rejected} rejected clips of {self.subjects} subjects "
            "that neither model saw."
        ]
        for name, figures in (("Old", self.old), ("New", self.new)):
            auc = "unknown" if figures.auc is None else f"{figures.auc:.3f}"
            lines += [f"{name} model: AUC {auc}"]
            lines += [f"  sensitivity {figures.sensitivity or 'unknown'}"]
            lines += [f"  specificity {figures.specificity or 'unknown'}"]
        if self.auc_gain:
            lines += [f"Change in AUC: {self.auc_gain}", f"Change in balanced accuracy: {self.accuracy_gain}"]
        return "\n".join([*lines, _OUTCOME_WORDS[self.outcome]])


def hold_out(accepted: Collection[int], unseen: Collection[int], seed: int) -> set[int]:
    """The subjects to compare on, from those `unseen` by the old model.

    That is a share of the subjects with an `accepted` clip, and all the others, who have nothing to teach.
    """
    lots = sorted(
        set(accepted) & set(unseen), key=lambda subject: hashlib.sha256(f"{seed} {subject}".encode()).digest()
    )
    return set(lots[: math.ceil(HELD_OUT_SHARE * len(set(accepted)))]) | (set(unseen) - set(accepted))


def compare(clips: Sequence[HeldOutClip]) -> Comparison:
    """Weighted, since the old model chose the queue: unweighted, its own flags would count against it."""
    bad, weights = np.array([clip.rejected for clip in clips], bool), np.array([clip.weight for clip in clips])
    subjects = [clip.subject for clip in clips]
    both_kinds = bool(bad.any() and not bad.all())

    def figures(judgements: Sequence[Judgement]) -> ModelFigures:
        def share(rejected: bool) -> Estimate | None:
            rows = np.flatnonzero(bad == rejected).tolist()
            hits = [judgements[row].flagged == rejected for row in rows]
            unit = float(weights[rows].sum()) / max(1, len(rows))
            return weighted_share(hits, weights[rows].tolist(), [subjects[row] for row in rows], (unit, unit))

        auc = weighted_auc(bad, _anomalies(judgements), weights) if both_kinds else None
        return ModelFigures(auc, share(True), share(False))

    old, new = [clip.old for clip in clips], [clip.new for clip in clips]
    in_auc = in_accuracy = None
    if both_kinds:
        old_flags, new_flags = (np.array([one.flagged for one in judgements]) for judgements in (old, new))
        in_auc = auc_gain(bad, _anomalies(old), _anomalies(new), weights, subjects)
        in_accuracy = accuracy_gain(bad, old_flags, new_flags, weights, subjects)
    accepted, rejected = int((~bad).sum()), int(bad.sum())
    return Comparison(len(set(subjects)), accepted, rejected, figures(old), figures(new), in_auc, in_accuracy)


def _anomalies(judgements: Sequence[Judgement]) -> Cells:
    return np.array([judgement.anomaly for judgement in judgements])
