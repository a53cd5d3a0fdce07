"""The page that sums up a live run. It is made from the run's folder alone, so it can be made after a crash too."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.results import FLAG_MEANING, ClipScore
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.live_summary import DEBRIEF, SCORES, HeldClip, LiveSummary, PlaneRecord, read_summary
from USQualityGuidanceLib.io.pages import charts, html
from USQualityGuidanceLib.io.pages.html import Markup, tag
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.live.checklist import HOLD_S, clips_in_run, held_clip, merit, planes_from_clips
from USQualityGuidanceLib.pipeline.live.types import LinkState, describe_lag

_PICTURES = 3


def debrief(folder: AnyPath, *, frames: bool = False) -> Path:
    """Writes `debrief.html`. Real frames can carry burned-in names, so it holds them only if `frames`."""
    folder, summary = Path(folder), read_summary(folder)
    clips = clips_in_run(read_scores(folder / SCORES), summary)
    planes = summary.planes or planes_from_clips(clips, summary)
    scored = [clip for clip in clips if clip.anomaly is not None]
    best = max(scored, key=merit, default=None)
    html.write_page(
        folder / DEBRIEF,
        f"Scan debrief: {summary.trainee}" if summary.trainee else "Scan debrief",
        html.warnings(_warnings(summary)),
        *_headline(summary, planes, scored, best),
        _planes(planes),
        tag("h2", "Quality over time"),
        *([charts.timeline(clips), charts.timeline_legend()] if clips else [tag("p", "No clip was scored.")]),
        html.note(f"Model: {summary.model}. Flagged means {FLAG_MEANING}."),
        *_best_clips(folder, planes, best, frames or all(clip.simulated for clip in clips)),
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


def _headline(
    summary: LiveSummary, planes: dict[str, PlaneRecord], scored: list[ClipScore], best: ClipScore | None
) -> list[Markup]:
    def reached(time_s: float | None) -> str:
        return "not reached" if time_s is None else html.clock(time_s)

    flagged = sum(bool(clip.flagged) for clip in scored)
    figures = [
        ("scan time", html.clock(summary.duration_s)),
        ("planes held", f"{sum(record.reached_s is not None for record in planes.values())} of {len(planes)}"),
        ("time to plane", reached(summary.time_to_plane_s)),
        ("path length", "unknown" if summary.path_length_mm is None else f"{summary.path_length_mm:,.0f} mm"),
        ("best quality", "none" if best is None else f"{best.quality:.0f}"),
        ("clips flagged", f"{flagged} of {len(scored)}"),
    ]
    if summary.target and len(planes) == 1:
        figures.insert(3, (f"until guidance showed {summary.target}", reached(summary.time_to_target_s)))
    notes = ["Time to plane runs from the first frame to the end of the first clip that was not flagged."]
    if summary.path_from:
        notes.append(
            "The path is the probe's, from the tracker."
            if summary.path_from == "tracker"
            else "With no tracker, the path is estimated from the images, and is rough."
        )
    if summary.exam:
        notes.append("Exam mode: guidance was hidden throughout.")
    return [html.figures(figures), html.note(" ".join(notes))]


def outcome_words(record: PlaneRecord) -> str:
    if record.reached_s is None:
        return "skipped" if record.skipped else "not reached"
    return "held, repeated" if record.repeats else "held"


def _planes(planes: dict[str, PlaneRecord]) -> Markup:
    def seconds(time_s: float | None) -> html.Number:
        return html.Number(time_s, "" if time_s is None else html.clock(time_s))

    def row(plane: str, record: PlaneRecord) -> tuple[object, ...]:
        held = record.reached_s is not None
        missed = sorted(record.missed_s.items(), key=lambda item: -item[1])
        return (
            plane,
            tag("span", outcome_words(record), class_=f"status {'good' if held else 'missing'}"),
            seconds(record.reached_s),
            seconds(record.search_s or None),
            html.number(record.path_length_mm, "{:,.0f} mm"),
            seconds(record.held_s if held else None),
            html.number(record.best.quality if record.best else None),
            ", ".join(f"{criterion} {html.clock(time_s)}" for criterion, time_s in missed),
        )

    columns = ("Plane", "Outcome", "Ticked off at", "Search", "Path", "Held for", "Best quality", "Criteria missed")
    return html.section(
        "The planes",
        html.table(columns, [row(plane, record) for plane, record in planes.items()]),
        html.note(
            f"A plane is ticked off once its clips have stayed good for {HOLD_S:g} s. Its search starts when the plane "
            "before it is let go or skipped, and the path is the tracked probe's during that search."
        ),
    )


def _best_clips(folder: Path, planes: dict[str, PlaneRecord], best: ClipScore | None, frames: bool) -> list[Markup]:
    """That of each plane that was held or, where none was, the best of the run."""
    titled = {plane.capitalize(): record.best for plane, record in planes.items() if record.best}
    if not titled and best is not None:
        titled[f"No plane was held. The best moment{' was flagged' if best.flagged else ''}"] = held_clip(best)
    if not titled:
        return []
    parts = [tag("h2", "Best clips")]
    for title, clip in titled.items():
        words = (
            f"Quality {clip.quality:.0f}, from {html.clock(clip.start_s)} to {html.clock(clip.end_s)}: "
            f"frames {clip.first_frame} to {clip.last_frame} of {clip.file}."
        )
        parts += [tag("h3", title), tag("p", words), _pictures(folder, clip) if frames else Markup()]
    if not frames:
        hint = "Frames can carry names, so none is in this page. To add them: usqg live --debrief --frames --out FOLDER"
        parts.append(html.note(hint))
    return parts


def _pictures(folder: Path, clip: HeldClip) -> Markup:
    try:
        recording = open_recording(folder / clip.file)
        indices = np.linspace(clip.first_frame, clip.last_frame, _PICTURES).round().astype(int).tolist()
        shown = [frame for index in indices for frame in recording.frames(index, index + 1)]
    except InputError as error:
        return html.warnings([f"Its frames cannot be read: {error.cause}."])
    return tag("p", *(html.join([html.picture(one.pixels, f"Frame {one.index}", width=300), " "]) for one in shown))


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
