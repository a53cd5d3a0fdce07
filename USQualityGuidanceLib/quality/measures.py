"""Measures what the crop then takes away: the anatomy's size, gain and angle, and how much of it is in the image."""

import cv2
import numpy as np

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.picture.region import WINDOWS, elongation
from USQualityGuidanceLib.quality.backbone import Appearance

MEASURES = ("size", "highlights", "brightness", "white", "angle", "outside")
"""
size: the share of the image that the region fills or, for a femur, of the image's width that it spans.
highlights, brightness: the region's 99th percentile and its mean, in grey levels.
white: the share of the region that is saturated.
angle: of the region's long axis from level, in degrees.
outside: the share of the region that lies outside the image.
"""

_WHITE = 245
_LIT = 1
_SPECK = np.ones((5, 5), np.uint8)
"""Lettering and scales are thinner."""
_MASKS = {shape: (window > 0.5).astype(np.uint8) for shape, window in WINDOWS.items()}
_LEVELS = np.arange(256, dtype=np.float32)


def _disc(count: int = 200) -> np.ndarray:
    """Points spread evenly over the unit disc, as a sunflower's seeds are: (3, count), homogeneous."""
    radii, turns = np.sqrt((np.arange(count) + 0.5) / count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([radii * np.cos(turns), radii * np.sin(turns), np.ones(count)])


_DISC = _disc()


def measure_frame(look: Appearance, thumbnail: GreyImage, frame_shape: tuple[int, ...]) -> Floats:
    """One number for each of `MEASURES`."""
    roi, (rows, columns) = look.roi, frame_shape
    shares = cv2.calcHist([look.crop], [0], _MASKS[roi.shape], [256], [0, 256]).ravel()
    shares /= shares.sum()
    gain = np.searchsorted(shares.cumsum(), 0.99), (shares * _LEVELS).sum(), shares[_WHITE:].sum()
    if roi.anatomy == "femur":
        size = 2 * roi.half_width / columns
    else:
        size = np.pi * roi.half_width * roi.half_height / (rows * columns)
    angle_deg = abs(roi.angle_deg) * elongation(roi)
    return np.array([size, *gain, angle_deg, share_outside(roi, thumbnail, frame_shape)], np.float32)


def share_outside(roi: Roi, thumbnail: GreyImage, frame_shape: tuple[int, ...]) -> float:
    """Of an ellipse, outside the hull of all that is lit in the frame. `thumbnail` is the frame, shrunk."""
    lit = cv2.morphologyEx((thumbnail > _LIT).view(np.uint8), cv2.MORPH_OPEN, _SPECK)
    imaged = np.zeros_like(lit)
    if (lit_points := cv2.findNonZero(lit)) is not None:
        cv2.fillConvexPoly(imaged, cv2.convexHull(lit_points), 1)
    cells = ((roi.unit_to_image() @ _DISC).T + 0.5) * thumbnail.shape[::-1] / frame_shape[::-1]
    columns, rows = cells[((cells >= 0) & (cells < thumbnail.shape[::-1])).all(axis=1)].astype(int).T
    return 1 - int(imaged[rows, columns].sum()) / len(cells)
