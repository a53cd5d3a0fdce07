"""Measures the shipped backbone, and prints the tables of docs/figures/quality.md.

python -m USQualityGuidanceTraining.quality.figures DATA WORK

Models are fitted on the `train` and `validation` patients and measured on the `test` patients.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.quality.backbone import Backbone
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceTraining.quality import clip_figures, still_figures
from USQualityGuidanceTraining.quality.head_slices import LEFT_OUT_VOLUME, HeadVolume
from USQualityGuidanceTraining.quality.recipe import build_backbone
from USQualityGuidanceTraining.quality.stills import HEAD_PLANES, PLANES, Still, fetal_planes, good_examples

LEFT_OUT_PLANE = "transcerebellar"
LEFT_OUT_STEPS = 600


def fit_planes(
    backbone: Backbone, stills: Sequence[Still], folder: Path, planes: Sequence[str]
) -> dict[str, QualityModel]:
    examples = {plane: good_examples([still for still in stills if still.plane == plane]) for plane in planes}
    return {p: QualityModel.load(fit_quality(examples[p], folder / p, backbone=backbone).bundle) for p in planes}


def tables(data: Path, work: Path) -> Iterator[Iterator[str]]:
    stills = fetal_planes(data)
    learned, test = [s for s in stills if s.part != "test"], [s for s in stills if s.part == "test"]
    backbone = Backbone()
    models = fit_planes(backbone, learned, work / "fitted", PLANES)
    yield still_figures.plane_table(models, test)
    yield still_figures.head_finder(backbone, test)
    yield still_figures.outside_the_head(backbone, learned, test, work)
    yield still_figures.attention(models["transventricular"], learned, test)
    yield clip_figures.settling({plane: models[plane] for plane in HEAD_PLANES}, HeadVolume(data, LEFT_OUT_VOLUME))
    yield clip_figures.degraded(models, test)
    yield clip_figures.not_fetal({plane: QualityModel.load(plane) for plane in PLANES}, [data / "plus", data / "dicom"])
    with progress_bar() as progress:
        without = build_backbone(data, work, work / "without" / "backbone", progress, LEFT_OUT_STEPS, LEFT_OUT_PLANE)
    yield still_figures.plane_table(fit_planes(without, learned, work / "without", [LEFT_OUT_PLANE]), test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    for table in tables(args.data, args.work):
        print(*table, sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
