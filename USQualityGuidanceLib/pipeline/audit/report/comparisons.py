"""Compares operators, scanners or sites. It compares within one plane only, and each exam counts once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.captures import Capture
from USQualityGuidanceLib.io.exams import Exam, Status

RIVAL_CAUSE = {"operator": "scanner", "scanner": "operator", "site": "scanner"}
"""For each label, the one that could as well explain a difference."""

_ERROR_RATE = 0.05
_Z = 1.959964


class Measure(StrEnum):
    MISSING = "missing"
    """The share of exams that lack the plane."""
    FLAGGED = "flagged"
    """The share of the plane's captures that are flagged. A recording counts once, by its best clip."""
    NOT_GOOD = "not-good"
    """The share of exams with no good capture. A model that judges every clip as one plane can tell no more."""


NAMED_PLANES = (Measure.MISSING, Measure.FLAGGED)
ONE_PLANE = (Measure.NOT_GOOD,)


class Rival(Enum):
    """What becomes of a difference when like is compared with like in the rival cause."""

    ABSENT = auto()
    HOLDS = auto()
    FADES = auto()
    INSEPARABLE = auto()


@dataclass(frozen=True)
class Rate:
    value: float
    low: float
    """Of Wilson's 95% interval, as is `high`."""
    high: float
    exams: int


@dataclass(frozen=True)
class Observation:
    """One exam's part in one group."""

    group: str
    rival: str
    share: float
    faults: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    group: str
    plane: str
    measure: Measure
    rate: Rate
    others: Rate | None
    faults: tuple[str, ...]
    """The criteria missed, in most exams first."""
    stands_out: bool
    """Whether it is worse than the others by more than chance explains, given how many comparisons are made."""
    rival: Rival


def rate_of(observations: Sequence[Observation]) -> Rate | None:
    """An exam's share can lie between 0 and 1. The interval is then wider than it needs to be, never narrower."""
    if not (count := len(observations)):
        return None
    share = sum(one.share for one in observations) / count
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Rate(share, max(0.0, centre - reach), min(1.0, centre + reach), count)


def commonest_faults(observations: Iterable[Observation]) -> tuple[str, ...]:
    """Those of more than one exam."""
    counts = Counter(fault for one in observations for fault in one.faults)
    return tuple(fault for fault, count in counts.most_common() if count > 1)


def observe(exams: Iterable[Exam], plane: str, measure: Measure, label: str | None = None) -> list[Observation]:
    """With no `label`, all exams are one group. With one, those that lack it are left out."""
    if measure == Measure.FLAGGED:
        observations = [one for exam in exams for one in _of_captures(exam, plane, label)]
    else:  # An exam with a file that was not judged may have the plane there.
        observations = [_of_exam(exam, plane, measure, label) for exam in exams if not exam.unjudged]
    return [one for one in observations if one.group or label is None]


def compare(exams: Sequence[Exam], planes: Sequence[str], measures: Sequence[Measure], label: str) -> list[Comparison]:
    """Each group against the rest, for each plane and measure."""
    tables = {(plane, measure): observe(exams, plane, measure, label) for plane in planes for measure in measures}
    limit = _ERROR_RATE / max(1, sum(len({one.group for one in table}) for table in tables.values()))  # Bonferroni's
    comparisons = []
    for (plane, measure), table in tables.items():
        for group in dict.fromkeys(one.group for one in table):
            own, rest = [one for one in table if one.group == group], [one for one in table if one.group != group]
            rate, others = rate_of(own), rate_of(rest)
            assert rate is not None
            stands_out = others is not None and rate.value > others.value and _chance([(own, rest)]) < limit
            rival = _rival(own, rest) if stands_out else Rival.ABSENT
            faults = commonest_faults(own)
            comparisons.append(Comparison(group, plane, measure, rate, others, faults, stands_out, rival))
    return comparisons


def _of_exam(exam: Exam, plane: str, measure: Measure, label: str | None) -> Observation:
    """The exam goes to whoever made most of its files."""
    group, rival = _commonest(exam.files, label), _commonest(exam.files, RIVAL_CAUSE.get(label or ""))
    cell = exam.planes[plane]
    if measure == Measure.MISSING:
        return Observation(group, rival, float(cell.status == Status.MISSING))
    return Observation(group, rival, float(cell.status != Status.GOOD), cell.capture.failed if cell.capture else ())


def _of_captures(exam: Exam, plane: str, label: str | None) -> Iterator[Observation]:
    by_group: dict[str, list[tuple[AuditedFile, Capture]]] = defaultdict(list)
    for file in exam.files:
        captures = [capture for capture in file.captures if capture.plane == plane]
        if captures and file.duplicate_of is None:
            by_group[_commonest([file], label)].append((file, max(captures, key=lambda capture: capture.merit)))
    for group, found in by_group.items():
        flagged = [capture for _, capture in found if capture.flagged]
        rival = _commonest([file for file, _ in found], RIVAL_CAUSE.get(label or ""))
        faults = tuple(dict.fromkeys(fault for capture in flagged for fault in capture.failed))
        yield Observation(group, rival, len(flagged) / len(found), faults)


def _commonest(files: Sequence[AuditedFile], label: str | None) -> str:
    counts = Counter(filter(None, (getattr(file, label) for file in files))) if label else Counter()
    return max(counts, key=counts.__getitem__, default="")


def _rival(own: Sequence[Observation], rest: Sequence[Observation]) -> Rival:
    own_by_rival, rest_by_rival = _by_rival(own), _by_rival(rest)
    if len(own_by_rival.keys() | rest_by_rival.keys()) < 2:
        return Rival.ABSENT
    strata = [(own_by_rival[name], rest_by_rival[name]) for name in own_by_rival if name in rest_by_rival]
    if not strata:
        return Rival.INSEPARABLE
    return Rival.HOLDS if _chance(strata) < _ERROR_RATE else Rival.FADES


def _by_rival(observations: Iterable[Observation]) -> Mapping[str, list[Observation]]:
    groups = defaultdict(list)
    for one in observations:
        if one.rival:
            groups[one.rival].append(one)
    return groups


def _chance(strata: Iterable[tuple[Sequence[Observation], Sequence[Observation]]]) -> float:
    """That the first group of each pair would, in all, be this bad if it did not differ from the second.

    With one pair this is Fisher's exact test, and with more the exact Mantel-Haenszel test. Both are one-sided.
    """
    distribution, observed = np.ones(1), 0
    for own, rest in strata:
        own_bad, rest_bad = (round(sum(one.share for one in group)) for group in (own, rest))
        distribution = np.convolve(distribution, _hypergeometric(len(own), len(rest), own_bad + rest_bad))
        observed += own_bad
    return float(distribution[observed:].sum())


def _hypergeometric(own: int, rest: int, bad: int) -> NDArray[np.float64]:
    """The chance that 0, 1, 2... of the `bad` exams fall among the `own` ones. SciPy's takes a second to import."""

    def log_ways(count: int, chosen: int) -> float:
        if not 0 <= chosen <= count:
            return -math.inf
        return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)

    ways = [log_ways(own, mine) + log_ways(rest, bad - mine) for mine in range(min(own, bad) + 1)]
    return np.exp(np.array(ways) - log_ways(own + rest, bad))
