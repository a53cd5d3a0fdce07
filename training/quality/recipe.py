"""Rebuilds the shipped backbone and the four plane models, in about 25 minutes on one core.

python -m USQualityGuidanceTraining.quality.recipe DATA WORK

DATA holds `fetal_planes`, `hc18` and `fetal_head_volumes`. A stopped run goes on from its checkpoints in WORK.
"""

import argparse
from pathlib import Path

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.quality.backbone import SHIPPED, Backbone
from USQualityGuidanceTraining.head_planes import HEAD_PLANES
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.quality.backbone_bundle import write_backbone
from USQualityGuidanceTraining.quality.backbone_examples import Examples
from USQualityGuidanceTraining.quality.backbone_training import BATCH, train_backbone
from USQualityGuidanceTraining.quality.head_slices import LEFT_OUT_VOLUME, HeadVolume
from USQualityGuidanceTraining.quality.stills import PLANES, fetal_planes, good_examples, hc18
from USQualityGuidanceTraining.roi.head_finder import train_head_finder

ROI_STEPS = 2500
BACKBONE_STEPS = 1600
CREDITS = [
    "FETAL_PLANES_DB, Burgos-Artizzu et al. 2020, with masks by Alzubaidi et al. 2023 (CC BY 4.0, as a third party "
    "states it)",
    "HC18, van den Heuvel et al. 2018 (CC BY 4.0, as a third party states it)",
    "Head volumes of the UCL fetal ultrasound simulator, Di Vece et al. (its repository is MIT, and states no separate "
    "terms for the volumes); their planes are model-labelled",
    "ImageNet weights timm/resnet18.tv_in1k (BSD-3-Clause)",
]


def build_backbone(
    data: Path, work: Path, out: Path, progress: Progress, steps: int = BACKBONE_STEPS, left_out: str = ""
) -> Backbone:
    """Trained on the `train` patients alone, and on nothing that shows the plane `left_out`."""
    stills = [still for still in fetal_planes(data) if still.part == "train"]
    if not (work / "roi.onnx").is_file():
        train_head_finder(stills + hc18(data), Schedule(ROI_STEPS, learning_rate=5e-3, device="auto"), work, progress)
    stills = [still for still in stills if still.plane != left_out]
    volumes = [HeadVolume(data, name) for name in HEAD_PLANES if name != LEFT_OUT_VOLUME]
    examples = Examples(stills, volumes, RoiFinder(work / "roi.onnx"), left_out)
    schedule = Schedule(steps, learning_rate=7e-4, weight_decay=0.05, device="auto")
    network, _ = train_backbone(examples, schedule, work / f"backbone{left_out and '-without-'}{left_out}.pt", progress)
    metadata = {"data_source": CREDITS, "training": {"steps": steps, "batch": BATCH, "stills": len(stills)}}
    return Backbone(write_backbone(out, network, work / "roi.onnx", stills, metadata))


def build_plane_models(data: Path, backbone: Backbone, models: Path) -> None:
    """Each remembers all stills of its plane. The fit calibrates on the patients that the backbone never saw."""
    for plane in PLANES:
        examples = good_examples([still for still in fetal_planes(data) if still.plane == plane])
        print(fit_quality(examples, models / plane, backbone=backbone, metadata={"shipped": True}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    with progress_bar() as progress:
        backbone = build_backbone(args.data, args.work, resource_path("Models", SHIPPED), progress)
    build_plane_models(args.data, backbone, resource_path("Models"))


if __name__ == "__main__":
    main()
