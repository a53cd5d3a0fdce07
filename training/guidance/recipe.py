"""Rebuilds the main network of the shipped `compact` model, and the `phantom` set, in about an hour on one core.

python -m USQualityGuidanceTraining.guidance.recipe DATA WORK --precision mixed

DATA holds `fetal_planes`, `hc18` and `fetal_head_volumes`. A stopped run goes on from its checkpoint in WORK.
Run `tissue_model` and `head.probing` after it, which add the model's other parts and the `head` set.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, GuidanceModel
from USQualityGuidanceLib.guidance.storage import load_set, save_set
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.compact_descriptor import CompactDescriptor
from USQualityGuidanceTraining import loop, pretrained
from USQualityGuidanceTraining.guidance.bundles import write_compact
from USQualityGuidanceTraining.guidance.calibrating import calibrate
from USQualityGuidanceTraining.guidance.compact_loss import compact_loss
from USQualityGuidanceTraining.guidance.mixture import Mixture
from USQualityGuidanceTraining.guidance.muon import Muon
from USQualityGuidanceTraining.guidance.scans import TRAINING_VOLUMES, volume_path
from USQualityGuidanceTraining.guidance.shipped_sets import head_set, phantom_set

STEPS = 8000
HEAD_LANDMARKS, PHANTOM_LANDMARKS = 4000, 8000
CREDITS = [
    "Head volumes of the UCL fetal ultrasound simulator, Di Vece et al. (its repository is MIT, and states no separate "
    "terms for the volumes)",
    "FETAL_PLANES_DB, Burgos-Artizzu et al. 2020 (CC BY 4.0, as a third party states it)",
    "HC18, van den Heuvel et al. 2018 (CC BY 4.0, as a third party states it)",
    "ImageNet weights timm/resnet18.tv_in1k (BSD-3-Clause)",
    "Sendra-Balcells et al. 2023, FOCUS, and the Dataset for Fetus Framework (CC BY 4.0, as a third party states it)",
]


def train_compact(data: Path, work: Path, run: loop.Schedule, progress: Progress) -> None:
    torch.manual_seed(0)
    network = CompactDescriptor()
    network.trunk.load_imagenet(pretrained.imagenet_weights(pretrained.RESNET18))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    mixture = Mixture(data, [volume_path(data, name) for name in TRAINING_VOLUMES], seed=0)
    schedule = replace(run, learning_rate=2e-3, weight_decay=0.05, optimiser=Muon)
    budget = loop.train(
        network, lambda rng: compact_loss(network, mixture.batch(rng)), schedule, work / "compact.pt", progress
    )
    facts = {"data_source": CREDITS, "training": {"steps": budget.steps, "volumes": TRAINING_VOLUMES}}
    write_compact(network, resource_path("Models", DEFAULT_MODEL), facts)


def build_sets(data: Path) -> None:
    model, trained_on = GuidanceModel.load(), [volume_path(data, name) for name in TRAINING_VOLUMES]
    save_set(phantom_set(model, PHANTOM_LANDMARKS), resource_path("Landmarks", "phantom"), carry_model=False)
    print(calibrate(model, head_set(model, trained_on, HEAD_LANDMARKS), load_set("phantom"), data, trained_on))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--precision", choices=("auto", "mixed", "single"), default="auto")
    args = parser.parse_args()
    with progress_bar() as progress:
        train_compact(
            args.data, args.work, loop.Schedule(args.steps, precision=args.precision, device="auto"), progress
        )
    build_sets(args.data)


if __name__ == "__main__":
    main()
