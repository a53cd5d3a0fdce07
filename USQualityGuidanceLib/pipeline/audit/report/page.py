"""An audit's `report.html`."""

from collections.abc import Sequence
from pathlib import Path

from USQualityGuidanceLib.core.results import FLAG_MEANING, ClipScore
from USQualityGuidanceLib.io.audit_record import REPORT, Audit, AuditedFile
from USQualityGuidanceLib.io.exams import LABELS, Exam, Status
from USQualityGuidanceLib.io.pages import html
from USQualityGuidanceLib.io.protocol import is_protocol
from USQualityGuidanceLib.pipeline.audit.report.checklist import Checklist, gap_choices
from USQualityGuidanceLib.pipeline.audit.report.comparisons import NAMED_PLANES, ONE_PLANE
from USQualityGuidanceLib.pipeline.audit.report.questions import by_label, by_plane
from USQualityGuidanceLib.pipeline.audit.report.recordings import Recordings


class Report:
    """Takes one file at a time and keeps only a line of it, so its size does not grow with the recordings' length."""

    def __init__(self, home: Path, *, with_frames: bool = False, simulated_model: bool = False) -> None:
        """`home` is the folder in which the page will lie, and from which its links start."""
        self._home, self._with_frames, self._simulated_model = home, with_frames, simulated_model
        self._recordings = Recordings(with_frames)

    def add(self, file: AuditedFile, clips: Sequence[ClipScore]) -> None:
        self._recordings.add(file, clips)

    def write(self, audit: Audit, exams: Sequence[Exam]) -> None:
        counted = [exam for exam in exams if exam.counts]
        names_planes = is_protocol(audit.model_location)
        measures = NAMED_PLANES if names_planes else ONE_PLANE
        choices = {"plane": audit.planes, **{label: _values(audit.files, label) for label in LABELS}}
        html.write_page(
            audit.folder / REPORT,
            "Ultrasound quality audit",
            html.note(f"Model: {audit.model}. A flag means \u201c{FLAG_MEANING}\u201d, and is never a diagnosis."),
            html.warnings(self._warnings(audit, counted, names_planes)),
            html.figures(_headline(audit, counted, names_planes)),
            by_plane(counted, audit.planes, measures),
            html.filters(
                choices | {"gap": gap_choices(audit.planes)},
                "name",
                {"Exams": "to-exams", "Recordings": "to-recordings"},
            ),
            *(by_label(counted, audit.planes, measures, label, choices[label]) for label in LABELS),
            Checklist(audit, self._home, self._with_frames).section(exams),
            self._recordings.section(audit, exams),
        )

    def _warnings(self, audit: Audit, exams: Sequence[Exam], names_planes: bool) -> list[str]:
        one_plane = (
            "This model judges every clip as one plane. It flags other planes too, and cannot tell a poor plane from "
            "an absent one. For whole exams, score with --model auto."
        )
        one_exam = (
            "All files count as one exam. If they are of several, put each in a folder of its own, or give a manifest "
            "with an exam or subject column."
        )
        warnings = {
            "Simulated scans are included, and marked below.": any(file.simulated for file in audit.files),
            "The model learned from simulated scans.": self._simulated_model,
            "This page holds frames, which can carry burned-in names. Check them before sharing.": self._with_frames,
            one_plane: not names_planes,
            one_exam: len(exams) == 1 and len(audit.files) > 1,
        }
        return [text for text, applies in warnings.items() if applies]


def _values(files: Sequence[AuditedFile], label: str) -> list[str]:
    return sorted({getattr(file, label) for file in files} - {None}, key=str.casefold)


def _headline(audit: Audit, exams: Sequence[Exam], names_planes: bool) -> list[tuple[str, str]]:
    def part(count: int, whole: int) -> str:
        return f"{count:,} ({count / whole:.0%})" if whole else "0"

    files = [file for file in audit.distinct if file.error is None]
    scored, flagged = sum(file.scored for file in files), sum(file.flagged for file in files)
    figures = [("exams", f"{len(exams):,}")]
    if names_planes:
        complete = sum(exam.count(Status.GOOD) == len(audit.planes) for exam in exams)
        figures.append(("have every plane good", part(complete, len(exams))))
        figures.append(("lack a plane", part(sum(exam.count(Status.MISSING) > 0 for exam in exams), len(exams))))
    figures += [("files", f"{len(audit.files):,}"), ("clips scored", f"{scored:,}")]
    figures.append(("clips flagged", part(flagged, scored)))
    if_any = {
        "other views, or not scored": sum(file.clips for file in files) - scored,
        "unreadable files": len(audit.failed),
        "duplicates, counted once": len(audit.files) - len(audit.distinct),
    }
    return figures + [(label, f"{count:,}") for label, count in if_any.items() if count]
