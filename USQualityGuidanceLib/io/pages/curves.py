"""Line charts over a count, such as learning curves, drawn as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from USQualityGuidanceLib.io.pages.html import Facets, Markup, facets, join, note, tag

_WIDTH, _HEIGHT, _INSET = 250, 150, 14
# Okabe and Ito's colours, and dashes too, which outlast a grey printer. Together they tell 30 lines apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#1c2128")
_DASHES = ("none", "7 3", "2 3", "9 3 2 3", "13 4")
_BAND = {"fill": "#9aa3ad", "fill_opacity": 0.4}
_MOST_LABELS = 8


@dataclass(frozen=True)
class Curve:
    name: str
    values: Mapping[int, float | None]
    """By a count from 1. The line breaks at None."""
    failures: Sequence[int] = ()
    """The counts to mark with a cross above the chart."""
    facets: Facets | None = None


def chart(title: str, curves: Sequence[Curve], band: Sequence[float], counted: str, least_top: float = 0.0) -> Markup:
    """The curves, styled by their order as in `legend`, over a band that spans the values in `band`."""
    known = [value for curve in curves for value in curve.values.values() if value is not None]
    top = _round_up(max([*known, *band, least_top]))
    last = max((count for curve in curves for count in curve.values), default=1)

    def x(count: int) -> float:
        return round(_INSET + (_WIDTH - 2 * _INSET) * (count - 1) / (last - 1), 1) if last > 1 else _WIDTH / 2

    def y(value: float) -> float:
        return round(_HEIGHT * (1 - value / top), 1)

    parts = [tag("rect", width=_WIDTH, height=_HEIGHT, class_="plot"), tag("text", title, y=-22, font_weight="bold")]
    parts += [tag("text", f"{top * n / 2:g}", x=-5, y=y(top * n / 2) + 4, text_anchor="end") for n in range(3)]
    labelled = range(1, last + 1, math.ceil(last / _MOST_LABELS))
    parts += [tag("text", count, x=x(count), y=_HEIGHT + 14, text_anchor="middle") for count in labelled]
    parts.append(tag("text", counted, x=_WIDTH / 2, y=_HEIGHT + 27, text_anchor="middle"))
    if band:
        height = y(min(band)) - y(max(band)) + 3  # One value alone still shows.
        parts.append(tag("rect", y=y(max(band)) - 1.5, width=_WIDTH, height=f"{height:.1f}", **_BAND))
    for number, curve in enumerate(curves):
        colour, line, dots, pen = _COLOURS[number % len(_COLOURS)], "", [], "M"
        for count, value in curve.values.items():
            if value is not None:
                line += f"{pen}{x(count)} {y(value)}"
                about = tag("title", f"{curve.name}, {counted} {count}: {value:.1f}")
                dots.append(tag("circle", about, cx=x(count), cy=y(value), r=3, fill=colour))
            pen = "M" if value is None else "L"
        aside = 16 * ((number + 0.5) / len(curves) - 0.5)  # Crosses of one count must not hide each other.
        crosses = "".join(f"M{x(count) + aside - 3:.1f} -12l6 6m0 -6l-6 6" for count in curve.failures)
        marks = (tag("path", d=line, **_stroke(number)), tag("path", d=crosses, stroke=colour, stroke_width=2), *dots)
        parts.append(tag("g", tag("title", curve.name), *marks, **facets(curve.facets)))
    box = (-40, -36, _WIDTH + 50, _HEIGHT + 70)
    size = {"viewBox": " ".join(map(str, box)), "width": box[2], "height": box[3]}
    return tag("svg", tag("title", title), *parts, role="img", **size)


def legend(names: Sequence[str], band: str = "") -> Markup:
    keys = [(tag("path", d="M0 6H30", **_stroke(number)), name) for number, name in enumerate(names)]
    if band:
        keys.append((tag("rect", width=30, height=12, **_BAND), band))
    return note(*(join([tag("svg", mark, width=34, height=12), words, "\u2003"]) for mark, words in keys))


def _stroke(number: int) -> dict[str, object]:
    colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
    return {"fill": "none", "stroke": colour, "stroke_width": 2, "stroke_dasharray": dashes}


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(max(value, 1.0)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
