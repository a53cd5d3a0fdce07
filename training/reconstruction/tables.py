"""The figures of the paper's task, from each model's anomalies."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceTraining.evaluation.metrics import Estimate, auc, interval
from USQualityGuidanceTraining.evaluation.quality import RATES, best_f1_threshold, rate
from USQualityGuidanceTraining.reconstruction.task import APPROACH, GOOD, Case


@dataclass(frozen=True)
class Row:
    """One model. Each list has an entry for each clip."""

    name: str
    kinds: list[str]
    sources: list[str]
    subjects: list[str]
    anomalies: dict[str, list[float]]
    """By each of the model's scores, first its own."""
    budget: dict[str, Any]

    @classmethod
    def of(cls, name: str, cases: Sequence[Case], anomalies: dict[str, list[float]], budget: dict[str, Any]) -> "Row":
        kinds, sources = [case.kind for case in cases], [case.source for case in cases]
        return cls(name, kinds, sources, [case.subject for case in cases], anomalies, budget)

    @classmethod
    def load(cls, path: Path) -> "Row":
        return cls(**json.loads(path.read_bytes()))

    def save(self, folder: Path) -> None:
        with replacing(folder / f"{self.name}.json") as path:
            path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @property
    def own_score(self) -> str:
        return next(iter(self.anomalies))

    def auc(self, score: str, against: Sequence[str]) -> Estimate:
        """The mean over these bad classes, each against the good clips of its own source."""
        kinds, sources, values = map(np.array, (self.kinds, self.sources, self.anomalies[score]))
        compared = {
            kind: (kinds == kind) | ((kinds == GOOD) & (sources == sources[kinds == kind][0])) for kind in against
        }

        def mean_auc(drawn: NDArray[np.intp]) -> float:
            parts = (drawn[among[drawn]] for among in compared.values())
            return float(np.mean([auc(kinds[clips] != GOOD, values[clips]) for clips in parts]))

        return interval(mean_auc, self.subjects)


def table(rows: Sequence[Row], bad_plane: str) -> str:
    """In Markdown. As in the paper, the pooled AUC and the rates take all clips together, the rates at best F1."""
    classes = (bad_plane, "abdomen", APPROACH)
    header = ["Model", "Steps", "AUC (95% interval)", *classes, "pooled", *RATES, "by feature error"]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        bad, values = np.array(row.kinds) != GOOD, np.array(row.anomalies[row.own_score])
        figures = [row.auc(row.own_score, [kind]).value for kind in classes] + [auc(bad, values)]
        figures += [rate(name, best_f1_threshold(bad, values), bad, values) for name in RATES]
        by_feature = f"{row.auc('feature', classes).value:.3f}" if "feature" in row.anomalies else ""
        overall = str(row.auc(row.own_score, classes))
        lines.append([row.name, str(row.budget.get("steps", "")), overall, *(f"{x:.3f}" for x in figures), by_feature])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
