"""Where to look: the backbone's maps, warped back from the region to the frame."""

import cv2
import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.quality.backbone import Appearance
from USQualityGuidanceLib.quality.region import WINDOWS, crop_to_image

ANATOMY_LABEL = "attention from anatomy, not eye tracking"

HEAT_SIZE = (160, 120)
_SMOOTH_SIZE = (40, 32)
_WINDOWS = {shape: cv2.resize(window, _SMOOTH_SIZE, interpolation=cv2.INTER_AREA) for shape, window in WINDOWS.items()}


def gaze_map(frame: Frame, appearance: Appearance, evidence: Floats | None) -> GazeMap:
    """The transventricular structures or, given the mean features of a model's good clips, where those show."""
    if evidence is None:
        values = np.sqrt(appearance.structures)
    else:
        likeness = np.einsum("c,cyx->yx", evidence, appearance.features)
        values = np.maximum(likeness - max(float(np.median(likeness)), 0.0), 0)
    smooth = cv2.resize(values, _SMOOTH_SIZE, interpolation=cv2.INTER_CUBIC) * _WINDOWS[appearance.roi.shape]
    scale = (np.array(HEAT_SIZE) / frame.pixels.shape[::-1])[:, None]
    to_heat = crop_to_image(appearance.roi, _SMOOTH_SIZE) * scale + [0, 0, 0.5] * (scale - 1)
    heat = np.maximum(cv2.warpAffine(smooth, to_heat, HEAT_SIZE), 0)
    return GazeMap(
        frame.index, appearance.roi, (heat * (255.01 / max(heat.max(), 1e-9))).astype(np.uint8), ANATOMY_LABEL
    )
