"""The limits that a plane's good clips set on each measure, and what to tell whoever misses one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.planes import STRUCTURES
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.quality.measures import MEASURES

_USUALLY_SHOWN = 0.4
_MAY_LACK_ITS_REGION = 0.5
_FENCE = 2.4
"""No limit is further from the median than this many times the 90th percentile is, whatever a few examples show."""


class Miss(NamedTuple):
    criterion: str
    advice: str
    shortfall: float = 0.0
    """As `Calibration.shortfall`."""


class Readings(NamedTuple):
    """What the criteria need of a clip."""

    kind: str
    """`Roi.kind`."""
    measures: Floats
    """One number for each of `MEASURES`."""
    structures: Floats
    """How clearly each of `STRUCTURES` shows, from 0 to 1."""


@dataclass(frozen=True)
class _Rule:
    criterion: str
    measure: str
    badness: Callable[[np.ndarray], np.ndarray]
    """Puts the measure on a scale where more is worse, and equal steps matter alike."""
    least_slack: float
    """On that scale: so much worse than the median always passes, however alike the good clips are."""
    advice: str
    kinds: tuple[str, ...] = ()
    """The kinds of region that it is for. All, if none."""


def _lower(values: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(values, 1e-3))


_AREAS = ("skull", "trunk", "ellipse")
_RULES = (
    _Rule("gain", "highlights", _lower, 0.5, "Turn the gain up: {region} is too dark."),
    _Rule("gain", "brightness", _lower, 1.1, "Turn the gain up: {region} is too dark."),
    _Rule("gain", "brightness", np.sqrt, 2.2, "Turn the gain down: {region} is too bright."),
    _Rule("gain", "white", np.sqrt, 0.15, "Turn the gain down: {value:.0%} of {region} is pure white."),
    _Rule("size", "size", _lower, 0.55, "Zoom in: {region} fills {value:.0%} of the image.", _AREAS),
    _Rule("size", "size", _lower, 0.4, "Zoom in: {region} spans {value:.0%} of the image's width.", ("femur",)),
    _Rule("complete", "outside", np.abs, 0.08, "Centre {region}: {value:.0%} of it is outside the image.", _AREAS),
    _Rule("angle", "angle", np.abs, 20, "Level {region}: it is tilted by {value:.0f} degrees.", ("skull", "femur")),
    _Rule("structures", "structures", np.negative, 0.45, "Adjust the plane: {faint} should show clearly."),
)
"""In the order in which to mend them. A bundle stores one limit for each, so add any new one last."""
_REGIONS = {"skull": "the head", "trunk": "the trunk", "femur": "the femur", "sector": "the image"}
_STRUCTURE_NAMES = {"cavum": "cavum septi pellucidi", "ventricle": "lateral ventricle", "heart": "four chambers"}


@dataclass(frozen=True, eq=False)
class Criteria:
    kind: str
    """The kind of region that most good clips have. Clips with another kind are not measured against them."""
    structures: NDArray[np.int64]
    """Those of `STRUCTURES` that good clips usually show."""
    typical: Floats
    limits: Floats
    """Both hold one badness for each rule: the median, and the worst that passes. NaN where a rule does not apply."""

    def misses(self, clip: Readings) -> Iterator[Miss]:
        """At most one for each criterion."""
        if clip.kind != self.kind:
            return
        missed = set()
        for rule, typical, limit in zip(_RULES, self.typical, self.limits, strict=False):
            value = _value(rule, clip, self.structures)
            shortfall = float((rule.badness(np.asarray(value)) - limit) / (limit - typical))
            if shortfall > 1e-4 and rule.criterion not in missed:
                missed.add(rule.criterion)
                words = {"region": _REGIONS.get(self.kind, "the region"), "faint": self._faintest(clip)}
                yield Miss(rule.criterion, rule.advice.format(value=value, **words), shortfall)

    def _faintest(self, clip: Readings) -> str:
        if not self.structures.size:
            return ""
        name = STRUCTURES[self.structures[clip.structures[self.structures].argmin()]]
        return f"the {_STRUCTURE_NAMES.get(name, name)}"


NO_CRITERIA = Criteria("", np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32))


def fit_criteria(clips: Sequence[Readings], new: NDArray[np.bool_], share: float) -> Criteria:
    """Limits that each leave out about `share` of good clips.

    `new` marks those that the backbone never saw. It finds the structures of the others too easily.
    """
    kind, count = Counter(clip.kind for clip in clips).most_common(1)[0]
    alike = np.array([clip.kind == kind for clip in clips])
    shown = np.median([clip.structures for clip in clips], axis=0)
    structures = np.flatnonzero(shown > _USUALLY_SHOWN).astype(np.int64)
    bounds = np.full((len(_RULES), 2), np.nan, np.float32)
    for row, rule in enumerate(_RULES):
        if rule.kinds and (kind not in rule.kinds or count < _MAY_LACK_ITS_REGION * len(clips)):
            continue
        used = alike & new if rule.measure == "structures" else alike
        values = np.array([_value(rule, clip, structures) for clip in clips])[used]
        if values.size and np.isfinite(values).all():
            bounds[row] = _typical_and_limit(rule.badness(values), share, rule.least_slack)
    return Criteria(kind, structures, bounds[:, 0], bounds[:, 1])


def _value(rule: _Rule, clip: Readings, structures: NDArray[np.int64]) -> float:
    if rule.measure == "structures":
        return float(clip.structures[structures].mean()) if structures.size else np.nan
    return float(clip.measures[MEASURES.index(rule.measure)])


def _typical_and_limit(badness: np.ndarray, share: float, least_slack: float) -> tuple[float, float]:
    typical, high, rare = np.quantile(badness, [0.5, 0.9, 1 - share])
    fence = _FENCE * (high - typical)
    # Too few examples cannot show where so small a share lies.
    slack = min(rare - typical, fence) if len(badness) * share >= 1 else fence
    return typical, typical + max(slack, least_slack)
