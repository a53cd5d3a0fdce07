"""The report's checklist: a row for each exam, and a cell for each plane that leads to its best capture."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from USQualityGuidanceLib.io.audit_record import Audit, AuditedFile
from USQualityGuidanceLib.io.captures import Capture
from USQualityGuidanceLib.io.exams import LABELS, Exam, ExamPlane, Status
from USQualityGuidanceLib.io.pages import html
from USQualityGuidanceLib.pipeline.audit.report.pictures import frame_picture

_SHOWN_BY_BROWSERS = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".gif", ".mp4", ".m4v", ".webm")
_GAPS = (Status.MISSING, Status.DOUBTFUL)


def gap_choices(planes: Sequence[str]) -> list[str]:
    return [f"{plane} {status}" for status in _GAPS for plane in ("any plane", *planes)]


def gaps_of(exam: Exam) -> list[str]:
    """Those of the `gap_choices` that it has."""
    cells = [cell for cell in exam.planes.values() if cell.status in _GAPS]
    return sorted({f"{plane} {cell.status}" for cell in cells for plane in ("any plane", cell.plane)})


def anchor_of(number: int) -> str:
    """Of a file's row among the recordings."""
    return f"file-{number}"


class Checklist:
    def __init__(self, audit: Audit, home: Path, with_frames: bool) -> None:
        self._planes, self._home, self._with_frames = audit.planes, home, with_frames
        self._numbers = {file.source: number for number, file in enumerate(audit.files)}

    def section(self, exams: Sequence[Exam]) -> html.Markup:
        """The exams with the most gaps come first."""
        exams = sorted(exams, key=Exam.urgency)
        labels = [label for label in LABELS if any(exam.labels(label) for exam in exams)]
        rows = [
            [
                html.join([exam.name, html.tag("small", _note(exam))]),
                *(", ".join(exam.labels(label)) for label in labels),
                *(self._cell(cell) for cell in exam.planes.values()),
            ]
            for exam in exams
        ]
        table = html.table(
            ["Exam", *map(str.title, labels), *self._planes],
            rows,
            row_facets=[_facets(exam) for exam in exams],
            column_facets=[*[None] * (1 + len(labels)), *({"plane": [plane]} for plane in self._planes)],
            id="exams",
        )
        leads = "shows it" if self._with_frames else "opens it, or goes to its row below if a browser cannot show it"
        about = f"The number is the best capture's quality: its percentile among held-out good clips. A click {leads}."
        return html.section("Exams", html.note(about), table, anchor="to-exams")

    def _cell(self, cell: ExamPlane) -> html.Number:
        style = f"status {cell.status}"
        if cell.file is None or cell.capture is None:
            return html.Number(-1, html.tag("span", cell.status, class_=style), is_figure=False)
        file, capture = cell.file, cell.capture
        words = cell.status if cell.named_as else f"{cell.status} {capture.quality:.0f}"
        frame = f", frame {capture.frame}" if file.frames > 1 else ""
        about = ": ".join(filter(None, [f"{Path(file.source).name}{frame}", cell.reason]))
        link = self._link(file, capture)
        if self._with_frames and (picture := frame_picture(file, capture.frame, width=400)):
            name = f"capture-{self._numbers[file.source]}-{self._planes.index(cell.plane)}"
            box = html.tag("div", picture, html.tag("p", html.tag("a", about, href=link)), id=name, popover="auto")
            opener = html.join([html.tag("button", words, class_=style, popovertarget=name), box])
        else:
            opener = html.tag("a", words, class_=style, href=link, title=about)
        faults = f"named {cell.named_as}" if cell.named_as else ", ".join(capture.failed)
        rank = capture.quality + (100 if cell.status == Status.GOOD else 0)
        return html.Number(rank, html.join([opener, html.tag("small", faults) if faults else None]), is_figure=False)

    def _link(self, file: AuditedFile, capture: Capture) -> str:
        if Path(file.path).suffix.lower() not in _SHOWN_BY_BROWSERS:
            return f"#{anchor_of(self._numbers[file.source])}"
        try:
            # Quoting leaves no colon, so no file's name can read as a kind of address.
            address = quote(os.fsencode(Path(os.path.relpath(file.path, self._home)).as_posix()))
        except ValueError:  # Another Windows drive.
            address = Path(file.path).as_uri()
        return f"{address}#t={capture.time_s}" if capture.time_s else address


def _facets(exam: Exam) -> html.Facets:
    names = [exam.name, *(Path(file.source).name for file in exam.files)]
    return {label: exam.labels(label) for label in LABELS} | {"gap": gaps_of(exam), "name": names}


def _note(exam: Exam) -> str:
    if exam.is_copy:
        return "a copy, left out of the figures"
    return f"{exam.unjudged:,} file(s) could not be judged" if exam.unjudged else ""
