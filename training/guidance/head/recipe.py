"""Rebuilds the head network of the shipped `compact` model, and the `head` set. It wants a GPU.

python -m USQualityGuidanceTraining.guidance.head.recipe DATA WORK

It trains the network twice. The first, kept as the bundle WORK/check, sees neither the 22-week volume nor any real
transcerebellar plane. It calibrates the confidence, and shows in the figures what unseen heads and planes get.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.guidance.descriptor import CALIBRATIONS, DEFAULT_MODEL, GuidanceModel, Reads
from USQualityGuidanceLib.guidance.storage import save_set
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.head_network import HeadNetwork
from USQualityGuidanceTraining import loop, processes
from USQualityGuidanceTraining.guidance.bundles import add_facts
from USQualityGuidanceTraining.guidance.head.bundling import add_head, copy_of_shipped
from USQualityGuidanceTraining.guidance.head.fitting import load_batches, train_head
from USQualityGuidanceTraining.guidance.head.labels import CHECK, SHIPPED, Lesson
from USQualityGuidanceTraining.guidance.head.shipped_set import (
    CHECK_LANDMARKS,
    calibrate,
    head_set,
    make_shipped_set,
    registered_volume,
    standard_targets,
)
from USQualityGuidanceTraining.guidance.scans import LEFT_OUT_VOLUME
from USQualityGuidanceTraining.guidance.tissue_model import typical_inputs
from USQualityGuidanceTraining.quality.stills import Still, all_stills

STEPS, BATCH = 6000, 512


def train(data: Path, lesson: Lesson, schedule: loop.Schedule, checkpoint: Path) -> tuple[HeadNetwork, loop.Budget]:
    torch.manual_seed(0)
    with processes.choose_device(schedule.device):
        batches = load_batches(data, lesson.volumes, lesson.stills(all_stills(data)))
    with progress_bar() as progress:
        return train_head(batches, schedule, BATCH, checkpoint, progress)


def make_check(data: Path, work: Path, stills: Sequence[Still]) -> dict[str, object]:
    """Saves the set WORK/check-set for the bundle WORK/check, and returns the calibration as a bundle's facts."""
    model = GuidanceModel.load(work / "check")
    volumes = [registered_volume(data, name) for name in CHECK.volumes]
    landmarks = head_set(model, volumes, CHECK_LANDMARKS, standard_targets(model, SHIPPED.stills(stills)))
    save_set(landmarks, work / "check-set", carry_model=False)
    facts: dict[str, object] = {
        CALIBRATIONS[Reads.HEAD]: asdict(calibrate(model, landmarks, registered_volume(data, LEFT_OUT_VOLUME)))
    }
    add_facts(work / "check", facts)
    return facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    args = parser.parse_args()
    stills, shipped = all_stills(args.data), resource_path("Models", DEFAULT_MODEL)
    schedule, examples = loop.Schedule(args.steps, device="auto"), typical_inputs(args.data)
    for lesson, folder in ((CHECK, copy_of_shipped(args.work / "check")), (SHIPPED, shipped)):
        network, budget = train(args.data, lesson, schedule, args.work / f"head-{folder.name}.pt")
        add_head(network, folder, examples, {"steps": budget.steps, "batch": BATCH, "volumes": lesson.volumes})
    add_facts(shipped, make_check(args.data, args.work, stills))
    make_shipped_set(args.data, stills)


if __name__ == "__main__":
    main()
