"""Parts of a self-contained HTML page. Text is escaped unless it is `Markup`, which only these functions make."""

import base64
import hashlib
import html
import math
from collections.abc import Iterable, Sequence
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

# The colours are Okabe and Ito's, which colour-blind readers can tell apart.
_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1c2128;background:#fff;margin:2em auto;padding:0 1.5em;max-width:86em}
h1{font-size:1.6em;margin-bottom:.2em}h2{font-size:1.15em;margin-top:1.8em}
table{border-collapse:collapse}th,td{padding:.35em .55em;text-align:left;border-bottom:1px solid #dde1e6}
th{background:#f3f5f7;position:sticky;top:0;vertical-align:bottom}
.long{display:block;min-width:12em;overflow-wrap:anywhere}
.number{text-align:right;font-variant-numeric:tabular-nums}td.number{white-space:nowrap}
th button{all:unset;cursor:pointer}th button:focus-visible{outline:2px solid #0072b2}
th[aria-sort=ascending] button::after{content:" \\25B2"}th[aria-sort=descending] button::after{content:" \\25BC"}
.note,footer{color:#57606a;font-size:.9em}footer{margin-top:3em}
.warning{background:#fff4d6;border-left:4px solid #e69f00;padding:.5em .8em}
.figures{display:flex;flex-wrap:wrap;gap:.8em;margin:1.2em 0}
.figures div{background:#f3f5f7;border-radius:6px;padding:.6em 1.1em}.figures b{display:block;font-size:1.5em}
svg{vertical-align:middle}svg text{font-size:11px;fill:#57606a}img{max-width:100%;vertical-align:middle}
.plot{fill:#f3f5f7}.scored{fill:#0072b2}.flagged{fill:#d55e00}.unscored{fill:#9aa3ad}
"""
_SCRIPT = """
for (const button of document.querySelectorAll("th button")) button.addEventListener("click", () => {
  const head = button.parentNode, body = head.closest("table").tBodies[0];
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = head.className === "number" ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
  const rows = Array.from(body.rows, row => {
    const cell = row.cells[head.cellIndex];
    return [cell.dataset.key ?? cell.textContent, row];
  });
  rows.sort(([a], [b]) => (a === "") - (b === "") || sign * order(a, b));
  body.replaceChildren();
  for (const [, row] of rows) body.append(row);
});
"""
_KINDS = ("unscored", "scored", "flagged")


class Markup(str):
    """HTML that is safe as it is."""


@dataclass(frozen=True)
class Number:
    """A table cell that shows `text` and sorts by `value`."""

    value: float | None
    text: str


def escape(value: object) -> Markup:
    return value if isinstance(value, Markup) else Markup(html.escape("" if value is None else str(value)))


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escape, parts)))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`tag("p", "text", class_="note")`. The page styles the classes note, warning and long."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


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


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], **attributes: object) -> Markup:
    """Sorts by any column whose heading is clicked. Cells are text, `Number` or `Markup`."""
    numeric: set[int] = set()

    def cell(place: int, value: object) -> Markup:
        if not isinstance(value, Number):
            return tag("td", value)
        numeric.add(place)
        return tag("td", value.text, class_="number", data_key="" if value.value is None else f"{value.value:.6g}")

    body = tag("tbody", *(tag("tr", *(cell(*item) for item in enumerate(row))) for row in rows))
    heads = (
        tag("th", tag("button", name), class_="number" if place in numeric else "text")
        for place, name in enumerate(columns)
    )
    return tag("table", tag("thead", tag("tr", *heads)), body, **attributes)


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
    meanings = ("not scored", "quality, 0-100", "flagged")
    keys = (
        join(
            [
                tag("svg", tag("rect", width=10, height=10, class_=_KINDS[kind]), width=14, height=12),
                meanings[kind],
                "\u2003",
            ]
        )
        for kind in (1, 2, 0)
    )
    return tag("p", *keys, class_="note")


def page(title: str, *body: object) -> str:
    """A whole page. Its policy lets it load nothing and run no script but its own."""
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    footer = tag("footer", f"USQualityGuidance {__version__}. For research, not for diagnosis.")
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width,initial-scale=1">{tag("title", title)}'
        f"<style>{_STYLE}</style></head>\n<body>{join([tag('h1', title), *body, footer])}"
        f"<script>{_SCRIPT}</script></body></html>\n"
    )


def write_page(path: AnyPath, title: str, *body: object) -> None:
    with replacing(path) as temporary:
        temporary.write_text(page(title, *body), encoding="utf-8", errors="replace")
