"""`usqg evaluate guidance`: several models on one split into landmark sweeps and query sweeps."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix, Progress, no_progress
from USQualityGuidanceLib.guidance.building import choose_landmarks
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, shrink
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.pipeline.guidance.landmarks import set_from
from USQualityGuidanceLib.pipeline.guidance.surveying import survey
from USQualityGuidanceTraining.guidance.measures import RANKS, Outcomes, measure, plain_retrieval

PLAIN, LOCATE = "plain retrieval", "locate"


def _vectors(model: GuidanceModel, images: Iterable[tuple[GreyImage, Matrix]]) -> Floats:
    return np.concatenate([model.describe([shrink(pixels, model.input_shape)]).vectors for pixels, _ in images])


def evaluate(
    models: Mapping[str, GuidanceModel],
    landmark_sweeps: Sequence[Recording],
    queries: Sequence[Recording],
    count: int | None,
    progress: Progress = no_progress,
) -> dict[tuple[str, str], Outcomes]:
    """For each model, the paper's plain retrieval and the whole of `usqg locate`, with the same landmarks."""
    known, asked = survey(landmark_sweeps), survey(queries)
    if {plane.tobytes() for plane in known.planes} >= {plane.tobytes() for plane in asked.planes}:
        raise UsageError("the queries are among the landmark sweeps, and would find themselves: use other sweeps")
    chosen, outcomes = choose_landmarks(known.planes, count), {}
    for number, (name, model) in enumerate(models.items()):
        progress(number / len(models), f"measuring {name}")
        vectors = _vectors(model, known.images(chosen)), _vectors(model, asked.images(range(len(asked.places))))
        outcomes[name, PLAIN] = plain_retrieval(vectors[0], known.planes[chosen], vectors[1], asked.planes)
        outcomes[name, LOCATE] = measure(Locator(set_from(known, model, count), model, listed=RANKS), queries)
    return outcomes


def write_results(outcomes: Mapping[tuple[str, str], Outcomes], out: Path, simulated: bool) -> None:
    """`summary.csv`, `recall.csv` and `recall.png`."""
    rows = [
        {"model": name, "search": search, **outcome.summary(), "simulated": simulated}
        for (name, search), outcome in outcomes.items()
    ]
    write_table(out / "summary.csv", list(dict.fromkeys(name for row in rows for name in row)), rows)
    ranks = range(1, RANKS + 1)
    curves = [(*key, *outcome.recall.round(2), simulated) for key, outcome in outcomes.items()]
    write_table(out / "recall.csv", ["model", "search", *(f"recall_at_{rank}" for rank in ranks), "simulated"], curves)

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes, names = figure.subplots(), list(dict.fromkeys(name for name, _ in outcomes))
    for (name, search), outcome in outcomes.items():
        style = {"color": f"C{names.index(name)}", "linestyle": "--" if search == PLAIN else "-"}
        axes.plot(ranks, outcome.recall, label=f" {name}, {search}".replace("$", r"\$"), **style)  # type: ignore[arg-type]
    title = "Queries with a landmark within 15 mm" + " (simulated scans)" * simulated
    axes.set(title=title, xlabel="landmarks retrieved", ylabel="recall (%)", xticks=[1, 5, 10, 15, 20])
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with replacing(out / "recall.png") as path:
        figure.savefig(path, dpi=110)
