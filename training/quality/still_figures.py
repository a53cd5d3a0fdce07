"""Accuracy on real stills of patients that a model never saw."""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.planes import STRUCTURES
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.roi import ANATOMIES, Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.pipeline.quality.scoring import score
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.naming import NAMES
from USQualityGuidanceTraining.evaluation.metrics import auc, interval
from USQualityGuidanceTraining.quality.stills import PLANES, Still


def anomalies(clips: Sequence[ClipScore]) -> NDArray[np.float64]:
    """A clip with no score counts as the worst."""
    return np.array([np.inf if clip.anomaly is None else clip.anomaly for clip in clips])


def _against(good: str, bad: Sequence[str], planes: NDArray[np.str_], values: NDArray[np.floating]) -> float:
    kept = np.isin(planes, [good, *bad])
    return auc(planes[kept] != good, values[kept].astype(float))


def mean_auc(good: str, planes: NDArray[np.str_], values: NDArray[np.floating]) -> float:
    """Of one plane against each of `PLANES` but itself, from each still's plane and anomaly."""
    return float(np.mean([_against(good, [bad], planes, values) for bad in PLANES if bad != good]))


def plane_table(models: Mapping[str, QualityModel], stills: Sequence[Still]) -> Iterator[str]:
    yield f"| Good plane | Stills | {' | '.join(NAMES)} | Mean AUC (95% interval) |"
    yield "|---" * (len(NAMES) + 3) + "|"
    planes, subjects = np.array([still.plane for still in stills]), [still.subject for still in stills]
    for good, model in models.items():
        values = anomalies([score(still.pixels, model)[0] for still in stills])
        mean = interval(lambda rows, good=good, values=values: mean_auc(good, planes[rows], values[rows]), subjects)  # type: ignore[misc]
        cells = " | ".join("" if bad == good else f"{_against(good, [bad], planes, values):.3f}" for bad in NAMES)
        yield f"| {good} | {np.sum(planes == good)} | {cells} | {mean} |"


def regions_and_gaze(auto: QualityModel, stills: Sequence[Still]) -> Iterator[str]:
    """Each still is judged as its own plane, and compared with whatever is outlined in it."""
    yield "| Plane | Outlined | Region's Dice | With structures | Gaze peak on one | Gaze mass on them | Their area |"
    yield "|---" * 7 + "|"
    for plane in auto.planes:
        dice, gazes = [], []
        for still in (still for still in stills if still.plane == plane and still.outlines):
            gaze = next(iter(score(still.pixels, auto.model_of(plane))[0].gaze), None)
            if gaze is None:
                continue
            masks = {part: _inside(roi, still.pixels) for part, roi in still.outlines.items()}
            found = _inside(gaze.roi, still.pixels)
            dice += [2 * np.sum(found & masks[a]) / (found.sum() + masks[a].sum()) for a in ANATOMIES if a in masks]
            if parts := [masks[name] for name in STRUCTURES if name in masks]:
                heat, truth = cv2.resize(gaze.heat, still.pixels.shape[::-1]), np.any(parts, axis=0)
                gazes.append((truth.flat[heat.argmax()], heat[truth].sum() / heat.sum(), truth.mean()))
        cells = "{:.0%} | {:.0%} | {:.1%}".format(*np.mean(gazes, axis=0)) if gazes else " | |"
        yield f"| {plane} | {len(dice)} | {np.mean(dice):.3f} | {len(gazes)} | {cells} |"


def _inside(roi: Roi | None, pixels: GreyImage) -> NDArray[np.bool_]:
    mask = np.zeros_like(pixels)
    if roi is not None:
        cv2.fillConvexPoly(mask, roi.outline(64).round().astype(np.int32), 1)
    return mask > 0
