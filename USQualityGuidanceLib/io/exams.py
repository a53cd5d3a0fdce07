"""An audit's checklist, and `exams.csv`: whether each exam has a good capture of each plane."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from USQualityGuidanceLib.core.planes import CRITERIA
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.captures import Capture
from USQualityGuidanceLib.io.tables import write_table

LABELS = ("operator", "scanner", "site")
COLUMNS = ("exam", "plane", "status", "source", "frame", "quality", "failed", "named_as", *LABELS, "unjudged_files")

type _Found = tuple[AuditedFile, Capture]


class Status(StrEnum):
    GOOD = "good"
    DOUBTFUL = "doubtful"
    MISSING = "missing"


@dataclass(frozen=True)
class ExamPlane:
    """One cell of the checklist. `file` and `capture` are its best, and None if it is missing."""

    plane: str
    status: Status
    file: AuditedFile | None = None
    capture: Capture | None = None

    @property
    def named_as(self) -> str | None:
        """The plane that its capture was scored as, if that is another."""
        return self.capture.plane if self.capture and self.capture.plane != self.plane else None

    @property
    def reason(self) -> str:
        """Why it is doubtful."""
        if self.named_as:
            return f"named {self.named_as}, but it may be this plane"
        if self.capture is None or not self.capture.flagged:
            return ""
        return "; ".join(CRITERIA.get(name, name) for name in self.capture.failed) or "flagged"


@dataclass(frozen=True)
class Exam:
    name: str
    files: tuple[AuditedFile, ...]
    planes: Mapping[str, ExamPlane]

    @property
    def unjudged(self) -> int:
        """How many of its files could not be read or timed. A plane that seems to be missing may be in one."""
        return sum(file.unjudged for file in self.files)

    @property
    def is_copy(self) -> bool:
        return all(file.duplicate_of is not None for file in self.files)

    @property
    def counts(self) -> bool:
        """Whether it is in the totals: a copy of another exam is not, nor one of which nothing was judged."""
        return not self.is_copy and self.unjudged < len(self.files)

    def count(self, status: Status) -> int:
        return sum(cell.status == status for cell in self.planes.values())

    def urgency(self) -> tuple[int, int]:
        """Sorts the exams with the most gaps first."""
        return -self.count(Status.MISSING), -self.count(Status.DOUBTFUL)

    def labels(self, label: str) -> list[str]:
        """Its operators, scanners or sites, the one with the most files first."""
        return [value for value, _ in Counter(getattr(file, label) for file in self.files).most_common() if value]


def list_exams(files: Iterable[AuditedFile], planes: Sequence[str]) -> list[Exam]:
    """In the order of their first files. Empty for an audit by release 0.1.0, which knew no exams."""
    by_exam = defaultdict(list)
    for file in files:
        if file.exam is not None:
            by_exam[file.exam].append(file)
    return [Exam(name, tuple(own), _checklist(own, planes)) for name, own in by_exam.items()]


def summary_of(exams: Sequence[Exam]) -> str:
    """Empty where there is one plane, or no exam."""
    counted = [exam for exam in exams if exam.counts]
    if not counted or len(counted[0].planes) < 2:
        return ""
    complete = sum(exam.count(Status.GOOD) == len(exam.planes) for exam in counted)
    lacking = sum(exam.count(Status.MISSING) > 0 for exam in counted)
    return f"exams: {len(counted):,}, with every plane good: {complete:,}, lacking a plane: {lacking:,}"


def write_exams(path: AnyPath, exams: Iterable[Exam]) -> None:
    write_table(path, COLUMNS, (_row(exam, cell) for exam in exams for cell in exam.planes.values()))


def _checklist(files: Sequence[AuditedFile], planes: Sequence[str]) -> dict[str, ExamPlane]:
    found: dict[str, list[_Found]] = defaultdict(list)
    for file in _without_copies(files):
        for capture in file.captures:
            found[capture.plane].append((file, capture))
    stand_ins = {plane: _take_spare(found, plane) for plane in planes if not found[plane]}
    cells = {}
    for plane in planes:
        if found[plane]:
            file, capture = max(found[plane], key=lambda one: one[1].merit)
            cells[plane] = ExamPlane(plane, Status.DOUBTFUL if capture.flagged else Status.GOOD, file, capture)
        elif stand_in := stand_ins[plane]:
            cells[plane] = ExamPlane(plane, Status.DOUBTFUL, *stand_in)
        else:
            cells[plane] = ExamPlane(plane, Status.MISSING)
    return cells


def _without_copies(files: Sequence[AuditedFile]) -> Iterable[AuditedFile]:
    """A copy of another exam's file stays."""
    return {file.duplicate_of or file.source: file for file in reversed(files)}.values()


def _take_spare(found: Mapping[str, list[_Found]], plane: str) -> _Found | None:
    """A capture that may be of `plane`, and that the plane it was named can do without.

    Neighbouring planes are easily confused, so an exam that has one twice and lacks the other may well have both.
    """
    spares = [one for own in found.values() if len(own) > 1 for one in own if one[1].between == plane]
    spare = min(spares, key=lambda one: one[1].merit, default=None)
    if spare is not None:
        found[spare[1].plane].remove(spare)
    return spare


def _row(exam: Exam, cell: ExamPlane) -> dict[str, object]:
    row: dict[str, object] = {"exam": exam.name, "plane": cell.plane, "status": cell.status}
    row |= {label: " | ".join(exam.labels(label)) for label in LABELS} | {"unjudged_files": exam.unjudged}
    if cell.file and cell.capture:
        row |= {"source": cell.file.source, "frame": cell.capture.frame, "quality": cell.capture.quality}
        row |= {"failed": cell.capture.failed, "named_as": cell.named_as}
    return row
