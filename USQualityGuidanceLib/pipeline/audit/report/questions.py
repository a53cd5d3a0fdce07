"""The report's answers: which planes go missing, who needs help with what, and whether it is the scanner."""

from collections.abc import Sequence
from itertools import chain

from USQualityGuidanceLib.core.planes import CRITERIA
from USQualityGuidanceLib.io.exams import Exam, Status
from USQualityGuidanceLib.io.pages import charts, html
from USQualityGuidanceLib.pipeline.audit.report.comparisons import (
    RIVAL_CAUSE,
    Comparison,
    Measure,
    Rate,
    Rival,
    commonest_faults,
    compare,
    observe,
    rate_of,
)

_QUESTIONS = {"operator": "Who needs help with what?", "scanner": "Is it the scanner?", "site": "Do the sites differ?"}
_TITLES = {
    Measure.MISSING: "Exams that lack the plane",
    Measure.FLAGGED: "Captures flagged",
    Measure.NOT_GOOD: "Exams with no good capture",
}
_FINDINGS = {
    Measure.MISSING: "missing in {share} of {exams}",
    Measure.FLAGGED: "{share} flagged in {exams}",
    Measure.NOT_GOOD: "no good capture in {share} of {exams}",
}
_MOST_FAULTS = 2
_HOW_TO_READ = (
    "Each dot has its 95% interval over exams, on a scale of 0 to 100%. A recording counts once for each plane, by its "
    "best clip, and every exam weighs the same."
)


def by_plane(exams: Sequence[Exam], planes: Sequence[str], measures: Sequence[Measure]) -> html.Markup:
    if not exams:
        return html.Markup()
    names_planes = Measure.MISSING in measures
    statuses = list(Status) if names_planes else [Status.GOOD, Status.DOUBTFUL]
    rows = []
    for plane in planes:
        counts = {status.value: sum(exam.planes[plane].status == status for exam in exams) for status in Status}
        observations = [observe(exams, plane, measure) for measure in measures]
        rows.append(
            [
                plane,
                html.Number(counts[Status.GOOD], charts.stacked_bar(counts), is_figure=False),
                *(html.number(counts[status]) for status in statuses),
                *(_rate_cell(rate_of(own)) for own in observations),
                ", ".join(commonest_faults(chain(*observations))[:_MOST_FAULTS]),
            ]
        )
    titles = [*(status.title() for status in statuses), *(_TITLES[measure] for measure in measures)]
    columns = ["Plane", "Exams", *titles, "Commonest faults"]
    meanings = {
        "good": "a good capture",
        "doubtful": "only flagged or unsure ones",
        "missing": "none" if names_planes else "no clip with a score",
    }
    unjudged = sum(exam.unjudged > 0 for exam in exams)
    left_out = f" {unjudged:,} exam(s) with a file that could not be judged are left out of the shares of exams."
    faults = {fault for exam in exams for file in exam.files for own in file.captures for fault in own.failed}
    glossary = [html.join([html.tag("b", name), f": {words}. "]) for name, words in CRITERIA.items() if name in faults]
    return html.section(
        "Which planes go missing?" if names_planes else "How many exams have the plane?",
        html.tag("div", html.table(columns, rows, id="planes"), class_="wide"),
        charts.legend(meanings),
        html.note(_HOW_TO_READ, left_out if unjudged else ""),
        html.note(*glossary) if glossary else None,
    )


def by_label(
    exams: Sequence[Exam], planes: Sequence[str], measures: Sequence[Measure], label: str, groups: Sequence[str]
) -> html.Markup:
    """`groups` are the operators, scanners or sites."""
    if len(groups) < 2:
        if label == "site":
            return html.Markup()
        known = f"There is one {label}, {groups[0]}" if groups else f"Neither DICOM nor a manifest names any {label}"
        return html.section(_QUESTIONS[label], html.note(f"{known}, so there is nothing to compare."))
    comparisons = compare(exams, planes, measures, label)
    findings = [
        html.tag("li", _finding(one, label), **html.facets({label: [one.group], "plane": [one.plane]}))
        for one in sorted(comparisons, key=lambda one: (one.group.casefold(), planes.index(one.plane)))
        if one.stands_out
    ]
    nothing = f"No {label} does worse than the others on any plane, beyond what chance explains in this many exams."
    return html.section(
        _QUESTIONS[label],
        html.tag("ul", *findings, id=f"{label}-findings") if findings else html.tag("p", nothing),
        *(_matrix(comparisons, planes, measure, label, groups) for measure in measures),
    )


def _matrix(
    comparisons: Sequence[Comparison], planes: Sequence[str], measure: Measure, label: str, groups: Sequence[str]
) -> html.Markup:
    cells = {
        (one.group, one.plane): _rate_cell(one.rate, one.faults, stands_out=one.stands_out)
        for one in comparisons
        if one.measure == measure
    }
    table = html.table(
        [label.title(), *planes],
        [[group, *(cells.get((group, plane), _rate_cell(None)) for plane in planes)] for group in groups],
        row_facets=[{label: [group]} for group in groups],
        column_facets=[None, *({"plane": [plane]} for plane in planes)],
        id=f"{label}-{measure}",
    )
    return html.join([html.tag("h3", _TITLES[measure]), html.tag("div", table, class_="wide")])


def _rate_cell(rate: Rate | None, faults: Sequence[str] = (), *, stands_out: bool = False) -> html.Number:
    if rate is None:
        return html.Number(None, "", is_figure=False)
    words, chart = f"{rate.value:.0%} in {_exams(rate)}", charts.interval(rate.value, rate.low, rate.high)
    reasons = html.tag("small", ", ".join(faults[:_MOST_FAULTS])) if faults else None
    cell = html.tag("span", words, chart, reasons, class_="rate high" if stands_out else "rate")
    return html.Number(rate.value, cell, is_figure=False)


def _exams(rate: Rate) -> str:
    return "1 exam" if rate.exams == 1 else f"{rate.exams:,} exams"


def _finding(one: Comparison, label: str) -> html.Markup:
    assert one.others is not None
    what = _FINDINGS[one.measure].format(share=f"{one.rate.value:.0%}", exams=_exams(one.rate))
    sentences = [f"{what}, against {one.others.value:.0%} for the other {label}s."]
    if one.faults:
        sentences.append(f"Most often, {CRITERIA.get(one.faults[0], one.faults[0])}.")
    rival = RIVAL_CAUSE[label]
    causes = {
        Rival.ABSENT: "",
        Rival.HOLDS: f"The difference remains with the same {rival}, which points to the {label}.",
        Rival.FADES: f"It may be the {rival} instead: with the same {rival}, the difference is not clear.",
        Rival.INSEPARABLE: f"It may as well be the {rival}: no {rival} is shared with the other {label}s.",
    }
    return html.join([html.tag("b", f"{one.group}, {one.plane}: "), " ".join([*sentences, causes[one.rival]]).strip()])
