"""An audit's `report.html`."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.results import FLAG_MEANING, ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io import html
from USQualityGuidanceLib.io.audit_record import REPORT, Audit, AuditedFile
from USQualityGuidanceLib.io.readers import open_recording

_LABELS = ("subject", "operator", "scanner")
_PERCENT = "{:.0f}%"


@dataclass(frozen=True)
class _Line:
    notes: str
    timeline: html.Markup
    picture: html.Markup


class Report:
    """Takes one file at a time and keeps only a line of it, so its size does not grow with the recordings' length."""

    def __init__(self, *, with_frames: bool = False, simulated_model: bool = False) -> None:
        self._with_frames, self._simulated_model = with_frames, simulated_model
        self._lines: list[_Line] = []

    def add(self, file: AuditedFile, clips: Sequence[ClipScore]) -> None:
        timeline = html.timeline(clips, width=180, height=30, axes=False)
        picture = _picture(file, clips) if self._with_frames else html.Markup()
        self._lines.append(_Line(_notes(file, clips), timeline, picture))

    def write(self, audit: Audit) -> None:
        files = [file for file in audit.distinct if file.error is None]
        scored, flagged = sum(file.scored for file in files), sum(file.flagged for file in files)
        headline = [
            ("files", f"{len(audit.files):,}"),
            ("clips scored", f"{scored:,}"),
            ("clips flagged", f"{flagged:,}" + (f" ({flagged / scored:.0%})" if scored else "")),
            ("clips not scored", f"{sum(file.clips for file in files) - scored:,}"),
            ("unreadable files", f"{len(audit.failed):,}"),
            ("duplicates, counted once", f"{len(audit.files) - len(audit.distinct):,}"),
        ]
        about = (
            f"Model: {audit.model}. Quality is a clip's percentile among held-out good clips. "
            f"A flag means \N{LEFT DOUBLE QUOTATION MARK}{FLAG_MEANING}\N{RIGHT DOUBLE QUOTATION MARK}: "
            "another plane, or the search for this one, is flagged too."
        )
        html.write_page(
            audit.folder / REPORT,
            "Ultrasound quality audit",
            html.tag("p", about, class_="note"),
            *(html.tag("p", warning, class_="warning") for warning in self._warnings(audit)),
            html.figures(headline),
            _summary(files, "operator"),
            _summary(files, "scanner"),
            html.tag("h2", "Recordings"),
            html.timeline_legend() if any(line.timeline for line in self._lines) else None,
            self._recordings(audit.files),
        )

    def _warnings(self, audit: Audit) -> list[str]:
        warnings = {
            "Simulated scans are included, and marked below.": any(file.simulated for file in audit.files),
            "The model learned from simulated scans.": self._simulated_model,
            "This page holds frames, which can carry burned-in names. Check them before sharing.": self._with_frames,
        }
        return [text for text, applies in warnings.items() if applies]

    def _recordings(self, files: Sequence[AuditedFile]) -> html.Markup:
        """Columns that would be empty are left out."""
        shared = os.path.commonprefix([file.source for file in files])  # noqa: RUF071 (cut at a separator below)
        folder = shared[: shared.rfind(os.sep) + 1]
        columns: dict[str, Sequence[object]] = {
            "File": [html.tag("span", file.source.removeprefix(folder), class_="long") for file in files],
            **{label.title(): [getattr(file, label) for file in files] for label in _LABELS},
            "Length": [html.Number(f.duration_s, html.clock(f.duration_s)) if f.duration_s else None for f in files],
            "Scored": [html.number(file.scored) for file in files],
            "Flagged": [html.number(file.flagged if file.scored else None) for file in files],
            "Share flagged": [_share(file.flagged, file.scored) for file in files],
            "Median quality": [html.number(file.median_quality) for file in files],
            "Timeline": [line.timeline for line in self._lines],
            "Worst clip": [line.picture for line in self._lines],
            "Notes": [line.notes and html.tag("span", line.notes, class_="long") for line in self._lines],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        table = html.table(list(shown), zip(*shown.values(), strict=True), id="recordings")
        return html.join([folder and html.tag("p", f"In {folder}", class_="note"), table])


def _share(part: int, whole: int) -> html.Number:
    return html.number(100 * part / whole if whole else None, _PERCENT)


def _summary(files: Sequence[AuditedFile], label: str) -> html.Markup:
    groups = defaultdict(list)
    for file in files:
        groups[getattr(file, label) or ""].append(file)
    if not any(groups):
        return html.Markup()
    rows = []
    for name, group in sorted(groups.items(), key=lambda item: (not item[0], item[0].casefold())):
        scored, flagged = sum(file.scored for file in group), sum(file.flagged for file in group)
        qualities = [file.median_quality for file in group if file.median_quality is not None]
        subjects = len({file.subject for file in group} - {None}) or None
        counts = map(html.number, (len(group), subjects, scored, flagged))
        typical = html.number(median(qualities) if qualities else None)
        rows.append([name or "(not given)", *counts, _share(flagged, scored), typical])
    columns = [label.title(), "Files", "Subjects", "Scored", "Flagged", "Share flagged", "Median quality of files"]
    return html.join([html.tag("h2", f"By {label}"), html.table(columns, rows, id=label)])


def _notes(file: AuditedFile, clips: Sequence[ClipScore]) -> str:
    if file.error is not None:
        return f"unreadable: {file.error}"
    # The file's own problems explain these two states.
    states = Counter(clip.state for clip in clips if clip.state not in (State.OK, State.UNTIMED, State.NO_IMAGES))
    notes = [
        *["simulated"] * file.simulated,
        *[f"duplicate of {file.duplicate_of}"] * (file.duplicate_of is not None),
        *(f"{count:,} " * (len(clips) > 1) + state.replace("_", " ") for state, count in states.most_common()),
        *file.problems,
    ]
    return "; ".join(notes)


def _picture(file: AuditedFile, clips: Sequence[ClipScore]) -> html.Markup:
    """The last frame of the clip with the highest anomaly."""
    worst = max(clips, key=lambda clip: (clip.anomaly is not None, clip.anomaly or 0))
    if worst.last_frame is not None:
        with suppress(InputError):
            for frame in open_recording(file.path, fps=file.fps).frames(worst.last_frame, worst.last_frame + 1):
                return html.picture(frame.pixels, f"frame {frame.index}", width=200)
    return html.Markup()
