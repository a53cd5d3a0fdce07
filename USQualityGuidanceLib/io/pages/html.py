"""Parts of a self-contained HTML page. Text is escaped unless it is `Markup`, which only these functions make."""

import base64
import hashlib
import html
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.pages.html_assets import SCRIPT, STYLE

type Facets = Mapping[str, Sequence[str]]
"""By filter, the choices under which a part of the page stays on show. Filters not named leave it alone."""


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


def section(title: str, *body: object, anchor: str = "") -> Markup:
    return join([tag("h2", title, **({"id": anchor} if anchor else {})), *body])


def facets(own: Facets | None) -> dict[str, str]:
    """The attributes that let `filters` hide an element."""
    return {"data_facets": json.dumps(own, ensure_ascii=False, separators=(",", ":"))} if own else {}


def filters(choices: Mapping[str, Sequence[str]], search: str, links: Mapping[str, str]) -> Markup:
    """A list for each facet that has a choice to make, a text field for the facet `search`, and links to anchors."""

    def choice(name: str, values: Sequence[str]) -> Markup:
        options = (tag("option", value or "all", value=value) for value in ("", *values))
        return tag("label", f"{name.capitalize()} ", tag("select", *options, name=name))

    lists = (choice(name, values) for name, values in choices.items() if len(values) > 1)
    field = Markup(f'<input type="search" name="{escape(search)}">')
    jumps = tag("nav", *(tag("a", words, href=f"#{anchor}") for words, anchor in links.items()))
    return tag("div", *lists, tag("label", f"{search.capitalize()} ", field), jumps, class_="filters")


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
