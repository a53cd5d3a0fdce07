"""Finds the region of interest, and cuts it out. Training, files and streams all use these functions."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.roi import ANATOMIES, Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage, Points

FINDER_SIZE = (128, 96)
CROP_SIZE = (160, 128)
"""Both are (width, height)."""

_MARGIN = 1.08
_SURROUNDINGS = {"trunk": 1.5, "femur": 1.7}
"""A crop's half width, in radii."""
_LIT = 6
_LEAST_HEAD_AREA = 0.02
_LEAST_HEAD_LOGIT = 1.5
_LEAST_ELLIPSE_OVERLAP = 0.8
_LEAST_SEEN = 0.3
_LEAST_AREAS = {"skull": 0.006, "trunk": 0.01, "femur": 0.002}
_LEAST_CLEARNESS = 1.2


def shrink(pixels: GreyImage, size: tuple[int, int]) -> GreyImage:
    """Resizes to (width, height). Exact halvings smooth as an area filter does, at a tenth of its cost."""
    times = 2 ** int(np.clip(np.round(np.log2(pixels.shape[1] / size[0])), 0, 2))
    small = cv2.resize(pixels, (size[0] * times, size[1] * times), interpolation=cv2.INTER_LINEAR)
    while small.shape[1] > size[0]:
        small = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def finder_input(small: GreyImage) -> Floats:
    """A frame at `FINDER_SIZE`, with its gain evened out."""
    return small.astype(np.float32) / np.float32(max(4 * float(small.std()), 20.0))


def fit_ellipse(points: Points) -> Roi:
    """The ellipse through five or more (column, row) points, with its width along the long axis."""
    (x, y), (width, height), angle = cv2.fitEllipse(points.astype(np.float32))
    if width < height:
        width, height, angle = height, width, angle + 90
    return Roi(x, y, width / 2, height / 2, (angle + 90) % 180 - 90)


def head_ellipse(logits: Floats, frame_shape: tuple[int, ...]) -> Roi | None:
    """The region in the map of a finder that has only one, or None unless that is one clear ellipse."""
    contours, _ = cv2.findContours((logits > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=cv2.contourArea, default=None)
    if outline is None or cv2.contourArea(outline) < _LEAST_HEAD_AREA * logits.size:
        return None
    if np.median(logits[logits > 0]) < _LEAST_HEAD_LOGIT:  # Pockets of fluid can pass for a head, faintly.
        return None
    roi = _ellipse_through(outline[:, 0], frame_shape, least_points=20)
    return roi if roi is not None and roi.half_width < 2 * roi.half_height else None


def anatomy_ellipse(logits: Floats, frame_shape: tuple[int, ...]) -> Roi | None:
    """The clearest region in the finder's maps, one for each of `ANATOMIES`, or None if none is clear."""
    best, best_evidence = None, 0.0
    for anatomy, layer in zip(ANATOMIES, logits, strict=True):
        contours, _ = cv2.findContours((layer > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        for outline in contours:
            if cv2.contourArea(outline) < _LEAST_AREAS[anatomy] * layer.size:
                continue
            left, top, width, height = cv2.boundingRect(outline)
            box = layer[top : top + height, left : left + width]
            clearness = float(box[box > 0].mean())
            # Of two alike, the sonographer means the one in the middle.
            off_centre = np.hypot((left + width / 2) / FINDER_SIZE[0] - 0.5, (top + height / 2) / FINDER_SIZE[1] - 0.5)
            evidence = clearness * (width * height) ** 0.25 * (1 - off_centre)
            if clearness > _LEAST_CLEARNESS and evidence > best_evidence:
                roi = _ellipse_through(outline[:, 0], frame_shape)
                if roi is not None and (anatomy == "femur" or roi.half_width < 2 * roi.half_height):
                    best, best_evidence = replace(roi, anatomy=anatomy), evidence
    return best


def _ellipse_through(outline: NDArray[np.int32], frame_shape: tuple[int, ...], least_points: int = 12) -> Roi | None:
    """The ellipse of which an outline in the finder's map is the part within the frame, if it is one."""
    # Where the anatomy leaves the frame, the outline follows the frame's edge.
    points = outline[((outline > 0) & (outline < np.array(FINDER_SIZE) - 1)).all(axis=1)]
    if len(points) < least_points:
        return None
    scale = np.array(frame_shape[::-1]) / FINDER_SIZE
    roi = fit_ellipse((points + 0.5) * scale - 0.5)
    seen = cv2.contourArea(outline) * scale.prod() / max(np.pi * roi.half_width * roi.half_height, 1.0)
    least_seen = _LEAST_ELLIPSE_OVERLAP if len(points) == len(outline) else _LEAST_SEEN
    return roi if least_seen < seen < 1.1 else None


def imaged_sector(small: GreyImage, frame_shape: tuple[int, ...]) -> Roi | None:
    """The box around the imaged area, without the text and scales beside it; None for a blank frame."""
    lit = cv2.morphologyEx((small > _LIT).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, _, parts, _ = cv2.connectedComponentsWithStats(lit)
    areas = parts[1:, cv2.CC_STAT_AREA]
    if areas.sum() < 0.01 * small.size:
        return None
    boxes = parts[1:][areas >= 0.15 * areas.max()]
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:4]).max(axis=0)
    if small[top:bottom, left:right].std() < 1.5:
        return None
    across, down = np.array(frame_shape[::-1]) / small.shape[::-1] / 2
    box = ((left + right) * across - 0.5, (top + bottom) * down - 0.5, (right - left) * across, (bottom - top) * down)
    return Roi(float(box[0]), float(box[1]), float(box[2]), float(box[3]), shape="sector")


def is_blank(pixels: GreyImage) -> bool:
    return imaged_sector(shrink(pixels, FINDER_SIZE), pixels.shape) is None


def elongation(roi: Roi) -> float:
    """How far to trust an ellipse's angle, 0 to 1. A nearly round head has no long axis, and is most often level."""
    return min(max((abs(math.log(roi.half_width / roi.half_height)) - 0.03) / 0.07, 0.0), 1.0)


def crop_to_image(roi: Roi, size: tuple[int, int] = CROP_SIZE) -> Points:
    """The (2, 3) map from a crop's pixels to the frame's."""
    if roi.anatomy in _SURROUNDINGS:
        # Neither is turned or stretched: the trunk is round, and the femur is known by the shadow below it.
        radius = roi.half_width if roi.anatomy == "femur" else np.sqrt(roi.half_width * roi.half_height)
        half_width = float(radius) * _SURROUNDINGS[roi.anatomy]
        roi = Roi(roi.centre_x, roi.centre_y, half_width, half_width * CROP_SIZE[1] / CROP_SIZE[0])
    elif roi.shape == "ellipse":
        half_width, half_height = roi.half_width * _MARGIN, roi.half_height * _MARGIN
        roi = Roi(roi.centre_x, roi.centre_y, half_width, half_height, roi.angle_deg * elongation(roi))
    width, height = size
    return roi.unit_to_image() @ np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]])


def cut_out(pixels: GreyImage, to_image: Points, size: tuple[int, int] = CROP_SIZE) -> GreyImage:
    """Samples at twice `size` and halves, so that speckle does not alias."""
    doubled = to_image @ np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
    large = cv2.warpAffine(pixels, doubled, (2 * size[0], 2 * size[1]), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.asarray(cv2.resize(large, size, interpolation=cv2.INTER_AREA), np.uint8)


def _window(power: float) -> Floats:
    x, y = (np.abs(np.linspace(-1, 1, count)) for count in CROP_SIZE)
    return np.clip((1.02 - (x[None] ** power + y[:, None] ** power) ** (1 / power)) / 0.04, 0, 1).astype(np.float32)


# A sector's corners are where scanners burn in their settings.
WINDOWS = {"ellipse": _window(2.0), "sector": _window(2.6)}


def backbone_input(crop: GreyImage, shape: str) -> Floats:
    """A crop with its gain evened out and all outside the region blanked, so that the screen's layout cannot count."""
    inside = crop * WINDOWS[shape]
    return inside * np.float32(0.33 / max(float(np.sqrt(np.mean(inside * inside))), 4.0))
