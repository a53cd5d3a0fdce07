"""The page that sums up a live run. It is made from the run's folder alone, so it can be made after a crash too."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.results import FLAG_MEANING, ClipScore
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.live_summary import DEBRIEF, SCORES, LiveSummary, read_summary
from USQualityGuidanceLib.io.pages import charts, html
from USQualityGuidanceLib.io.pages.html import Markup, tag
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.live.types import LinkState, describe_lag

_PICTURES = 3


def debrief(folder: AnyPath, *, frames: bool = False) -> Path:
    """Writes `debrief.html`. Real frames can carry burned-in names, so it holds them only if `frames`."""
    folder, summary = Path(folder), read_summary(folder)
    clips = [_in_run(clip, summary) for clip in read_scores(folder / SCORES)]
    scored = [clip for clip in clips if clip.anomaly is not None]
    best = min(scored, key=lambda clip: clip.anomaly or 0.0, default=None)
    html.write_page(
        folder / DEBRIEF,
        "Scan debrief",
        html.warnings(_warnings(summary)),
        *_headline(summary, scored, best),
        tag("h2", "Quality over time"),
        *([charts.timeline(clips), charts.timeline_legend()] if clips else [tag("p", "No clip was scored.")]),
        html.note(f"Model: {summary.model}. Flagged means {FLAG_MEANING}."),
        *(_best_clip(folder, best, frames or best.simulated) if best else ()),
        tag("h2", "The stream"),
        _stream(summary),
    )
    return folder / DEBRIEF


def _warnings(summary: LiveSummary) -> Iterator[str]:
    if summary.simulated:
        yield "Simulated scan: no patient was scanned."
    if not summary.finished:
        yield "This run has not ended, or ended in a crash. The page shows what reached the disk."
    if summary.image_lag_s:
        yield describe_lag(summary.image_lag_s)
    yield from (f"{problem[:1].upper()}{problem[1:]}." for problem in summary.problems)


def _in_run(clip: ClipScore, summary: LiveSummary) -> ClipScore:
    """Timed from the start of the run, and named by its file alone, so that the folder may have moved."""
    file = clip.source.replace("\\", "/").rpartition("/")[2]
    offset_s = next((part.start_s for part in summary.recordings if part.file == file), summary.duration_s)
    return replace(clip, source=file, start_s=(clip.start_s or 0.0) + offset_s, end_s=(clip.end_s or 0.0) + offset_s)


def _headline(summary: LiveSummary, scored: list[ClipScore], best: ClipScore | None) -> list[Markup]:
    def reached(time_s: float | None) -> str:
        return "not reached" if time_s is None else html.clock(time_s)

    flagged = sum(bool(clip.flagged) for clip in scored)
    figures = [
        ("scan time", html.clock(summary.duration_s)),
        ("time to plane", reached(summary.time_to_plane_s)),
        *[(f"until guidance showed {summary.target}", reached(summary.time_to_target_s))] * bool(summary.target),
        ("path length", "unknown" if summary.path_length_mm is None else f"{summary.path_length_mm:,.0f} mm"),
        ("best quality", "none" if best is None else f"{best.quality:.0f}"),
        ("clips flagged", f"{flagged} of {len(scored)}"),
    ]
    notes = ["Time to plane runs from the first frame to the end of the first clip that was not flagged."]
    if summary.path_from:
        notes.append(
            "The path is the probe's, from the tracker."
            if summary.path_from == "tracker"
            else "With no tracker, the path is estimated from the images, and is rough."
        )
    notes += ["Exam mode: guidance was hidden throughout."] * summary.exam
    return [html.figures(figures), html.note(" ".join(notes))]


def _best_clip(folder: Path, best: ClipScore, with_frames: bool) -> list[Markup]:
    first, last = best.first_frame or 0, best.last_frame or 0
    words = (
        f"Quality {best.quality:.0f}{', flagged' if best.flagged else ''}, from {html.clock(best.start_s or 0.0)} to "
        f"{html.clock(best.end_s or 0.0)}: frames {first} to {last} of {best.source}."
    )
    parts = [tag("h2", "Best clip"), tag("p", words)]
    if not with_frames:
        hint = "Frames can carry names, so none is in this page. To add them: usqg live --debrief --frames --out FOLDER"
        return [*parts, html.note(hint)]
    try:
        recording = open_recording(folder / best.source)
        indices = np.linspace(first, last, _PICTURES).round().astype(int).tolist()
        shown = [frame for index in indices for frame in recording.frames(index, index + 1)]
    except InputError as error:
        return [*parts, html.warnings([f"Its frames cannot be read: {error.cause}."])]
    pictures = (html.join([html.picture(frame.pixels, f"Frame {frame.index}", width=300), " "]) for frame in shown)
    return [*parts, tag("p", *pictures)]


def _stream(summary: LiveSummary) -> Markup:
    latency = "none" if summary.latency_ms_p99 is None else f"{summary.latency_ms_p99:.0f} ms"
    rows = [
        ("Frames received", f"{summary.frames_received:,}"),
        ("Frames recorded", f"{summary.frames_recorded:,}"),
        ("Frames dropped", f"{summary.frames_dropped:,}"),
        ("Frames with a tracked pose", f"{summary.frames_tracked:,}"),
        (f"Frames located on the {summary.landmarks} landmarks", f"{summary.frames_located:,}"),
        ("Latency, 99th percentile", latency),
        ("Reconnections", summary.reconnects),
        ("Damaged messages", summary.bad_messages),
        ("Transform chain", summary.chain or "none"),
        ("Picture", summary.picture or "as sent"),
    ]
    spent = ((state, summary.seconds_in_state.get(state, 0.0)) for state in LinkState)
    rows += [(state.words, html.clock(seconds)) for state, seconds in spent if seconds]
    return html.table(("Measure", "Value"), rows)
