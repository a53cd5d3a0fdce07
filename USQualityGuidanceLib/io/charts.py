"""Small charts for a page, drawn as SVG."""

from collections.abc import Mapping

from USQualityGuidanceLib.io.html import Markup, tag


def stacked_bar(counts: Mapping[str, int], *, width: int = 300, height: int = 18) -> Markup:
    """`counts` are by the class that colours them."""
    total, left, parts = max(1, sum(counts.values())), 0.0, []
    for kind, count in counts.items():
        length = width * count / total
        parts.append(tag("rect", x=f"{left:.1f}", width=f"{length:.1f}", height=height, class_=kind))
        left += length
    about = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return tag("svg", tag("title", about), *parts, width=width, height=height, role="img")


def interval(share: float, low: float, high: float, *, width: int = 110) -> Markup:
    """A dot and its interval, on a scale from 0 to 1."""
    radius, middle = 3.5, 6

    def across(value: float) -> str:
        return f"{radius + value * (width - 2 * radius):.1f}"

    return tag(
        "svg",
        tag("title", f"{share:.0%}, with a 95% interval of {low:.0%} to {high:.0%}"),
        tag("rect", width=width, height=2 * middle, class_="plot"),
        tag("path", d=f"M{across(low)} {middle}H{across(high)}", class_="span"),
        tag("circle", cx=across(share), cy=middle, r=radius, class_="dot"),
        width=width,
        height=2 * middle,
        role="img",
    )
