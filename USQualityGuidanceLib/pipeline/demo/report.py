"""The demo's `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.results import FLAG_MEANING, GazeMap
from USQualityGuidanceLib.core.types import GreyImage, Points
from USQualityGuidanceLib.io.pages import charts, html
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.demo.path_picture import VIEWS, draw_path
from USQualityGuidanceLib.pipeline.demo.result import MOVING_PHASES, DemoResult
from USQualityGuidanceLib.pipeline.quality.fitting import FitReport
from USQualityGuidanceLib.simulation.paths import Phase

REPORT = "report.html"
_WIDTH, _HEIGHT = 900, 120
_HEAT, _OUTLINE = (200, 110, 0), (86, 180, 233)
_BLUE = "#0072b2"
_FILES = {
    "scan.mha": "The scan, as a tracked PLUS file, with its configuration, gaze and true poses beside it",
    "scores.csv": "Each clip's quality",
    "poses.csv": "Each frame's pose",
    "quality_model": "The model that was fitted; usqg score --model takes it",
    "scene.mrb": "The scene, for Slicer or usqg view",
}


def write_report(result: DemoResult, fit: FitReport, views: Sequence[Path]) -> None:
    errors_mm = result.errors_mm()
    registered_s = next((pose.time_s for pose in result.poses if pose.tracked_image_to_model is not None), None)
    headline = [
        ("median quality while searching", f"{result.median_quality(Phase.SEARCH):.0f}"),
        ("median quality once settled", f"{result.median_quality(Phase.SETTLED):.0f}"),
        ("frames located within 15 mm", f"{np.mean(errors_mm <= 15):.0%}"),
        ("median position error", f"{np.median(errors_mm):.1f} mm"),
        ("to register the tracker", "never" if registered_s is None else html.clock(registered_s)),
    ]
    pictures = [html.picture(np.asarray(Image.open(path)), path.stem.replace("_", " "), width=600) for path in views]
    html.write_page(
        result.folder / REPORT,
        "A simulated scan, scored and guided",
        html.warnings(
            ["All of this is simulated. It shows how the product works, not how accurate it is on real scans."]
        ),
        html.tag(
            "p",
            f"A hand searches for the {result.target.name} plane, closes in, holds it, and freezes the picture.",
        ),
        html.figures(headline),
        html.tag("h2", "Quality"),
        _quality_chart(result),
        html.note(
            f"The model was fitted just now on {fit.clips} good clips of {fit.subjects} phantoms, this one "
            "among them, so it scores higher than a new one would. Quality is a percentile among held-out good clips. "
            f'Orange is flagged: "{FLAG_MEANING}".'
        ),
        html.tag("h2", "Distance from the target plane"),
        _distance_chart(result),
        html.note(
            "Mean distance of the image's corners from the target's, in mm. Blue is estimated from the images, with "
            "landmarks of this same phantom; dashed is the truth."
        ),
        html.tag("h2", "The probe's path"),
        html.tag("p", *(html.picture(draw_path(result, view), view.name, width=520) for view in VIEWS)),
        html.note(
            "Blue: the probe's path as found from the images, and the image where it ends. Dark: the true path. "
            "Purple: the target plane."
        ),
        html.tag("h2", "Three moments"),
        _moments(result),
        *([html.tag("h2", "The slice and 3D views"), html.tag("p", *pictures)] if pictures else []),
        html.tag("h2", "Files"),
        html.table(("File", "What it is"), [item for item in _FILES.items() if (result.folder / item[0]).exists()]),
    )


def _moments(result: DemoResult) -> html.Markup:
    recording, cards, label = open_recording(result.recording), [], ""
    for phase in MOVING_PHASES:
        clip = result.moment(phase)
        gaze = clip.gaze[-1]
        frame, directions, label = next(recording.frames(gaze.frame)), result.directions(gaze.frame), gaze.label
        cards.append(
            html.tag(
                "div",
                html.tag("b", f"Quality {clip.quality:.0f}{', flagged' * bool(clip.flagged)}"),
                html.tag("p", f"{phase.capitalize()}, at {html.clock(frame.time_s or 0)}"),
                html.picture(_overlay(frame.pixels, gaze), f"The frame during the {phase} phase", width=340),
                html.tag("p", "No pose" if directions is None else directions.words, style="max-width:340px"),
            )
        )
    legend = html.note(f"Blue: the region that is scored. Orange: {label}.")
    return html.join([html.tag("div", *cards, class_="figures"), legend])


def _overlay(pixels: GreyImage, gaze: GazeMap) -> NDArray[np.uint8]:
    heat = cv2.resize(gaze.heat, pixels.shape[::-1])[..., None] / 255
    picture = np.clip(pixels[..., None] + heat * _HEAT, 0, 255).astype(np.uint8)
    return cv2.polylines(picture, [gaze.roi.outline(64).round().astype(np.int32)], True, _OUTLINE, 2, cv2.LINE_AA)


def _quality_chart(result: DemoResult) -> html.Markup:
    """Each clip at the time it ends."""
    scored = [clip for clip in result.clips if clip.quality is not None]
    points = _to_chart(result, [clip.end_s for clip in scored], [clip.quality for clip in scored], 100)
    dots = (
        html.tag("circle", cx=x, cy=y, r=4, class_="flagged" if clip.flagged else "scored")
        for clip, (x, y) in zip(scored, points, strict=True)
    )
    return _chart(result, "Quality over time", 100, _curve(points, stroke=_BLUE, stroke_width=2), *dots)


def _distance_chart(result: DemoResult) -> html.Markup:
    goal = geometry.resized_pose(result.target.image_to_model, result.target.shape, result.shape)
    seen = [np.full((4, 4), np.nan) if pose.image_to_model is None else pose.image_to_model for pose in result.poses]
    errors_mm = geometry.corner_error_mm(np.array([result.truth.image_to_model, seen]), goal, result.shape)
    top_mm = 20 * int(np.ceil(np.nanmax(errors_mm) / 20))
    true, estimated = (_to_chart(result, result.truth.times_s, values, top_mm) for values in errors_mm)
    curves = _curve(true, stroke="#57606a", stroke_dasharray="4 3"), _curve(estimated, stroke=_BLUE, stroke_width=2)
    return _chart(result, "Distance from the target plane over time", top_mm, *curves)


def _to_chart(result: DemoResult, times_s: Any, values: Any, top: int) -> Points:
    across, up = np.divide(times_s, result.truth.times_s[-1]), np.divide(values, top)
    return np.column_stack([_WIDTH * across, _HEIGHT * (1 - up)]).round(1)


def _curve(points: Points, **style: object) -> html.Markup:
    """Broken wherever a point is NaN."""
    known = np.isfinite(points[:, 1])
    steps = zip(np.where(np.append(False, known[:-1]), "L", "M")[known], points[known], strict=True)
    return html.tag("path", d="".join(f"{command}{x} {y}" for command, (x, y) in steps), fill="none", **style)


def _chart(result: DemoResult, title: str, top: int, *marks: html.Markup) -> html.Markup:
    """The scan's phases run along the bottom."""
    truth, parts = result.truth, []
    for phase in Phase:
        time_s = truth.times_s[truth.phases.index(phase)]
        x = round(time_s / truth.times_s[-1] * _WIDTH)
        parts.append(html.tag("path", d=f"M{x} 0v{_HEIGHT + 20}", stroke="#c4cad1"))
        parts.append(html.tag("text", f"{html.clock(time_s)}: {phase}", x=x + 4, y=_HEIGHT + 18))
    return charts.plot(title, _WIDTH, _HEIGHT, *parts, *marks, top=top)
