"""The paper's Tables 1 and 2 on our data, at the reduced preset, with `compact` beside them.

python -m USQualityGuidanceTraining.guidance.paper_tables DATA WORK [--steps N] [--runs NAME...]

Checkpoints and VGG-16's features are kept in WORK, so that a stopped run goes on.
"""

import argparse
import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, shrink
from USQualityGuidanceLib.guidance.planes import plane_of, spread_evenly
from USQualityGuidanceLib.networks.transformer_vlad import VARIANTS, TransformerVlad, settings_for
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining import loop
from USQualityGuidanceTraining.guidance import scans, vlad_training
from USQualityGuidanceTraining.guidance.measures import plain_retrieval
from USQualityGuidanceTraining.guidance.scans import SHAPE
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages

RUNS = {name: (name, "triplet") for name in VARIANTS} | {"infonce": ("transformer-vlad", "infonce")}
LANDMARKS, QUERIES = 400, 250
SLICES_OF_A_VOLUME, SLICES_OF_A_PHANTOM = 550, 275


def _slices(subject: Volume | Phantom, count: int, seed: int, *, evenly: bool = False) -> TrackedImages:
    """Within the head's pose ranges, each with its own fan and gain."""
    rng = np.random.default_rng(seed)
    centre = (
        subject.central_plane(SHAPE) if isinstance(subject, Volume) else subject.fetus.plane("transthalamic", SHAPE)
    )
    poses = random_poses(centre, SHAPE, count * (10 if evenly else 1), rng)
    if evenly:
        poses = poses[spread_evenly(plane_of(poses, SHAPE), count)]
    images = [subject.render(pose, SHAPE, random_look(rng), rng) for pose in poses]
    return TrackedImages(np.array(images), plane_of(poses, SHAPE), np.full(count, seed))


def _joined(parts: list[TrackedImages]) -> TrackedImages:
    return TrackedImages(*map(np.concatenate, zip(*(asdict(part).values() for part in parts), strict=True)))


def make_split(data: Path) -> dict[str, TrackedImages]:
    """`training`, and each test case's landmarks followed by its queries. No subject is on both sides."""
    volumes = [Volume.load(scans.volume_path(data, name)) for name in scans.TRAINING_VOLUMES]
    parts = [_slices(volume, SLICES_OF_A_VOLUME, seed) for seed, volume in enumerate(volumes)]
    parts += [_slices(Phantom(seed, age), SLICES_OF_A_PHANTOM, seed) for seed, age in ((3, 22), (4, 26))]
    cases: dict[str, Volume | Phantom] = {
        "real head": Volume.load(scans.volume_path(data, scans.LEFT_OUT_VOLUME)),
        "phantom 20 weeks": Phantom(101, 20),
        "phantom 28 weeks": Phantom(102, 28),
    }
    return {"training": _joined(parts)} | {
        name: _joined([_slices(subject, LANDMARKS, 10, evenly=True), _slices(subject, QUERIES, 11)])
        for name, subject in cases.items()
    }


def _features(network: TransformerVlad, images: TrackedImages, work: Path) -> Tensor:
    if not network.settings.frozen_backbone:
        return vlad_training.local_features(network, images.images)
    kept = work / f"vgg-{hashlib.sha256(images.images.data).hexdigest()[:12]}.npy"
    if not kept.is_file():
        with replacing(kept) as path:
            np.save(path, vlad_training.local_features(network, images.images).numpy())
    return torch.from_numpy(np.load(kept))


def _figures(vectors: Floats, case: TrackedImages) -> dict[str, float]:
    known, asked = slice(LANDMARKS), slice(LANDMARKS, None)
    return plain_retrieval(vectors[known], case.planes[known], vectors[asked], case.planes[asked]).summary()


def run_one(name: str, split: dict[str, TrackedImages], work: Path, steps: int) -> dict[str, object]:
    cases = {case: images for case, images in split.items() if case != "training"}
    results: dict[str, object] = {}
    if name == "compact":
        model = GuidanceModel.load()
        for case, tracked in cases.items():
            found = [model.describe([shrink(pixels, model.input_shape)]).vectors for pixels in tracked.images]
            results[case] = _figures(np.concatenate(found), tracked)
        return results
    variant, loss = RUNS[name]
    network = vlad_training.new_network(settings_for(variant, "reduced"), seed=0)
    features = _features(network, split["training"], work) if network.settings.frozen_backbone else None
    schedule = loop.Schedule(steps, learning_rate=vlad_training.LEARNING_RATE)
    budget = vlad_training.train_vlad(
        network, split["training"], loss, schedule, features=features, checkpoint=work / f"{name}.pt"
    )
    for case, tracked in cases.items():
        with torch.no_grad():
            results[case] = _figures(network.aggregate(_features(network, tracked, work)).numpy(), tracked)
    trained = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
    return {**results, **asdict(budget), "trained_weights": trained}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--runs", nargs="+", choices=[*RUNS, "compact"], default=[*RUNS, "compact"])
    args = parser.parse_args()
    split = make_split(args.data)
    for name in args.runs:
        print(name, json.dumps(run_one(name, split, args.work, args.steps)), flush=True)


if __name__ == "__main__":
    main()
