"""Both jobs on a simulated scan, from fitting a quality model to a report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import DEMO
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.poses import write_poses
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.pipeline.demo.report import write_report
from USQualityGuidanceLib.pipeline.demo.result import DemoResult
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.pipeline.quality.fitting import FitReport, fit_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.simulating import SimulatedFiles, write_scan
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.paths import Timing, hand_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scan import NOISE, ScanSettings, SimulatedScan, simulated_scan
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

PLANE, LANDMARKS = "transventricular", "phantom"
SCAN = ScanSettings(plane=PLANE, duration_s=16, fps=12, width=480, height=360, unknown_reference=True)
_GOOD_FETUSES = ((0, 24.0), (1, 22.0), (2, 23.5), (3, 26.0))
"""Seed and age of those that the quality model learns from. The first is the one that is then scanned."""
_HOLDS, _HOLD_S = 4, 2.7


def demo(
    out: AnyPath,
    *,
    draw_views: Callable[[DemoResult], Sequence[Path]] = lambda _: (),
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> DemoResult:
    """Writes the scan, its scores and poses, the model and `report.html`, with any pictures that `draw_views` saves."""
    home = Path(out).resolve()
    with Output(out, DEMO, {}, overwrite=overwrite).writing() as folder:
        result = _write(folder.resolve(), home, draw_views, progress)
    return replace(result, recording=result.at_home(result.recording), model=result.at_home(result.model))


def _write(
    folder: Path, home: Path, draw_views: Callable[[DemoResult], Sequence[Path]], progress: Progress
) -> DemoResult:
    documents.DEMO.write(folder / "demo.json", {"simulated": True})
    fit = fit_phantom_model(folder / "quality_model", lambda done, message: progress(0.6 * done, message))

    scan, files, locator = simulated_scan(SCAN), SimulatedFiles.at(folder), open_locator(LANDMARKS)
    model = QualityModel.load(fit.bundle)
    scorer = ClipScorer(model, str(home / files.recording.name), simulated=True)
    clips, poses = [], []
    for frame in write_scan(scan, files):
        clips += scorer.push(frame)
        poses.append(locator.push(frame))
        progress(0.6 + 0.25 * frame.index / scan.info.frames, "scanning, scoring and locating")
    clips += scorer.finish()
    write_scores(folder / "scores.csv", clips)
    write_poses(folder / "poses.csv", poses, simulated=True)

    overview = SetOverview.of(locator.landmarks)
    result = DemoResult(
        files.recording,
        fit.bundle,
        model.digest,
        SCAN.shape,
        scan.path,
        clips,
        poses,
        overview,
        overview.targets[PLANE],
        home,
    )
    progress(0.85, "drawing the views and the report")
    write_report(result, fit, draw_views(result))
    return result


def fit_phantom_model(
    out: AnyPath, progress: Progress = no_progress, *, plane: str = PLANE, name: str | None = None
) -> FitReport:
    """A quality model of one of the phantom's planes, learned from steady clips. Its scores call the plane `name`."""
    examples = _good_examples(plane, lambda done, message: progress(done / 2, message))
    return fit_quality(examples, out, plane=name, progress=lambda done, message: progress(0.5 + done / 2, message))


def _good_examples(plane: str, progress: Progress) -> list[GoodExample]:
    """Steady holds on the plane, with the scan's own settings."""
    examples, rng = [], np.random.default_rng(0)
    look = Look(CURVILINEAR, noise=NOISE, texture_seed=SCAN.seed)
    for number, (seed, age_weeks) in enumerate(_GOOD_FETUSES):
        progress(number / len(_GOOD_FETUSES), "building fetuses to learn from")
        phantom = Phantom(seed, age_weeks)
        target = phantom.fetus.plane(plane, SCAN.shape)
        for _ in range(_HOLDS):
            path = hand_path(target, SCAN.shape, rng, Timing(0, 0, _HOLD_S, 0), fps=SCAN.fps)
            examples.append(GoodExample(SimulatedScan(phantom, path, SCAN.shape, look), f"fetus {seed}"))
    return examples
