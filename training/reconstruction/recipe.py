"""Redoes Table 1 of Zhao et al. (2023), and its ablations, with the default method beside it.

python -m USQualityGuidanceTraining.reconstruction.recipe DATA WORK --steps N

DATA holds `fetal_planes`. Every clip is a real still that a simulated hand moves, and gaze is simulated on the anatomy
masks. Networks learn from the `train` patients, thresholds come from `validation`, and every figure is of `test`.
A stopped run goes on from its checkpoints in WORK.
"""

import argparse
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io import gaze
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.formats.gaze_exports import PLAIN, GazeSamples
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS, Settings
from USQualityGuidanceLib.picture.finder import ROI_FILE, RoiFinder
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.subjects import MANIFEST
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE, clips_needed
from USQualityGuidanceLib.quality.clip import CLIP_S
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.gaze import simulate_gaze
from USQualityGuidanceLib.simulation.paths import Timing, hand_path
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.evaluation.quality import Labelled, evaluate
from USQualityGuidanceTraining.evaluation.quality_report import write_report
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.quality.moved_stills import moved_frames
from USQualityGuidanceTraining.quality.stills import CAVUM, PLANES, VENTRICLE, Still, fetal_planes, hc18
from USQualityGuidanceTraining.reconstruction.clips import Clip, prepare_clips
from USQualityGuidanceTraining.reconstruction.fitting import fit_clips, shipped_finder
from USQualityGuidanceTraining.roi.fitting import mean_dice, train_finder
from USQualityGuidanceTraining.roi.outlines import outline_of

TASKS = {"head": "transventricular", "cerebellum": "transcerebellar"}
_WITH_FLOW = VARIANTS["with-flow"]
ABLATIONS: dict[str, dict[str, Any]] = {
    "no-roi": {**_WITH_FLOW, "roi": "none"},
    "transformer-roi": {**_WITH_FLOW, "roi": "transformer"},
    "one-direction": {**VARIANTS["no-memory"], "bidirectional": False},
    **{f"memory-{size}": {**_WITH_FLOW, "memory_size": size} for size in (5, 30, 60)},
    **{f"gaze-{weight}": {"gaze_weight": weight} for weight in (1, 15)},
}
"""Tables 2 to 4 and Fig. 9. The values left out, memory 15 and gaze 0 and 10, are rows of Table 1."""
ROWS = VARIANTS | ABLATIONS

_FPS = 4.0
_WIDTH_MM = 130.0


def moved_example(still: Still, seed: int) -> GoodExample:
    frames = moved_frames(still.pixels, seed, fps=_FPS)
    recording = ArrayRecording(frames, fps=_FPS, source=str(still.path), simulated=True)
    return GoodExample(recording, still.subject, subject_basis=MANIFEST, gaze=_gaze_on_structures(still, seed))


def _gaze_on_structures(still: Still, seed: int) -> gaze.RecordedGaze | None:
    if still.mask is None or still.mask.max() < CAVUM:
        return None
    rng, (height, width) = np.random.default_rng(seed), still.pixels.shape
    pose = geometry.image_pose((0, 0, 0), np.eye(3), _WIDTH_MM / width, (height, width))
    boxes = [np.argwhere(still.mask == value)[:, ::-1] for value in (CAVUM, VENTRICLE)]
    structures_mm = geometry.transform_points(pose, [(*box.mean(axis=0), 0) for box in boxes if len(box)])
    path = hand_path(pose, (height, width), rng, Timing(0, 0, CLIP_S, 0))
    points = simulate_gaze(path, (height, width), structures_mm, rng)
    samples = GazeSamples(str(still.mask_path), PLAIN, path.times_s, points, normalised=False, simulated=True)
    return gaze.RecordedGaze(samples, path.times_s, points, width, height, gaze.SIMULATED_LABEL)


class Task:
    """One good plane. The other three are bad: transthalamic stands in for the paper's approach to the plane."""

    def __init__(self, data: Path, work: Path, name: str, progress: Progress) -> None:
        self._data, self._work, self._name, self._progress = data, work, name, progress
        self._stills, self._good = fetal_planes(data), TASKS[name]
        self._learned, self._held_out = self.examples(self._good, "train"), self.examples(self._good, "validation")
        # A rare plane has too few stills for a threshold, so each is moved more than once.
        for repeat in range(1, math.ceil(clips_needed(DEFAULT_FALSE_FLAG_RATE) / len(self._held_out))):
            again = self.examples(self._good, "validation", repeat)
            self._held_out += [replace(e, recording=_unnamed(e)) for e in again]
        self._prepared: dict[tuple, tuple[list[Clip], list[Clip]]] = {}

    def examples(self, plane: str, part: str, repeat: int = 0) -> list[GoodExample]:
        return [
            moved_example(still, number + repeat * len(self._stills))
            for number, still in enumerate(self._stills)
            if (still.plane, still.part) == (plane, part)
        ]

    def fit(self, row: str, settings: Settings, run: Schedule, roi_steps: int) -> dict[str, Path]:
        """The row's bundle and, where its score is not the paper's, a second one of the same weights with that."""
        finder = None if settings.roi == "none" else shipped_finder()
        if settings.roi == "transformer":
            finder = self._transformer(settings.roi_width, replace(run, steps=roi_steps, minutes=None))
        cut = replace(settings, network="bidirectional", flow=settings.frames > 1)
        if (key := (cut.roi, cut.frames)) not in self._prepared:
            learned, held_out = (
                prepare_clips(examples, cut, finder and RoiFinder(finder), self._progress)[0]
                for examples in (self._learned, self._held_out)
            )
            self._prepared[key] = (learned, held_out)
        out = self._work / self._name / row
        bundles = {row: out}
        if settings.network == "bidirectional" and settings.score != "feature":
            fit_clips(
                *self._prepared[key], out, replace(settings, score="feature"), run, finder, progress=self._progress
            )
            bundles[f"{row}, feature score"] = second = out.with_name(f"{row}-feature")
            if processes.rank() == 0:
                shutil.copytree(out, second, dirs_exist_ok=True)
        report = fit_clips(*self._prepared[key], out, settings, run, finder, progress=self._progress)
        print(f"{self._name}, {row}: {report.clips} clips, {report.budget}", *report.notes, flush=True)
        return bundles

    def fit_default(self) -> Path:
        return fit_quality(self._learned + self._held_out, self._work / self._name / "default").bundle

    def report(self, bundles: Mapping[str, Path], part: str) -> None:
        planes = sorted(PLANES, key=lambda plane: plane != self._good)
        classes = [Labelled(plane, plane != self._good, self.examples(plane, part)) for plane in planes]
        evaluation = evaluate({row: QualityModel.load(path) for row, path in bundles.items()}, classes, self._progress)
        print(f"\n## {self._name}:", ", ".join(f"{np.sum(evaluation.classes == p)} {p}" for p in planes))
        for table in write_report(evaluation, self._work / self._name / "evaluation"):
            print(f"\n{table.markdown()}", flush=True)

    def _transformer(self, width: float, run: Schedule) -> Path:
        """Pretrained on the skulls of HC18 and of the `train` patients' masks, and then fixed."""
        stills = [still for still in self._stills + hc18(self._data) if still.skull is not None]
        train, test = ([outline_of(s.pixels, s.skull) for s in stills if s.part == part] for part in ("train", "test"))
        path = self._work / f"transformer-{processes.rank()}" / ROI_FILE
        budget = train_finder(train, "transformer", width, run, self._work / "transformer", path, self._progress)
        print(f"Spatial transformer: Dice {mean_dice(RoiFinder(path), test):.3f} on {len(test)} test stills, {budget}")
        return path


def _unnamed(example: GoodExample) -> ArrayRecording:
    """Clips of one file that end on one frame count once, so a further clip of a still must not name that file."""
    return ArrayRecording([frame.pixels for frame in example.recording.frames()], fps=_FPS, simulated=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="reduced")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(VARIANTS), help="(default: Table 1)")
    parser.add_argument("--ablations", action="store_true", help="add every ablation")
    parser.add_argument("--steps", type=int, help="of each row (default: the preset's)")
    parser.add_argument("--full-steps", type=int, help="of the row `full`, if they are to differ")
    parser.add_argument("--minutes", type=float, help="of each row")
    parser.add_argument("--roi-steps", type=int, default=1500, help="of the spatial transformer")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="for every row")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    run = Schedule(args.steps, args.minutes, seed=args.seed, device="auto")
    preset = PRESETS[args.preset].changed(dict(change.partition("=")[::2] for change in args.set))
    rows = {row: preset.changed(ROWS[row]) for row in [*args.rows, *(ABLATIONS if args.ablations else [])]}
    for name in args.tasks:
        with progress_bar() as progress:
            task = Task(args.data, args.work, name, progress)
            bundles: dict[str, Path] = {}
            for row, settings in rows.items():
                own = replace(run, steps=args.full_steps) if row == "full" and args.full_steps else run
                bundles |= task.fit(row, settings, own, args.roi_steps)
            if processes.rank() == 0:
                task.report({**bundles, "default": task.fit_default()}, "test")


if __name__ == "__main__":
    main()
