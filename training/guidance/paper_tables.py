"""The paper's Tables 1 and 2 on real head volumes, with the default beside them.

python -m USQualityGuidanceTraining.guidance.paper_tables DATA WORK --preset paper --steps N [--rows NAME...]

Each row prints a line of JSON. Settings are chosen with --validation, which leaves the test head alone.
A stopped run goes on from its checkpoints in WORK.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, shrink
from USQualityGuidanceLib.guidance.planes import plane_of, spread_evenly
from USQualityGuidanceLib.networks.transformer_vlad import PRESETS, VARIANTS, TransformerVlad, VladSettings
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining import loop, processes
from USQualityGuidanceTraining.guidance import vlad_training
from USQualityGuidanceTraining.guidance.measures import plain_retrieval
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages
from USQualityGuidanceTraining.guidance.triplets import Views
from USQualityGuidanceTraining.guidance.vlad_slices import SHAPE, HeadSlices
from USQualityGuidanceTraining.reconstruction.runs import checkpoint_path

ROWS = {name: (name, "triplet") for name in VARIANTS} | {"infonce": ("transformer-vlad", "infonce")}
DEFAULT_ROW = "default"
LANDMARKS, QUERIES = 400, 1000
SPLITS = {"validation": (("21w", "24w"), "23w"), "test": (("21w", "23w", "24w"), "22w")}
"""The heads to learn from, and the one to measure on."""


def volume_path(data: Path, name: str) -> Path:
    return data / "fetal_head_volumes" / f"{name}.nrrd"


def retrieval_case(path: Path) -> TrackedImages:
    """Evenly spread landmarks, and then independent queries. Each frame has its own fan and gain."""
    volume, rng = Volume.load(path), np.random.default_rng(10)
    candidates, queries = (random_poses(volume.central_plane(SHAPE), SHAPE, n, rng) for n in (10 * LANDMARKS, QUERIES))
    poses = np.concatenate([candidates[spread_evenly(plane_of(candidates, SHAPE), LANDMARKS)], queries])
    images = [volume.render(pose, SHAPE, random_look(rng), rng) for pose in poses]
    return TrackedImages(np.array(images), plane_of(poses, SHAPE), np.zeros(len(poses), np.int64))


def retrieval_figures(vectors: Floats, case: TrackedImages) -> dict[str, float]:
    known, asked = slice(LANDMARKS), slice(LANDMARKS, None)
    return plain_retrieval(vectors[known], case.planes[known], vectors[asked], case.planes[asked]).summary()


@torch.no_grad()
def descriptors(network: TransformerVlad, case: TrackedImages, device: torch.device) -> Floats:
    network.to(device).eval()
    small = np.array([shrink(pixels, network.settings.input_shape) for pixels in case.images])
    batches = (vlad_training.as_batch(small[start : start + 25], device) for start in range(0, len(small), 25))
    return torch.cat([network(batch) for batch in batches]).cpu().numpy()


def train_row(
    network: TransformerVlad, loss: str, slices: HeadSlices, schedule: loop.Schedule, checkpoint: Path | None
) -> loop.Budget:
    def draw(count: int, rng: Generator) -> Views:
        images, positions_mm = slices(count, rng)
        return Views(network.fixed_features(images), positions_mm)

    return vlad_training.train_on_views(network, draw, loss, schedule, checkpoint)


def default_row(case: TrackedImages) -> dict[str, float]:
    """The shipped model's descriptor alone, searched as the paper searches."""
    model = GuidanceModel.load()
    vectors = [model.describe([shrink(pixels, model.input_shape)]).vectors for pixels in case.images]
    return retrieval_figures(np.concatenate(vectors), case)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="reduced")
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, DEFAULT_ROW], default=[*ROWS, DEFAULT_ROW])
    parser.add_argument("--steps", type=int, default=1000, help="of each row")
    parser.add_argument("--minutes", type=float, help="stops a row sooner")
    parser.add_argument("--settings", type=json.loads, default={}, help="changes to the preset, as a JSON object")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    preset = VladSettings.stored(asdict(PRESETS[args.preset]) | args.settings)
    learned, unseen = SPLITS["validation" if args.validation else "test"]
    case, device = retrieval_case(volume_path(args.data, unseen)), processes.choose_device("auto")
    schedule = loop.Schedule(args.steps, args.minutes, seed=args.seed, device="auto")
    slices = HeadSlices([volume_path(args.data, name) for name in learned], preset.input_shape, device)
    for row in args.rows:
        if row == DEFAULT_ROW:
            figures = default_row(case)
        else:
            variant, loss = ROWS[row]
            network = vlad_training.new_network(replace(preset, **VARIANTS[variant]), args.seed)
            checkpoint = checkpoint_path(args.work / unseen, row, network.settings, schedule, ())
            budget = train_row(network, loss, slices, schedule, checkpoint)
            figures = retrieval_figures(descriptors(network, case, device), case) | asdict(budget)
        print(json.dumps({"row": row, "preset": args.preset, "head": unseen, **args.settings, **figures}), flush=True)


if __name__ == "__main__":
    main()
