"""The plane criteria that a new review starts with."""

import re

from USQualityGuidanceLib.core.errors import UsageError

ORIGIN = "The default criteria come from a public audit form and have not been checked against the ISUOG guidelines."
DEFAULT_MAGNIFICATION_PERCENT = 30

_FILLS = "Fills at least {percent}% of the image"
PLANE_CRITERIA = {
    "transventricular": (
        "Symmetrical, with the falx in the midline",
        "Cavum septi pellucidi seen",
        "Cerebellum not seen",
        "Ventricular atrium seen",
        _FILLS,
        "Head callipers on the outer skull",
        "Ventricle callipers at the atrium",
    ),
    "transthalamic": (
        "Symmetrical",
        "Thalami seen",
        "Cavum septi pellucidi seen",
        "Cerebellum not seen",
        _FILLS,
        "Callipers or ellipse well placed",
    ),
    "transcerebellar": (
        "Symmetrical, with the falx in the midline",
        "Cavum septi pellucidi seen",
        "Cerebellum seen",
        "Cisterna magna seen",
        _FILLS,
        "Callipers on the outer cerebellar edges",
        "Callipers on the cisterna magna",
    ),
    "abdomen": (
        "Symmetrical and circular",
        "Stomach seen",
        "Portal sinus a third of the way in",
        "Kidneys not seen",
        _FILLS,
        "Callipers on the outer edge",
    ),
}


def default_criteria(plane: str, magnification_percent: int = DEFAULT_MAGNIFICATION_PERCENT) -> tuple[str, ...]:
    if plane.lower() not in PLANE_CRITERIA:
        raise UsageError(f"there is no checklist for {plane}: choose from {', '.join(PLANE_CRITERIA)}")
    if not 1 <= magnification_percent <= 100:
        raise UsageError(f"the magnification cannot be {magnification_percent}%: give 1 to 100")
    return tuple(criterion.format(percent=magnification_percent) for criterion in PLANE_CRITERIA[plane.lower()])


def is_default(criterion: str) -> bool:
    """Whether the wording is ours. A user's own is free text, which may name someone."""
    general = re.sub(r"\b\d{1,3}%", "{percent}%", criterion)
    return any(general in criteria for criteria in PLANE_CRITERIA.values())
