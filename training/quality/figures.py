"""Measures the shipped backbone, and prints the tables of docs/figures/quality.md.

python -m USQualityGuidanceTraining.quality.figures DATA WORK

All figures are on patients whom neither the backbone nor its heads saw.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from USQualityGuidanceLib.core.planes import HEAD_PLANES, STANDARD_PLANES
from USQualityGuidanceLib.io.protocol import AUTO
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.quality.backbone import Backbone, shipped_backbone
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceTraining.quality import auto_figures, clip_figures, still_figures
from USQualityGuidanceTraining.quality.head_slices import LEFT_OUT_VOLUME, HeadVolume
from USQualityGuidanceTraining.quality.recipe import build_plane_models
from USQualityGuidanceTraining.quality.stills import PLANES, Still, fetal_planes, four_chamber, profiles


def fit_planes(
    backbone: Backbone, stills: Sequence[Still], folder: Path, planes: Sequence[str]
) -> dict[str, QualityModel]:
    build_plane_models(stills, backbone, folder, planes, shipped=False)
    return {plane: QualityModel.load(folder / plane) for plane in planes}


def tables(data: Path, work: Path) -> Iterator[Iterable[str]]:
    stills, backbone, auto = fetal_planes(data), shipped_backbone(), QualityModel.load(AUTO)
    seen = {still.subject for still in stills if backbone.was_pretrained_on(recording_hash(still.path))}
    learned, test = [s for s in stills if s.subject in seen], [s for s in stills if s.subject not in seen]
    clips = auto_figures.scores_of(test, auto)
    yield auto_figures.naming(test, clips)
    yield auto_figures.flags(test, clips)
    unseen_profiles = [still for still in profiles(data) if still.part == "test"]
    yield [f"Profiles: {auto_figures.others_passed(auto_figures.scores_of(unseen_profiles, auto))}"]
    yield auto_figures.faults(test, clips, auto)
    models = fit_planes(backbone, learned, work / "fitted", STANDARD_PLANES)
    yield still_figures.plane_table(models, test)
    unseen = {still.subject for still in test}
    yield still_figures.regions_and_gaze(auto, test + [s for s in four_chamber(data) if s.subject in unseen])
    yield (auto_figures.strays(learned, test, plane, work / "strays") for plane in ("transventricular", "abdomen"))
    heads = {plane: auto.model_of(plane) for plane in HEAD_PLANES}
    yield clip_figures.settling(heads, HeadVolume(data, LEFT_OUT_VOLUME))
    yield clip_figures.degraded({plane: auto.model_of(plane) for plane in PLANES}, test)
    yield clip_figures.not_fetal({AUTO: auto}, [data / "plus", data / "dicom"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    for table in tables(args.data, args.work):
        print(*table, sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
