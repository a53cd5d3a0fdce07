"""Sets subjects aside before retraining, and compares the two models on them."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.review.statistics import Cells, Estimate, auc_gain, weighted_auc, weighted_share

HELD_OUT_SHARE = 0.3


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
            lines.append(f"Change in AUC: {self.auc_gain}")
        return "\n".join(lines)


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
    gain = auc_gain(bad, _anomalies(old), _anomalies(new), weights, subjects) if both_kinds else None
    return Comparison(len(set(subjects)), int((~bad).sum()), int(bad.sum()), figures(old), figures(new), gain)


def _anomalies(judgements: Sequence[Judgement]) -> Cells:
    return np.array([judgement.anomaly for judgement in judgements])
