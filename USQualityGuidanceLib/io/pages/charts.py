"""Small charts for a page, drawn as SVG."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.pages.html import Markup, clock, join, note, tag

_KINDS = ("unscored", "scored", "flagged")


def plot(title: str, width: int, height: int, *marks: Markup, top: int | None = None) -> Markup:
    """`marks` on a ground of this size. With `top` it has a scale from 0 to that, and room for labels below."""
    parts, box = [tag("rect", width=width, height=height, class_="plot"), *marks], (0, 0, width, height)
    if top is not None:
        box = (-30, -16, width + 60, height + 40)
        parts += [tag("text", top * n // 2, x=-5, y=height * (2 - n) // 2 + 4, text_anchor="end") for n in range(3)]
    size = {"viewBox": " ".join(map(str, box)), "width": box[2], "height": box[3]}
    return tag("svg", tag("title", title), *parts, role="img", **size)


def stacked_bar(counts: Mapping[str, int], *, width: int = 300, height: int = 18) -> Markup:
    """`counts` are by the class that colours them."""
    total, left, parts = max(1, sum(counts.values())), 0.0, []
    for kind, count in counts.items():
        length = width * count / total
        parts.append(tag("rect", x=f"{left:.1f}", width=f"{length:.1f}", height=height, class_=kind))
        left += length
    about = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return plot(about, width, height, *parts)


def interval(share: float, low: float, high: float, *, width: int = 110) -> Markup:
    """A dot and its interval, on a scale from 0 to 1."""
    radius, middle = 3.5, 6

    def across(value: float) -> str:
        return f"{radius + value * (width - 2 * radius):.1f}"

    return plot(
        f"{share:.0%}, with a 95% interval of {low:.0%} to {high:.0%}",
        width,
        2 * middle,
        tag("path", d=f"M{across(low)} {middle}H{across(high)}", class_="span"),
        tag("circle", cx=across(share), cy=middle, r=radius, class_="dot"),
    )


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
    parts = [tag("path", d=outline, class_=name) for name, outline in zip(_KINDS, outlines, strict=True) if outline]
    if axes:
        parts += [
            tag("text", clock(total_s * tick / 4), x=width * tick // 4, y=height + 15, text_anchor="middle")
            for tick in range(5)
        ]
    return plot(f"Quality over {clock(total_s)}", width, height, *parts, top=100 if axes else None)


def timeline_legend() -> Markup:
    return legend({"scored": "quality, 0-100", "flagged": "flagged", "unscored": "not scored"})


def legend(meanings: Mapping[str, str]) -> Markup:
    """By the class that colours it."""
    squares = (tag("svg", tag("rect", width=10, height=10, class_=kind), width=14, height=12) for kind in meanings)
    return note(*(join([square, words, "\u2003"]) for square, words in zip(squares, meanings.values(), strict=True)))
