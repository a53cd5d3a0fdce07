"""Rebuilds the shipped network that finds the ultrasound on a screen.

python -m USQualityGuidanceTraining.picture.recipe DATA WORK

DATA holds the public stills and `fetal_head_volumes`. A stopped run goes on from its checkpoint in WORK.
"""

import argparse
import os
from pathlib import Path

import torch

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.bundle import Bundle, write_bundle
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.survey_network import OUTPUTS
from USQualityGuidanceLib.picture.survey import SHIPPED, SURVEY_FILE, SURVEY_SIZE, SURVEY_TASK
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.picture.fitting import train_survey
from USQualityGuidanceTraining.picture.scans import Scans, simulated_scans, stored
from USQualityGuidanceTraining.picture.screens import ScreenMaker
from USQualityGuidanceTraining.quality.stills import all_stills

STEPS = 10_000
BATCH = 64
LEARNING_RATE = 3e-3


def screen_maker(data: Path, part: str, fetuses: int = 3) -> ScreenMaker:
    """Of the stills of one part of the split by patient."""
    stills = [stored(still.pixels) for still in all_stills(data) if still.part == part]
    volumes = sorted((data / "fetal_head_volumes").glob("*.nrrd"))
    return ScreenMaker(Scans(stills, simulated_scans(volumes, fetuses)))


def build_survey(
    maker: ScreenMaker, schedule: Schedule, work: Path, out: Path, progress: Progress, batch: int = BATCH
) -> Bundle:
    workers = min(max((os.cpu_count() or 1) - 2, 0), 6)
    network, spent = train_survey(maker, schedule, batch, workers, work / "survey.pt", progress)
    weights = {name: tensor.half().numpy() for name, tensor in network.state_dict().items() if tensor.ndim}
    training = {"steps": spent.steps, "batch": batch}
    bundle = write_bundle(out, SURVEY_TASK, {"shipped": True, "training": training}, {"model": weights})
    export_onnx(network, [torch.zeros(1, 4, *SURVEY_SIZE[::-1])], OUTPUTS, bundle.model_path(SURVEY_FILE))
    return bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    schedule = Schedule(STEPS, learning_rate=LEARNING_RATE, device="auto")
    with progress_bar() as progress:
        build_survey(screen_maker(args.data, "train"), schedule, args.work, resource_path("Models", SHIPPED), progress)


if __name__ == "__main__":
    main()
