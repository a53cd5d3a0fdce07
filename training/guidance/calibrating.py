"""Fits the confidence and the limits of `unknown`, on simulated scans and on stills that training never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.guidance.building import build_set
from USQualityGuidanceLib.guidance.confidence import ALL_FAMILIAR, HIT_RADIUS_MM, Calibration
from USQualityGuidanceLib.guidance.descriptor import TASK, GuidanceModel, Reads, shrink
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.search import LandmarkSearch
from USQualityGuidanceLib.io.bundle import write_bundle
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.guidance.surveying import survey, usable_frames
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceTraining.guidance.scans import SHAPE, limb_scans, wandering_scans
from USQualityGuidanceTraining.guidance.shipped_sets import VOXEL_TO_MODEL
from USQualityGuidanceTraining.guidance.views import TissueViews, body_stills

_SAFETY = 0.8
"""Of the least similarity that a familiar frame showed: a new subject on a new scanner will show less."""


def _sparse_set(model: GuidanceModel, sweeps: Sequence[Recording], every: int) -> LandmarkSet:
    found = survey(sweeps)
    chosen = range(0, len(found.places), every)
    return build_set(model, found.images(chosen), len(chosen), Reads.PICTURE, thumbnail_px=0, copies=3).landmarks


def _familiar(
    model: GuidanceModel, head: LandmarkSet, phantom: LandmarkSet, paths: Sequence[Path], rng: Generator
) -> Iterator[tuple[LandmarkSet, list[Recording]]]:
    """Sets with scans of their own anatomy, from easy to hard. The heads are distorted into other fetuses."""
    for path in paths:
        volume = Volume.load(path).placed(VOXEL_TO_MODEL)
        centre = volume.central_plane(SHAPE)
        for side in (1, -1):
            distortion = geometry.rigid(np.diag([side, 1, 1]) + rng.normal(0, 0.06, (3, 3)), rng.normal(0, 1.5, 3))
            other = volume.placed(distortion @ VOXEL_TO_MODEL)
            yield head, wandering_scans(other, centre, 4, 2, rng, turn_s=1)
        sparse = _sparse_set(model, wandering_scans(volume, centre, 2, 8, rng, turn_s=1), 3)
        yield sparse, wandering_scans(other, centre, 4, 2, rng, turn_s=1)
    unseen = Phantom(50)
    for name in PLANES:
        yield phantom, wandering_scans(unseen, unseen.fetus.plane(name, SHAPE), 2, 2, rng, turn_s=1)
    for number in range(6):
        query, *sweeps = limb_scans(2 + number % 3, rng)
        yield _sparse_set(model, sweeps, 2), [query]


def _unfamiliar(data: Path, rng: Generator) -> list[GreyImage]:
    tissue = TissueViews(16, seed=50)
    views = [view for _ in range(200) for view in tissue.group(rng, 1, 0)]
    stills = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in body_stills(data, held_out=True)]
    return stills + [(255 * view.image).astype(np.uint8) for view in views]


def calibrate(
    model: GuidanceModel, head: LandmarkSet, phantom: LandmarkSet, data: Path, volumes: Sequence[Path]
) -> Calibration:
    """Also writes the result into the model's bundle."""
    rng, rows, hits = np.random.default_rng(3), [], []
    for landmarks, scans in _familiar(model, head, phantom, volumes, rng):
        locator = Locator(landmarks, model, calibration=ALL_FAMILIAR)
        for scan in scans:
            locator.reset()
            for frame, truth in usable_frames(scan):
                pose = locator.push(replace(frame, image_to_reference=None)).image_to_model
                if pose is not None:
                    rows.append(locator.evidence)
                    hits.append(geometry.position_error_mm(pose, truth, frame.pixels.shape) <= HIT_RADIUS_MM)
    found = np.array(rows)
    weights = LogisticRegression(fit_intercept=False).fit(found, hits).coef_[0]
    least = [_SAFETY * np.quantile(found[found[:, 3] == in_atlas, 1], 0.005) for in_atlas in (0, 1)]

    strangers = [model.describe([shrink(pixels, model.input_shape)]) for pixels in _unfamiliar(data, rng)]
    searches = map(LandmarkSearch, (head, phantom))
    sure = max(search.candidates(stranger).similarity for search in searches for stranger in strangers)
    calibration = Calibration(tuple(weights.round(3).tolist()), *np.round([*least, sure], 3).tolist())
    write_bundle(model.bundle.folder, TASK, {**model.bundle.metadata, "calibration": asdict(calibration)}, {})
    return calibration
