"""Where to look: maps over the region of interest, warped back to the frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.types import Floats, GreyImage, Points
from USQualityGuidanceLib.picture.region import WINDOWS, crop_to_image
from USQualityGuidanceLib.quality.backbone import Appearance

ANATOMY_LABEL = "attention from anatomy, not eye tracking"
RECORDED_LABEL = "predicted gaze, learned from eye tracking"
SIMULATED_LABEL = "predicted gaze, learned from simulated scans"
LABELS = (ANATOMY_LABEL, RECORDED_LABEL, SIMULATED_LABEL)

HEAT_SIZE = (160, 120)
_SMOOTH_SIZE = (40, 32)
_FAINT = 0.6
_WINDOWS = {shape: cv2.resize(window, _SMOOTH_SIZE, interpolation=cv2.INTER_AREA) for shape, window in WINDOWS.items()}


@dataclass(frozen=True, eq=False)
class GazeHead:
    gaze_weights: Floats
    """One for each of the backbone's features; none where its maps of structures serve."""
    gaze_structures: NDArray[np.int64]
    """The maps that serve."""
    gaze_label: NDArray[np.int64]
    """One index into `LABELS`."""

    @property
    def label(self) -> str:
        return LABELS[int(self.gaze_label[0])]

    def map(self, frame: Frame, look: Appearance) -> GazeMap:
        if self.gaze_weights.size:
            response = np.einsum("c,cyx->yx", self.gaze_weights, look.features)
            values = np.maximum(response - np.median(response), 0)
        else:
            maps = look.structures[self.gaze_structures]
            # Each structure draws the eye alike, unless it hardly shows.
            values = (maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), _FAINT)).max(axis=0)
        smooth = cv2.resize(values, _SMOOTH_SIZE, interpolation=cv2.INTER_CUBIC) * _WINDOWS[look.roi.shape]
        heat = frame_heat(smooth, crop_to_image(look.roi, _SMOOTH_SIZE), frame.pixels.shape)
        return GazeMap(frame.index, look.roi, heat, self.label)


def frame_heat(values: Floats, to_image: Points, frame_shape: tuple[int, ...]) -> GreyImage:
    """A `GazeMap.heat`, from a map whose pixels the (2, 3) `to_image` places in the frame."""
    scale = (np.array(HEAT_SIZE) / frame_shape[::-1])[:, None]
    heat = np.maximum(cv2.warpAffine(values, to_image * scale + [0, 0, 0.5] * (scale - 1), HEAT_SIZE), 0)
    return (heat * (255.01 / max(heat.max(), 1e-9))).astype(np.uint8)
