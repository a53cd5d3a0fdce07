"""Accuracy on real stills of patients that a model never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.picture.region import crop_to_image, cut_out
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.scoring import score
from USQualityGuidanceLib.quality.backbone import Backbone
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceTraining.evaluation.metrics import auc, bootstrap, interval
from USQualityGuidanceTraining.quality.stills import CAVUM, PLANES, Still


def anomalies(clips: Sequence[ClipScore]) -> NDArray[np.float64]:
    """A clip with no score counts as the worst."""
    return np.array([np.inf if clip.anomaly is None else clip.anomaly for clip in clips])


def _against(good: str, bad: Sequence[str], planes: NDArray[np.str_], values: NDArray[np.floating]) -> float:
    kept = np.isin(planes, [good, *bad])
    return auc(planes[kept] != good, values[kept].astype(float))


def mean_auc(good: str, planes: NDArray[np.str_], values: NDArray[np.floating]) -> float:
    """Of one plane against each of the three others, from each still's plane and anomaly."""
    return float(np.mean([_against(good, [bad], planes, values) for bad in PLANES if bad != good]))


def plane_table(models: Mapping[str, QualityModel], stills: Sequence[Still]) -> Iterator[str]:
    yield f"| Good plane | Stills | {' | '.join(PLANES)} | Mean AUC (95% interval) | femur, thorax | Good flagged |"
    yield "|---" * (len(PLANES) + 5) + "|"
    planes, subjects = np.array([still.plane for still in stills]), [still.subject for still in stills]
    good_flags, scored = [], []
    for good, model in models.items():
        clips = [score(still.pixels, model)[0] for still in stills]
        values = anomalies(clips)
        mean = interval(lambda rows, good=good, values=values: mean_auc(good, planes[rows], values[rows]), subjects)  # type: ignore[misc]
        cells = " | ".join("" if bad == good else f"{_against(good, [bad], planes, values):.3f}" for bad in PLANES)
        bodies = _against(good, ["femur", "thorax"], planes, values)
        flags = [bool(clip.flagged) for clip, plane in zip(clips, planes, strict=True) if plane == good]
        yield f"| {good} | {len(flags)} | {cells} | {mean} | {bodies:.3f} | {sum(flags)} |"
        good_flags += flags
        scored += [clip.state is State.OK for clip in clips]
    yield f"\nScored: {np.mean(scored):.1%} of {len(stills)} stills. Good stills flagged: {np.mean(good_flags):.1%}."


def head_finder(backbone: Backbone, stills: Sequence[Still]) -> Iterator[str]:
    dice = []
    for still in stills:
        if still.skull is not None:
            found, true = (_inside(roi, still.pixels) for roi in (backbone.find_roi(still.pixels), still.skull))
            dice.append(2 * np.sum(found & true) / (found.sum() + true.sum()))
    yield f"Head finder: mean Dice {np.mean(dice):.3f} on {len(dice)} stills."


def outside_the_head(
    backbone: Backbone, learned: Sequence[Still], stills: Sequence[Still], work: Path
) -> Iterator[str]:
    """The control for shortcuts: the same fit and test with the head painted out."""

    def emptied(still: Still) -> GreyImage:
        roi = backbone.find_roi(still.pixels)
        wider = roi and replace(roi, half_width=roi.half_width * 1.15, half_height=roi.half_height * 1.15)
        return still.pixels * ~_inside(wider, still.pixels)

    good = [GoodExample(ArrayRecording(emptied(s)), s.subject) for s in learned if s.plane == "transventricular"]
    model = QualityModel.load(fit_quality(good, work / "outside", backbone=backbone).bundle)
    heads = [still for still in stills if still.plane in PLANES[:3]]
    values = anomalies([score(emptied(still), model)[0] for still in heads])
    figure = bootstrap(auc, [s.plane != "transventricular" for s in heads], values, [s.subject for s in heads])
    yield f"With the head painted out, transventricular against the other head planes: AUC {figure}."


def attention(model: QualityModel, learned: Sequence[Still], stills: Sequence[Still]) -> Iterator[str]:
    """Against the mean of the training masks, both fixed in the frame and laid over the head that was found."""
    learned, stills = (
        [s for s in group if s.mask is not None and s.mask.max() >= CAVUM] for group in (learned, stills)
    )
    in_frame = np.mean([cv2.resize(_structures(still), HEAT_SIZE) for still in learned], axis=0)
    on_head = np.mean([cut_out(_structures(s), crop_to_image(s.skull)) for s in learned if s.skull], axis=0)
    results: dict[str, list[tuple[float, ...]]] = {}
    for still in stills:
        gaze, size, truth = score(still.pixels, model)[0].gaze[0], still.pixels.shape[::-1], _structures(still) > 0
        maps = {
            "The model's": cv2.resize(gaze.heat, size),
            "Mean mask, on the head": cv2.warpAffine(on_head, crop_to_image(gaze.roi), size),
            "Mean mask, fixed in the frame": cv2.resize(in_frame, size),
        }
        for name, heat in maps.items():
            salience = (heat[truth].mean() - heat.mean()) / heat.std()
            results.setdefault(name, []).append((truth.flat[heat.argmax()], heat[truth].sum() / heat.sum(), salience))
    yield f"| Map ({len(stills)} stills) | Peak on a structure | Mass on the structures | NSS |\n|---|---|---|---|"
    for name, rows in results.items():
        yield "| {} | {:.0%} | {:.0%} | {:.1f} |".format(name, *np.mean(rows, axis=0))


def _structures(still: Still) -> GreyImage:
    return (np.asarray(still.mask) >= CAVUM).astype(np.uint8) * np.uint8(255)


def _inside(roi: Roi | None, pixels: GreyImage) -> NDArray[np.bool_]:
    mask = np.zeros_like(pixels)
    if roi is not None:
        cv2.fillConvexPoly(mask, roi.outline(64).round().astype(np.int32), 1)
    return mask > 0
