"""Writes an evaluation as tables, pictures and one page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.io.pages import html
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.quality.reconstruction import ReconstructionModel
from USQualityGuidanceTraining.evaluation.metrics import Estimate
from USQualityGuidanceTraining.evaluation.quality import CENTRE_BIAS, RATES, Evaluation, roc

FORMAT_VERSION = 1
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":")
_TILE_PX = 128


@dataclass(frozen=True)
class Table:
    title: str
    rows: Mapping[str, Mapping[str, Estimate]]
    """By model, then by column."""

    @property
    def columns(self) -> list[str]:
        return ["Model", *next(iter(self.rows.values()))]

    def cells(self) -> list[list[str]]:
        return [[name, *map(str, row.values())] for name, row in self.rows.items()]

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.cells()]
        return "\n".join([self.title, "", *(f"| {' | '.join(line)} |" for line in lines)])


def tables(evaluation: Evaluation) -> Iterator[Table]:
    """Each figure has its 95% interval, which allows for one subject's clips being alike."""
    names, bad_classes = list(evaluation.models), dict.fromkeys(evaluation.classes[evaluation.bad].tolist())
    own = {name: {"AUC": evaluation.auc(name), **evaluation.rates(name)} for name in names}
    yield Table("At each model's own threshold", own)
    best = {name: evaluation.rates(name, best_f1=True) for name in names}
    yield Table(f"At the threshold with the best {RATES[0]} on these clips, which flatters: for comparison only", best)
    if len(bad_classes) > 1:
        yield Table("AUC against each class", {n: {c: evaluation.auc(n, c) for c in bad_classes} for n in names})
    if gaze := {name: found for name in (*names, CENTRE_BIAS) if (found := evaluation.gaze(name))}:
        rows = {name: {"NSS": nss, "AUC": area} for name, (_, nss, area) in gaze.items()}
        yield Table(f"Gaze, on {gaze[CENTRE_BIAS][0]} good clips", rows)


def write_report(evaluation: Evaluation, out: Path) -> list[Table]:
    """Reconstructions show patients' frames, so they are files of their own and no part of the page."""
    measured = list(tables(evaluation))
    figures = [
        (table.title, model, column, *astuple(estimate), FORMAT_VERSION)
        for table in measured
        for model, row in table.rows.items()
        for column, estimate in row.items()
    ]
    write_table(out / "metrics.csv", ("table", "model", "metric", "value", "low", "high", "format_version"), figures)
    scores = (
        (clip.example.recording.info.source, clip.frame, str(name), bool(bad), model, anomaly, FORMAT_VERSION)
        for clip, name, bad in zip(evaluation.clips, evaluation.classes, evaluation.bad, strict=True)
        for model, anomaly in clip.value.anomalies.items()
    )
    write_table(
        out / "clips.csv", ("source", "last_frame", "class", "bad", "model", "anomaly", "format_version"), scores
    )
    counts = [(str(name), int(np.sum(evaluation.classes == name))) for name in dict.fromkeys(evaluation.classes)]
    parts = [html.figures([*counts, ("subjects", len(set(evaluation.subjects)))])]
    parts.append(html.warnings([*evaluation.notes, *(f"Left out {problem}" for problem in evaluation.problems)]))
    parts.append(html.note("Bad clips are positives. Brackets hold 95% intervals over subjects."))
    for table in measured:
        parts += [html.tag("h2", table.title), html.table(table.columns, table.cells())]
    for title, name, pixels in (
        ("ROC curves", "roc.png", _drawn(_roc_curves(evaluation))),
        ("Anomaly by class", "by-class.png", _drawn(_by_class(evaluation))),
    ):
        _save(pixels, out / name)
        parts += [html.tag("h2", title), html.picture(pixels, title, width=1200)]
    for number, (name, model) in enumerate(evaluation.models.items(), start=1):
        if isinstance(model, ReconstructionModel):
            filename, pairs = f"reconstructions-{number}.png", evaluation.rebuilt[name]
            _save(_drawn(_reconstructions(name, pairs)), out / filename)
            parts += [html.tag("h2", name), html.tag("p", f"Reconstructions show frames, and are in {filename}.")]
            if len(model.memory_items):
                _save(items := _tiles(model.memory_items), out / f"memory-{number}.png")
                parts += [html.tag("p", "Decoded memory items:"), html.picture(items, "Memory items", width=1200)]
    html.write_page(out / "report.html", "Clip quality: evaluation", *parts)
    return measured


def _plain(text: str) -> str:
    """Matplotlib reads dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _roc_curves(evaluation: Evaluation) -> Figure:
    figure = Figure((7.5, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Good clips flagged (1 - specificity)", ylabel="Bad clips flagged (sensitivity)")
    lines = []
    for number, name in enumerate(evaluation.models):
        _, good, bad = roc(evaluation.bad, evaluation.anomalies(name))
        dash, colour = _DASHES[number % len(_DASHES)], _COLOURS[number % len(_COLOURS)]
        lines += axes.plot(good / good[-1], bad / bad[-1], dash, color=colour)
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8)
    axes.set_aspect("equal")
    figure.legend(lines, map(_plain, evaluation.models), loc="outside right center", frameon=False)
    return figure


def _by_class(evaluation: Evaluation) -> Figure:
    classes, count = list(dict.fromkeys(evaluation.classes.tolist())), len(evaluation.models)
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure((1.5 + 3.5 * columns, rows * (1 + 0.35 * len(classes))), layout="constrained")
    for place, (name, model) in enumerate(evaluation.models.items()):
        axes = figure.add_subplot(rows, columns, place + 1, title=_plain(name))
        axes.boxplot([evaluation.anomalies(name)[evaluation.classes == c] for c in classes], orientation="horizontal")
        axes.set_yticklabels(["" if place % columns else _plain(c) for c in classes])
        axes.invert_yaxis()
        axes.axvline(model.calibration.threshold[0], color=_COLOURS[0], linestyle="--")
    figure.supxlabel("Anomaly. The dashed line is the model's threshold", fontsize="medium")
    return figure


def _reconstructions(name: str, pairs: Mapping[str, Sequence[NDArray[np.uint8]]]) -> Figure:
    rows = -(-len(pairs) // 2)
    figure = Figure((11, 0.4 + 3 * rows), layout="constrained")
    for place, (title, group) in enumerate(pairs.items()):
        axes = figure.add_subplot(rows, 2, place + 1, title=_plain(title))
        axes.imshow(np.hstack([np.vstack(list(pair)) for pair in group]), cmap="gray", vmin=0, vmax=255)
        axes.set_axis_off()
    figure.suptitle(f"{_plain(name)}: input above, reconstruction below")
    return figure


def _tiles(images: NDArray[np.uint8], columns: int = 8) -> NDArray[np.uint8]:
    tiles = [np.asarray(Image.fromarray(image).resize((_TILE_PX, _TILE_PX))) for image in images]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


def _drawn(figure: Figure) -> NDArray[np.uint8]:
    encoded = BytesIO()
    figure.savefig(encoded, format="png", dpi=100)
    return np.asarray(Image.open(encoded).convert("RGB"))


def _save(pixels: NDArray[np.uint8], path: Path) -> None:
    with replacing(path) as temporary:
        Image.fromarray(pixels).save(temporary)
