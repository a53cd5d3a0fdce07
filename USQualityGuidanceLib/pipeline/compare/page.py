"""The page that sets live runs side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.io.live_summary import PlaneRecord
from USQualityGuidanceLib.io.pages import curves, html
from USQualityGuidanceLib.io.pages.html import Markup, Number, tag
from USQualityGuidanceLib.pipeline.compare.runs import Run, Trainee, median
from USQualityGuidanceLib.pipeline.live.debrief import outcome_words


@dataclass(frozen=True)
class _Measure:
    title: str
    of_held: Callable[[PlaneRecord], float | None]
    least_top: float = 0.0

    def of(self, record: PlaneRecord) -> float | None:
        """A search that was given up has no length, for a quick surrender would pass for skill."""
        return None if record.reached_s is None else self.of_held(record)


_SEARCH = _Measure("Search, in seconds", lambda record: record.search_s)
_PATH = _Measure("Probe's path, in mm", lambda record: record.path_length_mm)
_QUALITY = _Measure("Best quality", lambda record: record.best.quality if record.best else None, 100)


def write_report(path: Path, trainees: Sequence[Trainee], experts: Sequence[Trainee], warnings: Iterable[str]) -> None:
    everyone = [*trainees, *experts]
    planes = list(dict.fromkeys(plane for one in everyone for run in one.runs for plane in run.planes))
    expert_runs = [run for one in experts for run in one.runs]
    links = {"Trainees": "trainees", "Learning curves": "curves", "Runs": "runs"}
    html.write_page(
        path,
        "Live runs compared",
        html.warnings(warnings),
        html.filters({"trainee": [one.name for one in trainees], "plane": planes}, "run", links),
        html.section("Trainees", *_standings(trainees, experts), anchor="trainees"),
        html.section("Learning curves", *_learning_curves(trainees, expert_runs, planes), anchor="curves"),
        html.section("Runs", *_runs(everyone, planes), anchor="runs"),
    )


def _name(trainee: Trainee) -> str:
    return f"{trainee.name} (expert)" if trainee.expert else trainee.name


def _facets(trainee: Trainee) -> html.Facets:
    """An expert stays on show beside whichever trainee is chosen."""
    return {} if trainee.expert else {"trainee": [trainee.name]}


def _seconds(time_s: float | None) -> Number:
    return Number(time_s, "" if time_s is None else html.clock(time_s))


def _standings(trainees: Sequence[Trainee], experts: Sequence[Trainee]) -> list[Markup]:
    def row(place: int | None, one: Trainee) -> tuple[object, ...]:
        missed_s: Counter[str] = Counter()
        for record in one.records:
            missed_s.update(record.missed_s)
        first, last = (_seconds(median(map(_SEARCH.of, run.planes.values()))) for run in (one.runs[0], one.runs[-1]))
        return (
            html.number(place),
            _name(one),
            html.number(len(one.runs)),
            Number(one.share_held, f"{len(one.held)} of {len(one.records)}"),
            _seconds(one.median_search_s),
            first,
            last,
            html.number(median(map(_PATH.of, one.records)), "{:,.0f} mm"),
            html.number(median(map(_QUALITY.of, one.records))),
            ", ".join(criterion for criterion, _ in missed_s.most_common(2)),
        )

    columns = (
        *("Place", "Trainee", "Runs", "Planes held", "Search", "In the first run", "In the last run", "Path"),
        *("Best quality", "Missed most"),
    )
    rows = [*(row(place, one) for place, one in enumerate(trainees, start=1)), *(row(None, one) for one in experts)]
    return [
        html.table(columns, rows, row_facets=[_facets(one) for one in (*trainees, *experts)]),
        html.note(
            "Places go by the share of planes held, and then by the search. Figures are medians over the planes that "
            "were held. A plane's search runs from when the plane before it was let go or skipped."
        ),
    ]


def _learning_curves(trainees: Sequence[Trainee], expert_runs: Sequence[Run], planes: Sequence[str]) -> list[Markup]:
    def chart(title: str, value: Callable[[Run], float | None], having: str = "", least_top: float = 0.0) -> Markup:
        """Of the runs whose protocol has the plane `having`, if one is named."""
        lines = []
        for one in trainees:
            runs = {n: run for n, run in enumerate(one.runs, start=1) if not having or having in run.planes}
            failed = [n for n, run in runs.items() if having and run.planes[having].reached_s is None]
            lines.append(curves.Curve(one.name, {n: value(run) for n, run in runs.items()}, failed, _facets(one)))
        reference = [value(run) for run in expert_runs if not having or having in run.planes]
        return curves.chart(title, lines, [known for known in reference if known is not None], "run", least_top)

    def of_exam(measure: _Measure) -> Markup:
        title = f"{measure.title}: median"
        return chart(title, lambda run: median(map(measure.of, run.planes.values())), least_top=measure.least_top)

    def of_plane(plane: str, measure: _Measure) -> Markup:
        return chart(measure.title, lambda run: measure.of(run.planes[plane]), plane, measure.least_top)

    def percent_held(run: Run) -> float:
        return 100 * sum(record.reached_s is not None for record in run.planes.values()) / len(run.planes)

    tracked = any(record.path_length_mm is not None for one in trainees for record in one.held)
    measures = (_SEARCH, _PATH, _QUALITY) if tracked else (_SEARCH, _QUALITY)
    parts = [curves.legend([one.name for one in trainees], "the range of the expert's runs" if expert_runs else "")]
    parts.append(html.note("A cross above a chart is a run in which the plane was not reached."))
    if len(planes) > 1:
        held = chart("Planes held, in %", percent_held, least_top=100)
        parts += [tag("h3", "The whole exam"), held, *map(of_exam, measures)]
    for plane in planes:
        charts = (of_plane(plane, measure) for measure in measures)
        parts.append(tag("div", tag("h3", plane.capitalize()), *charts, **html.facets({"plane": [plane]})))
    return parts


def _runs(everyone: Sequence[Trainee], planes: Sequence[str]) -> list[Markup]:
    def cell(record: PlaneRecord | None) -> Number:
        if record is None:
            return Number(None, "")
        if record.best is None:
            return Number(None, tag("span", outcome_words(record), class_="status missing"))
        path = "" if record.path_length_mm is None else f", {record.path_length_mm:,.0f} mm"
        below = tag("small", f"quality {record.best.quality:.0f}{path}")
        return Number(record.search_s, html.join([html.clock(record.search_s), below]))

    rows, facets = [], []
    for one in everyone:
        for number, run in enumerate(one.runs, start=1):
            summary = run.summary
            about = (_name(one), html.number(number), run.name, summary.started[:16].replace("T", " "))
            how = ("hidden" if summary.exam else "shown", _seconds(summary.duration_s))
            rows.append((*about, *how, *(cell(run.planes.get(plane)) for plane in planes)))
            facets.append({**_facets(one), "run": [run.name]})
    columns = ("Trainee", "Run", "Folder", "Started", "Guidance", "Scan time")
    of_columns = [*(None for _ in columns), *({"plane": [plane]} for plane in planes)]
    table = html.table((*columns, *map(str.capitalize, planes)), rows, row_facets=facets, column_facets=of_columns)
    note = html.note("Under each plane: its search, with its best quality and the probe's path.")
    return [tag("div", table, class_="wide"), note]
