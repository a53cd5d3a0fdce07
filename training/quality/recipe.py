"""Rebuilds the shipped backbone's heads and the six plane models, in about 10 minutes on one core.

python -m USQualityGuidanceTraining.quality.recipe DATA WORK [--from-scratch]

DATA holds `fetal_planes`, `hc18`, `africa`, `four_chamber`, `profiles` and `fetal_head_volumes`. `--from-scratch` first
trains the finder and the backbone, which takes 25 minutes more; a stopped run goes on from its checkpoints in WORK.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from USQualityGuidanceLib.core.planes import OTHER, STANDARD_PLANES
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.networks.quality_backbone import QualityBackbone
from USQualityGuidanceLib.picture.finder import ROI_FILE, RoiFinder
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.quality.backbone import SHIPPED, Backbone
from USQualityGuidanceTraining.head_planes import HEAD_PLANES
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.quality.backbone_bundle import write_backbone
from USQualityGuidanceTraining.quality.backbone_examples import Examples
from USQualityGuidanceTraining.quality.backbone_training import BATCH, train_backbone
from USQualityGuidanceTraining.quality.gathering import gather_sources
from USQualityGuidanceTraining.quality.head_slices import LEFT_OUT_VOLUME, HeadVolume
from USQualityGuidanceTraining.quality.heads import fit_heads, gather_lessons
from USQualityGuidanceTraining.quality.stills import (
    Still,
    africa,
    fetal_planes,
    four_chamber,
    good_examples,
    hc18,
    profiles,
)
from USQualityGuidanceTraining.roi.head_finder import train_head_finder

ROI_STEPS = 2500
BACKBONE_STEPS = 1600
SIMULATED_EACH = 200
FALSE_FLAG_RATE = 0.08
_AS_STATED = "CC BY 4.0, as a third party states it"
CREDITS = [
    f"FETAL_PLANES_DB, Burgos-Artizzu et al. 2020, with masks by Alzubaidi et al. 2023 ({_AS_STATED})",
    f"HC18, van den Heuvel et al. 2018 ({_AS_STATED})",
    f"Stills from Algeria and Malawi, Sendra-Balcells et al. 2023 ({_AS_STATED})",
    f"FOCUS, four-chamber stills with masks ({_AS_STATED})",
    f"Dataset for Fetus Framework, Mendeley Data n2rbrb9t4f ({_AS_STATED})",
    "Head volumes of the UCL fetal ultrasound simulator, Di Vece et al. (its repository is MIT, and states no separate "
    "terms for the volumes); their planes are model-labelled",
    "ImageNet weights timm/resnet18.tv_in1k (BSD-3-Clause)",
]


def pretrain(data: Path, work: Path, progress: Progress) -> tuple[QualityBackbone, set[str]]:
    """Writes `work/roi.onnx`, and returns the backbone and the patients that it learned from."""
    stills = [still for still in fetal_planes(data) if still.part == "train" and still.plane != OTHER]
    train_head_finder(stills + hc18(data), Schedule(ROI_STEPS, learning_rate=5e-3, device="auto"), work, progress)
    volumes = [HeadVolume(data, name) for name in HEAD_PLANES if name != LEFT_OUT_VOLUME]
    examples = Examples(stills, volumes, RoiFinder(work / ROI_FILE))
    schedule = Schedule(BACKBONE_STEPS, learning_rate=7e-4, weight_decay=0.05, device="auto")
    return train_backbone(examples, schedule, work / "backbone.pt", progress)[0], {still.subject for still in stills}


def take_shipped(data: Path, work: Path) -> tuple[QualityBackbone, set[str]]:
    """As `pretrain`, from the shipped bundle."""
    shipped, network = Backbone(), QualityBackbone().eval()
    stored = shipped.bundle.arrays("model")
    network.load_state_dict({name: torch.from_numpy(stored[f"backbone.{name}"]) for name in network.state_dict()})
    work.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(shipped.bundle.model_path(ROI_FILE), work / ROI_FILE)
    stills = [still for still in fetal_planes(data) if still.plane != OTHER]
    return network, {still.subject for still in stills if shipped.was_pretrained_on(recording_hash(still.path))}


def stills_for_heads(data: Path, seen: set[str]) -> list[Still]:
    """No more of Barcelona's patients than the backbone has `seen`, but for other views, so the rest can test both."""
    barcelona = fetal_planes(data)
    known = {still.subject for still in barcelona}
    return [
        *(s for s in barcelona if s.subject in seen or (s.plane == OTHER and s.part != "test")),
        *africa(data),
        *(still for still in four_chamber(data) if still.subject in seen or still.subject not in known),
        *(still for still in profiles(data) if still.part != "test"),
    ]


def build_backbone(data: Path, network: QualityBackbone, stills: Sequence[Still], work: Path, out: Path) -> Backbone:
    sources = gather_sources(data, stills, work / ROI_FILE, each=SIMULATED_EACH)
    heads = fit_heads(gather_lessons(sources, network.trunk))
    return Backbone(write_backbone(out, network, heads, work / ROI_FILE, stills, about_training(stills)))


def about_training(stills: Sequence[Still]) -> dict[str, object]:
    return {"data_source": CREDITS, "training": {"steps": BACKBONE_STEPS, "batch": BATCH, "stills": len(stills)}}


def build_plane_models(
    stills: Sequence[Still],
    backbone: Backbone,
    models: Path,
    planes: Sequence[str] = STANDARD_PLANES,
    *,
    shipped: bool = True,
) -> None:
    """Each remembers the stills of its plane. The fit calibrates on the patients that the backbone never saw."""
    for plane in planes:
        fit_quality(
            good_examples([still for still in stills if still.plane == plane]),
            models / plane,
            plane=plane,
            # So few transcerebellar stills are held out that the oddest alone would set the threshold.
            keep_strays=plane != "transcerebellar",
            false_flag_rate=FALSE_FLAG_RATE,
            backbone=backbone,
            metadata={"shipped": shipped},
            overwrite=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--without", metavar="COUNTRY", help="leave Algeria or Malawi out, and write to WORK/models")
    args = parser.parse_args()
    data, work = args.data, args.work
    with progress_bar() as progress:
        network, seen = pretrain(data, work, progress) if args.from_scratch else take_shipped(data, work)
    stills = [still for still in stills_for_heads(data, seen) if still.country != args.without]
    models = work / "models" if args.without else resource_path("Models")
    backbone = build_backbone(data, network, stills, work, models / SHIPPED)
    build_plane_models(fetal_planes(data), backbone, models, shipped=not args.without)


if __name__ == "__main__":
    main()
