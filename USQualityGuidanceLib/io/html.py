"""Parts of a self-contained HTML page. Text is escaped unless it is `Markup`, which only these functions make."""

import base64
import hashlib
import html
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.html_assets import SCRIPT, STYLE

type Facets = Mapping[str, Sequence[str]]
"""By filter, the choices under which a part of the page stays on show. Filters not named leave it alone."""

_KINDS = ("unscored", "scored", "flagged")


class Markup(str):
    """HTML that is safe as it is."""


@dataclass(frozen=True)
class Number:
    """A table cell that shows `text` and sorts by `value`."""

    value: float | None
    text: str
    """It may be `Markup`."""
    is_figure: bool = True
    """Figures line up on the right."""


def escape(value: object) -> Markup:
    return value if isinstance(value, Markup) else Markup(html.escape("" if value is None else str(value)))


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escape, parts)))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`tag("p", "text", class_="note")`. The page styles the classes note, warning and long."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


def note(*text: object) -> Markup:
    return tag("p", *text, class_="note")


def warnings(texts: Iterable[str]) -> Markup:
    return join(tag("p", text, class_="warning") for text in texts)


def section(title: str, *body: object) -> Markup:
    return join([tag("h2", title), *body])


def facets(own: Facets | None) -> dict[str, str]:
    """The attributes that let `filters` hide an element."""
    return {"data_facets": json.dumps(own, ensure_ascii=False, separators=(",", ":"))} if own else {}


def filters(choices: Mapping[str, Sequence[str]], search: str) -> Markup:
    """A list for each facet that has a choice to make, and a text field for the facet `search`."""

    def choice(name: str, values: Sequence[str]) -> Markup:
        options = (tag("option", value or "all", value=value) for value in ("", *values))
        return tag("label", f"{name.capitalize()} ", tag("select", *options, name=name))

    lists = (choice(name, values) for name, values in choices.items() if len(values) > 1)
    field = Markup(f'<input type="search" name="{escape(search)}">')
    return tag("div", *lists, tag("label", f"{search.capitalize()} ", field), class_="filters")


def number(value: float | None, layout: str = "{:,.0f}") -> Number:
    return Number(value, "" if value is None else layout.format(value))


def clock(time_s: float) -> str:
    """Such as "4.5 s" or "12:05"."""
    minutes, seconds = divmod(round(time_s), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return f"{minutes}:{seconds:02}" if minutes else f"{time_s:.1f} s"


def figures(items: Iterable[tuple[str, object]]) -> Markup:
    """A row of headline figures, each a label and its value."""
    return tag("div", *(tag("div", tag("b", value), label) for label, value in items), class_="figures")


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    row_facets: Sequence[Facets] = (),
    column_facets: Sequence[Facets | None] = (),
    **attributes: object,
) -> Markup:
    """Sorts by any column whose heading is clicked. Cells are text, `Number` or `Markup`."""
    kinds = ["text"] * len(columns)
    of_column = [facets(own) for own in column_facets or [None] * len(columns)]

    def cell(place: int, value: object) -> Markup:
        if not isinstance(value, Number):
            return tag("td", value, **of_column[place])
        kinds[place] = "number" if value.is_figure else "ranked"
        key = "" if value.value is None else f"{value.value:.6g}"
        return tag("td", value.text, class_=kinds[place], data_key=key, **of_column[place])

    lines = [
        tag("tr", *map(cell, range(len(row)), row), **facets(row_facets[number] if row_facets else None))
        for number, row in enumerate(rows)
    ]
    heads = (
        tag("th", tag("button", name), class_=kind, **own)
        for name, kind, own in zip(columns, kinds, of_column, strict=True)
    )
    return tag("table", tag("thead", tag("tr", *heads)), tag("tbody", *lines), **attributes)


def picture(pixels: NDArray[np.uint8], description: str, *, width: int = 480) -> Markup:
    """A grey or RGB image, at most `width` wide, held in the page itself."""
    from PIL import Image

    image, encoded = Image.fromarray(pixels), BytesIO()
    image.thumbnail((width, 4 * width))
    image.save(encoded, "JPEG", quality=85)
    data = base64.b64encode(encoded.getvalue()).decode()
    return Markup(f'<img alt="{html.escape(description)}" src="data:image/jpeg;base64,{data}">')


def timeline(clips: Iterable[ClipScore], *, width: int = 900, height: int = 120, axes: bool = True) -> Markup:
    """Quality over time; empty without timed clips. Where clips share a pixel, the worst shows."""
    timed = [(clip.start_s, clip.end_s, clip) for clip in clips if clip.start_s is not None and clip.end_s is not None]
    if not timed:
        return Markup()
    total_s = max(max(end_s for _, end_s, _ in timed), 1e-3)
    kinds, heights = np.full(width, -1), np.zeros(width, int)
    previous_s = 0.0
    for start_s, end_s, clip in sorted(timed, key=lambda item: item[1]):
        # Clips overlap, so each is drawn over the time that it adds.
        left = min(int(max(start_s, previous_s) / total_s * width), width - 1)
        span = slice(left, max(left + 1, math.floor(end_s / total_s * width)))
        previous_s = end_s
        kind = 0 if clip.state is not State.OK else 2 if clip.flagged else 1
        bar = (max(3, height // 8), max(1, round((clip.quality or 0) / 100 * height)), height)[kind]
        worse = (kind > kinds[span]) | ((kind == kinds[span]) & (bar < heights[span]))
        kinds[span][worse], heights[span][worse] = kind, bar
    edges = [0, *(np.flatnonzero((np.diff(kinds) != 0) | (np.diff(heights) != 0)) + 1).tolist(), width]
    outlines = ["", "", ""]
    # A flag is a band along the top, so place tells it from a score as colour does. It keeps clear of a scale.
    flag = (-14, 10) if axes else (0, height // 3)
    for left, right in pairwise(edges):
        if kinds[left] >= 0:
            top, bar = flag if kinds[left] == 2 else (height - heights[left], heights[left])
            outlines[kinds[left]] += f"M{left} {top}h{right - left}v{bar}H{left}z"
    parts = [tag("rect", width=width, height=height, class_="plot")]
    parts += [tag("path", d=outline, class_=name) for name, outline in zip(_KINDS, outlines, strict=True) if outline]
    box = (0, 0, width, height)
    if axes:
        box = (-30, -16, width + 60, height + 36)
        parts += [tag("text", q, x=-5, y=height - q * height // 100 + 4, text_anchor="end") for q in (0, 50, 100)]
        parts += [
            tag("text", clock(total_s * tick / 4), x=width * tick // 4, y=height + 15, text_anchor="middle")
            for tick in range(5)
        ]
    about = f"Quality over {clock(total_s)}"
    return tag(
        "svg", tag("title", about), *parts, viewBox=" ".join(map(str, box)), width=box[2], height=box[3], role="img"
    )


def timeline_legend() -> Markup:
    return legend({"scored": "quality, 0-100", "flagged": "flagged", "unscored": "not scored"})


def legend(meanings: Mapping[str, str]) -> Markup:
    """By the class that colours it."""
    squares = (tag("svg", tag("rect", width=10, height=10, class_=kind), width=14, height=12) for kind in meanings)
    return note(*(join([square, words, "\u2003"]) for square, words in zip(squares, meanings.values(), strict=True)))


def page(title: str, *body: object) -> str:
    """A whole page. Its policy lets it load nothing and run no script but its own."""
    digest = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    footer = tag("footer", f"USQualityGuidance {__version__}. For research, not for diagnosis.")
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width,initial-scale=1">{tag("title", title)}'
        f"<style>{STYLE}</style></head>\n<body>{join([tag('h1', title), *body, footer])}"
        f"<script>{SCRIPT}</script></body></html>\n"
    )


def write_page(path: AnyPath, title: str, *body: object) -> None:
    with replacing(path) as temporary:
        temporary.write_text(page(title, *body), encoding="utf-8", errors="replace")
