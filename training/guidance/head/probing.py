"""Lets the main network of the shipped `compact` model read heads, and rebuilds the `head` set. It takes minutes.

python -m USQualityGuidanceTraining.guidance.head.probing DATA

The main network has seen neither the 22-week volume nor any still with a named plane of the head. The probes learn
names alone, so no real still teaches a pose.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.guidance.descriptor import CALIBRATIONS, DEFAULT_MODEL, PROBES, TASK, GuidanceModel, Reads
from USQualityGuidanceLib.guidance.head.atlas import PARTS, PLANE_NAMES, cut_at
from USQualityGuidanceLib.guidance.head.probes import ProbedNetwork, probe_features
from USQualityGuidanceLib.guidance.head.reader import HeadReader
from USQualityGuidanceLib.guidance.operator import plane_error
from USQualityGuidanceLib.io.bundle import write_bundle
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.guidance.bundles import add_facts
from USQualityGuidanceTraining.guidance.head.labels import CHECK, SHIPPED, SLICED_PLANES, names_of, part_of
from USQualityGuidanceTraining.guidance.head.shipped_set import (
    CHECK_LANDMARKS,
    SHAPE,
    calibrate,
    head_set,
    make_shipped_set,
    registered_volume,
    target_at,
)
from USQualityGuidanceTraining.guidance.scans import LEFT_OUT_VOLUME
from USQualityGuidanceTraining.guidance.tissue import objects_in_water
from USQualityGuidanceTraining.guidance.views import TissueViews, as_grid
from USQualityGuidanceTraining.quality.stills import Still, all_stills

_SLICES, _NO_FETUS = 1500, 500
_NONE = len(PLANE_NAMES)


class _Looks:
    """The features of each look that the reader takes at a picture, when nothing tells it that there is no head."""

    def __init__(self, model: GuidanceModel) -> None:
        size = len(probe_features(model.describe([np.zeros(model.input_shape, np.uint8)]).vectors[0], np.ones(3, "f4")))
        all_heads = np.zeros((len(PARTS), size), np.float32)
        all_heads[PARTS.index("head"), -1] = 20
        probes = {"parts": all_heads, "names": np.zeros((_NONE + 1, size), np.float32)}
        self._network = ProbedNetwork(model.network, model.input_shape, probes)
        self._features: list[Floats] = []

    def _noted(self, images: Floats) -> list[Floats]:
        outputs = self._network(images)
        self._features.append(probe_features(outputs[-1][0], outputs[1][0]))
        return outputs

    def __call__(self, pixels: GreyImage) -> list[Floats]:
        self._features = []
        HeadReader(self._noted)(pixels)
        return self._features


def _fitted(examples: Sequence[tuple[Floats, int]]) -> Floats:
    features, labels = zip(*examples, strict=True)
    fit = LogisticRegression(C=15, max_iter=400, class_weight="balanced", fit_intercept=False).fit(features, labels)
    return np.asarray(fit.coef_, np.float32)


def _no_fetus(rng: Generator) -> Iterator[GreyImage]:
    """Procedural tissue, and objects in water, some with black margins."""
    tissue = TissueViews(12, seed=1)
    tissue.volumes += [as_grid(objects_in_water(rng).numpy()) for _ in range(8)]
    for _ in range(_NO_FETUS):
        (view,) = tissue.group(rng, 1, 0)
        yield np.pad((255 * view.image).astype(np.uint8), rng.integers(0, 30, (2, 2)) * (rng.random() < 0.5))


def fit_probes(model: GuidanceModel, data: Path, stills: Sequence[Still]) -> dict[str, Floats]:
    """Slices teach what a head that is off every plane looks like, as no still does."""
    looks, rng = _Looks(model), np.random.default_rng(0)
    parts: list[tuple[Floats, int]] = []
    names: list[tuple[Floats, int]] = []
    for still in stills:
        features = looks(still.pixels)
        parts += [(each, PARTS.index(part_of(still))) for each in features]
        if len(own := names_of(still)) == 1:
            names.append((features[-1], PLANE_NAMES.index(own[0])))
    for pixels in _no_fetus(np.random.default_rng(0)):
        parts += [(each, PARTS.index("other")) for each in looks(pixels)]
    volumes = [registered_volume(data, name) for name in CHECK.volumes]
    targets = [target_at(name, cut_at(*plane)) for name, plane in zip(PLANE_NAMES, SLICED_PLANES, strict=True)]
    for number in range(_SLICES):
        reach = rng.choice([0.1, 0.35, 1.1])
        ranges = (12, 5, 28 * reach, 22 * reach, 46 * reach, 25)
        (pose,) = random_poses(targets[rng.integers(_NONE)].image_to_model, SHAPE, 1, rng, ranges)
        features = looks(volumes[number % len(volumes)].render(pose, SHAPE, random_look(rng), rng))
        parts += [(each, PARTS.index("head")) for each in features if reach > 1]
        apart = np.array([np.hypot(*np.divide(plane_error(pose, target), (2.5, 6))) for target in targets])
        if not 1 < apart.min() < 1.5:
            names.append((features[-1], int(apart.argmin()) if apart.min() <= 1 else _NONE))
    return {"parts": _fitted(parts), "names": _fitted(names)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, model, shipped = parser.parse_args().data, GuidanceModel.load(), resource_path("Models", DEFAULT_MODEL)
    stills = [still for still in all_stills(data) if still.given_skull is None]
    write_bundle(shipped, TASK, model.bundle.metadata, {PROBES: fit_probes(model, data, SHIPPED.stills(stills))})
    model, volumes = GuidanceModel.load(), [registered_volume(data, name) for name in CHECK.volumes]
    unseen = registered_volume(data, LEFT_OUT_VOLUME)
    calibration = calibrate(model, head_set(model, volumes, CHECK_LANDMARKS, []), unseen)
    add_facts(shipped, {CALIBRATIONS[Reads.HEAD]: asdict(calibration)})
    make_shipped_set(data, stills)


if __name__ == "__main__":
    main()
