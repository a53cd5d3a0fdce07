"""How much the anatomy moves, from optical flow and from how fast the picture changes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.picture.region import shrink

THUMBNAIL_SIZE = (64, 48)


def thumbnail(pixels: GreyImage) -> GreyImage:
    return shrink(pixels, THUMBNAIL_SIZE)


def flow_px(earlier: GreyImage, later: GreyImage, frame_shape: tuple[int, ...]) -> Floats:
    """How far each pixel of a thumbnail moved, in the frame's pixels."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchStride(6)
    search.setGradientDescentIterations(8)
    flow = search.calc(earlier, later, None)
    across, down = frame_shape[1] / THUMBNAIL_SIZE[0], frame_shape[0] / THUMBNAIL_SIZE[1]
    return np.asarray(cv2.magnitude(flow[..., 0] * across, flow[..., 1] * down), np.float32)


def inside(roi: Roi, frame_shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The pixels of a thumbnail that show the region; all of them if the region is too small to show."""
    mask = np.zeros(THUMBNAIL_SIZE[::-1], np.uint8)
    outline = roi.outline(16) * THUMBNAIL_SIZE / frame_shape[::-1]
    cv2.fillConvexPoly(mask, outline.astype(np.int32), 1)
    return mask > 0 if mask.sum() >= 16 else np.ones_like(mask, bool)


def speed(flows_px: Floats, span_s: float, roi: Roi) -> float:
    """In the region's radii a second, from (steps, pixels) of flow. The median ignores a beating heart."""
    return float(np.median(flows_px, axis=1).sum() / span_s / np.sqrt(roi.half_width * roi.half_height))


def change(pictures: NDArray[np.uint8]) -> float:
    """The mean distance between successive rows of (times, pixels), gain aside: 0 if alike, 1.4 if unrelated.

    A probe that sweeps across its own plane changes the picture without any flow.
    """
    centred = pictures - pictures.mean(axis=1, keepdims=True, dtype=np.float32)
    unit = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    return float(np.linalg.norm(np.diff(unit, axis=0), axis=1).mean())
