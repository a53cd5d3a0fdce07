"""The plane criteria that a new review starts with."""

import re

from USQualityGuidanceLib.core.errors import UsageError

ORIGIN = "The default criteria have not been checked against the ISUOG guidelines."
DEFAULT_MAGNIFICATION_PERCENT = 30

_FILLS = "Fills at least {percent}% of the image"
_GAIN = "Neither too dark nor too bright"
_WHOLE = "Nothing is cut off"
_LEVEL = "Within 45 degrees of the horizontal"
_MEASURED_AS = {_FILLS: "size", _GAIN: "gain", _WHOLE: "complete", _LEVEL: "angle"}
_OF_EVERY_PLANE = (_GAIN, _WHOLE)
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
    "femur": (
        "Both ends of the bone clearly seen",
        _LEVEL,
        _FILLS,
        "Callipers at the ends of the ossified shaft",
    ),
    "thorax": (
        "Four chambers seen",
        "Apex of the heart seen",
        "Crux of the heart seen",
        "Descending aorta seen",
        _FILLS,
    ),
}


def default_criteria(plane: str, magnification_percent: int = DEFAULT_MAGNIFICATION_PERCENT) -> tuple[str, ...]:
    """A user's own plane gets those that hold for any."""
    if not 1 <= magnification_percent <= 100:
        raise UsageError(f"the magnification cannot be {magnification_percent}%: give 1 to 100")
    criteria = (*PLANE_CRITERIA.get(plane, (_FILLS,)), *_OF_EVERY_PLANE)
    return tuple(criterion.format(percent=magnification_percent) for criterion in criteria)


def is_default(criterion: str) -> bool:
    """Whether the wording is ours. A user's own is free text, which may name someone."""
    return any(_general(criterion) in criteria for criteria in (*PLANE_CRITERIA.values(), _OF_EVERY_PLANE))


def measured_as(criterion: str) -> str | None:
    """The name that a model gives this criterion in `failed`, if models measure it."""
    return _MEASURED_AS.get(_general(criterion))


def _general(criterion: str) -> str:
    return re.sub(r"\b\d{1,3}%", "{percent}%", criterion)
