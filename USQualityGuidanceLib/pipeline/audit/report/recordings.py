"""The report's table of recordings."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.audit_record import Audit, AuditedFile
from USQualityGuidanceLib.io.exams import LABELS, Exam
from USQualityGuidanceLib.io.pages import charts, html
from USQualityGuidanceLib.pipeline.audit.report.checklist import anchor_of, gaps_of
from USQualityGuidanceLib.pipeline.audit.report.pictures import frame_picture


@dataclass(frozen=True)
class _Line:
    notes: str
    timeline: html.Markup
    picture: html.Markup


class Recordings:
    def __init__(self, with_frames: bool) -> None:
        self._with_frames = with_frames
        self._lines: list[_Line] = []

    def add(self, file: AuditedFile, clips: Sequence[ClipScore]) -> None:
        timeline = charts.timeline(clips, width=180, height=30, axes=False)
        picture = _worst_picture(file, clips) if self._with_frames else html.Markup()
        self._lines.append(_Line(_notes(file, clips), timeline, picture))

    def section(self, audit: Audit, exams: Sequence[Exam]) -> html.Markup:
        """Columns that would be empty are left out."""
        files, lines = audit.files, self._lines
        shared = os.path.commonprefix([file.source for file in files])  # noqa: RUF071 (cut at a separator below)
        folder = shared[: shared.rfind(os.sep) + 1]
        columns: dict[str, Sequence[object]] = {
            "File": [
                html.tag("span", file.source.removeprefix(folder), class_="long", id=anchor_of(number))
                for number, file in enumerate(files)
            ],
            **{label.title(): [getattr(file, label) for file in files] for label in ("exam", "subject", *LABELS[:2])},
            "Plane": [", ".join(_planes(file)) for file in files],
            "Length": [html.Number(f.duration_s, html.clock(f.duration_s)) if f.duration_s else None for f in files],
            "Scored": [html.number(file.scored) for file in files],
            "Flagged": [html.number(file.flagged if file.scored else None) for file in files],
            "Share flagged": [_share_flagged(file) for file in files],
            "Median quality": [html.number(file.median_quality) for file in files],
            "Timeline": [line.timeline for line in lines],
            "Worst clip": [line.picture for line in lines],
            "Notes": [line.notes and html.tag("span", line.notes, class_="long") for line in lines],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        gaps = {exam.name: gaps_of(exam) for exam in exams}
        row_facets = [_facets(file, gaps[file.exam or ""]) for file in files]
        return html.section(
            "Recordings",
            charts.timeline_legend() if "Timeline" in shown else None,
            folder and html.note(f"In {folder}"),
            html.table(list(shown), zip(*shown.values(), strict=True), row_facets=row_facets, id="recordings"),
            anchor="to-recordings",
        )


def _planes(file: AuditedFile) -> list[str]:
    return list(dict.fromkeys(capture.plane for capture in file.captures))


def _facets(file: AuditedFile, gaps: Sequence[str]) -> html.Facets:
    labels = {label: [getattr(file, label) or ""] for label in LABELS}
    return labels | {"plane": _planes(file), "gap": list(gaps), "name": [file.exam or "", Path(file.source).name]}


def _share_flagged(file: AuditedFile) -> html.Number | None:
    return html.number(100 * file.flagged / file.scored, "{:.0f}%") if file.scored > 1 else None


def _notes(file: AuditedFile, clips: Sequence[ClipScore]) -> str:
    if file.error is not None:
        return f"unreadable: {file.error}"
    notes = ["simulated"] if file.simulated else []
    if file.duplicate_of is not None:
        notes.append(f"duplicate of {file.duplicate_of}")
    # The file's own problems explain these two states.
    states = [clip.state for clip in clips if clip.state not in (State.OK, State.UNTIMED, State.NO_IMAGES)]
    counts = Counter(
        [*(name for clip in clips for name in clip.failed), *(state.replace("_", " ") for state in states)]
    )
    notes += [f"{count:,} {word}" if len(clips) > 1 else word for word, count in counts.most_common()]
    return "; ".join([*notes, *file.problems])


def _worst_picture(file: AuditedFile, clips: Sequence[ClipScore]) -> html.Markup:
    """The last frame of the worst clip. Anomalies of different planes cannot be compared, but qualities can."""
    worst = max(clips, key=lambda clip: (clip.quality is not None, -(clip.quality or 0), clip.anomaly or 0))
    return html.Markup() if worst.last_frame is None else frame_picture(file, worst.last_frame, width=200)
