"""Redoes Table 1 of Zhao et al. (2023) and its ablations, with the default method beside them.

python -m USQualityGuidanceTraining.reconstruction.recipe DATA WORK [--preset paper] [--rows NAME...]

Networks learn from the `train` subjects, and the table is of the `test` ones. Settings are chosen with --validation.
The table shows every row that WORK holds so far. A stopped run goes on from its checkpoints there.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.reconstruction.export import Network
from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS, Settings
from USQualityGuidanceLib.picture.finder import ROI_FILE, RoiFinder
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.reconstruction_input import network_input
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.evaluation.quality import Labelled, evaluate
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.quality.stills import fetal_planes, hc18
from USQualityGuidanceTraining.reconstruction.clips import Pictures, prepare_clips
from USQualityGuidanceTraining.reconstruction.fitting import shipped_finder
from USQualityGuidanceTraining.reconstruction.network_training import paper_schedule, train_network
from USQualityGuidanceTraining.reconstruction.runs import checkpoint_path
from USQualityGuidanceTraining.reconstruction.tables import Row, table
from USQualityGuidanceTraining.reconstruction.task import GOOD, TASKS, Case, cases
from USQualityGuidanceTraining.roi.fitting import mean_dice, train_finder
from USQualityGuidanceTraining.roi.outlines import outline_of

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
DEFAULT_ROW = "default"

_finder = cache(RoiFinder)


def pictures_of(case: Case, settings: Settings, finder: Path | None) -> Pictures | None:
    """None for a clip that no method scores: a few simulated hands are so steady that they pass for a freeze."""
    clips, _ = prepare_clips([case.example()], settings, finder and _finder(finder), no_progress)
    return clips[-1].value if clips else None


@torch.no_grad()
def anomalies(network: Network, settings: Settings, clips: Sequence[Pictures], device: torch.device) -> dict[str, Any]:
    """By each score that the network has, first its own."""
    network.to(device).eval()
    inputs = torch.from_numpy(np.concatenate([network_input(clip.pixels, settings) for clip in clips]))
    if not isinstance(network, Bidirectional):
        return {"own": torch.cat([network(part.to(device))[0] for part in inputs.split(8)]).tolist()}
    found: dict[str, Any] = {}
    for score in dict.fromkeys([settings.score, "feature", "video"]):
        network.settings = settings.changed({"score": score})
        found[score] = torch.cat([network(part.to(device))[0] for part in inputs.split(8)]).tolist()
    network.settings = settings
    return found


def train_transformer(data: Path, work: Path, width: float, run: Schedule, progress: Progress) -> Path:
    """The paper's ROI unit, pretrained on the skulls of the `train` subjects."""
    stills = [still for still in fetal_planes(data) + hc18(data) if still.skull is not None]
    train, test = ([outline_of(s.pixels, s.skull) for s in stills if s.part == part] for part in ("train", "test"))
    path = work / f"transformer-{width:g}-{processes.rank()}" / ROI_FILE
    budget = train_finder(train, "transformer", width, run, work / "transformer", path, progress)
    print(f"Spatial transformer: Dice {mean_dice(RoiFinder(path), test):.3f} on {len(test)} test stills, {budget}")
    return path


class Task:
    """One good plane's clips, cut once for all the rows that take the same input."""

    def __init__(self, data: Path, work: Path, name: str, part: str, progress: Progress) -> None:
        self._data, self._work, self._progress = data, work / name, progress
        self._learned, self._measured = cases(data, name, "train"), cases(data, name, part)
        self._prepared: dict[tuple[str, int], dict[Case, Pictures]] = {}

    def trained_row(self, name: str, settings: Settings, run: Schedule) -> Row:
        pictures = self._pictures(settings, run)
        learned = [pictures[case] for case in self._learned if case in pictures]
        measured = [case for case in self._measured if case in pictures]
        if not any(clip.gaze_known.any() for clip in learned):
            settings = replace(settings, gaze_weight=0.0)
        schedule = paper_schedule(run, settings, len(learned))
        checkpoint = checkpoint_path(self._work, name, settings, schedule, (clip.pixels for clip in learned))
        network, budget = train_network(learned, settings, schedule, checkpoint, self._progress)
        found = anomalies(network, settings, [pictures[case] for case in measured], processes.choose_device(run.device))
        return Row.of(name, measured, found, {"clips": len(learned), **asdict(budget)})

    def default_row(self) -> Row:
        model = QualityModel.load(
            fit_quality([case.example() for case in self._learned], self._work / DEFAULT_ROW, overwrite=True).bundle
        )
        case_of = {case.example(): case for case in self._measured}
        classes = [Labelled(case.kind, case.kind != GOOD, [example]) for example, case in case_of.items()]
        scored = evaluate({DEFAULT_ROW: model}, classes, self._progress)
        measured = [case_of[clip.example] for clip in scored.clips]
        return Row.of(DEFAULT_ROW, measured, {"own": scored.anomalies(DEFAULT_ROW).tolist()}, {})

    def _pictures(self, settings: Settings, run: Schedule) -> dict[Case, Pictures]:
        if (key := (settings.roi, settings.frames)) not in self._prepared:
            finder = None if settings.roi == "none" else shipped_finder()
            if settings.roi == "transformer":
                unbudgeted = replace(run, steps=None, minutes=None)
                finder = train_transformer(self._data, self._work, settings.roi_width, unbudgeted, self._progress)
            cut = replace(settings, network="bidirectional", flow=settings.frames > 1)
            found = ((case, pictures_of(case, cut, finder)) for case in self._learned + self._measured)
            self._prepared[key] = {case: pictures for case, pictures in found if pictures is not None}
        return self._prepared[key]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="reduced")
    parser.add_argument("--task", choices=TASKS, default="head")
    parser.add_argument("--rows", nargs="*", choices=[*ROWS, DEFAULT_ROW], default=[*ROWS, DEFAULT_ROW])
    parser.add_argument("--steps", type=int, help="of each row (default: the preset's)")
    parser.add_argument("--minutes", type=float, help="of each row")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="for every row")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    run = Schedule(args.steps, args.minutes, seed=args.seed, device="auto")
    part = "validation" if args.validation else "test"
    preset = PRESETS[args.preset].changed(dict(change.partition("=")[::2] for change in args.set))
    folder = args.work / args.task / f"{args.preset}-{part}"
    with progress_bar() as progress:
        task = Task(args.data, args.work, args.task, part, progress)
        for name in args.rows:
            row = task.default_row() if name == DEFAULT_ROW else task.trained_row(name, preset.changed(ROWS[name]), run)
            if processes.rank() == 0:
                row.save(folder)
    if processes.rank() == 0:
        paths = (folder / f"{name}.json" for name in [*ROWS, DEFAULT_ROW])
        print(table([Row.load(path) for path in paths if path.is_file()], TASKS[args.task][1]))


if __name__ == "__main__":
    main()
