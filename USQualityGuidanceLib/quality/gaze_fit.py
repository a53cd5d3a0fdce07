"""Fits the `memory` method's gaze head, in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.io import gaze as recorded
from USQualityGuidanceLib.picture.picture import layout_of
from USQualityGuidanceLib.picture.region import crop_to_image
from USQualityGuidanceLib.quality.clip import HOP_S, ClipFeatures
from USQualityGuidanceLib.quality.gaze import ANATOMY_LABEL, LABELS, RECORDED_LABEL, SIMULATED_LABEL, GazeHead

LEAST_GAZED_CLIPS = 10

_SPREAD_CELLS = 0.6
_RIDGE = 0.3


@dataclass(frozen=True, eq=False)
class GazeLesson:
    """What one good clip teaches the gaze head."""

    mean_features: Floats
    cells: NDArray[np.float16] | None = None
    """(cells, channels) of one frame, where gaze was recorded on it."""
    heat: Floats | None = None
    """(cells,): that gaze."""
    simulated: bool = False


def gaze_lesson(clip: ClipFeatures, gaze: recorded.RecordedGaze | None) -> GazeLesson:
    mean_features = np.mean([look.features.mean(axis=(1, 2)) for _, look in clip.looks], axis=0)
    for frame, look in reversed(clip.looks):
        if gaze is not None and len(points := gaze.points_near(frame.time_s, HOP_S / 2)):
            channels, rows, columns = look.features.shape
            centres = np.stack([*np.meshgrid(np.arange(columns), np.arange(rows))], axis=-1).reshape(-1, 1, 2)
            to_image = crop_to_image(look.roi, (columns, rows))
            in_picture = layout_of(frame).points_in_picture(points)
            in_cells = np.linalg.solve(to_image[:, :2], (in_picture - to_image[:, 2]).T).T
            heat = np.exp(-np.square(centres - in_cells).sum(axis=2) / (2 * _SPREAD_CELLS**2)).mean(axis=1)
            cells = look.features.reshape(channels, -1).T.astype(np.float16)
            simulated = gaze.label == recorded.SIMULATED_LABEL
            return GazeLesson(mean_features, cells, heat.astype(np.float32), simulated)
    return GazeLesson(mean_features)


def fit_gaze_head(lessons: Sequence[GazeLesson], structures: NDArray[np.int64]) -> GazeHead:
    """From recorded gaze, by ridge regression on the clips that have some. Else from the `structures` they show."""
    gazed = [(lesson.cells, lesson.heat) for lesson in lessons if lesson.cells is not None and lesson.heat is not None]
    if len(gazed) >= LEAST_GAZED_CLIPS:
        channels = len(lessons[0].mean_features)
        gram, moment = np.zeros((channels, channels)), np.zeros(channels)
        for cells, heat in gazed:
            centred = cells - cells.mean(axis=0, dtype=np.float32)
            gram += centred.T @ centred
            moment += heat @ centred
        weights = np.linalg.solve(gram + _RIDGE * np.trace(gram) / channels * np.eye(channels), moment)
        label = SIMULATED_LABEL if any(lesson.simulated for lesson in lessons) else RECORDED_LABEL
    elif structures.size:
        weights, label = np.empty(0), ANATOMY_LABEL
    else:
        # The backbone's own evidence: where a frame shows the features that set the good clips apart.
        weights, label = np.mean([lesson.mean_features for lesson in lessons], axis=0), ANATOMY_LABEL
    return GazeHead(weights.astype(np.float32), structures, np.array([LABELS.index(label)], np.int64))
