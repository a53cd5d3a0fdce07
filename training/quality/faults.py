"""Spoils a good still of a head in one way at a time."""

from collections.abc import Callable

import cv2
import numpy as np

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceTraining.quality.augment import to_grey

type Fault = Callable[[GreyImage, Roi], GreyImage]
"""From a still and its skull."""


def gained(factor: float) -> Fault:
    return lambda pixels, skull: to_grey(pixels * np.float32(factor))


def shrunk(scale: float) -> Fault:
    """As at a greater depth: the tissue around the head goes on to the edges of the image."""

    def fault(pixels: GreyImage, skull: Roi) -> GreyImage:
        rows, columns = pixels.shape
        speckle = cv2.resize(np.random.default_rng(0).rayleigh(0.8, (rows // 3, columns // 5)), (columns, rows))
        canvas = to_grey(cv2.blur(pixels, (columns // 3, rows // 3)) * speckle)
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        top, left = (rows - small.shape[0]) // 2, (columns - small.shape[1]) // 2
        canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
        return canvas

    return fault


def turned(angle_deg: float) -> Fault:
    """By this much, whichever way the head was tilted before."""

    def fault(pixels: GreyImage, skull: Roi) -> GreyImage:
        matrix = cv2.getRotationMatrix2D((skull.centre_x, skull.centre_y), angle_deg, 1.0)
        return np.asarray(cv2.warpAffine(pixels, matrix, pixels.shape[::-1]), np.uint8)

    return fault


def cut_off(share: float) -> Fault:
    """Slides the head sideways until that share of its length is outside the image."""

    def fault(pixels: GreyImage, skull: Roi) -> GreyImage:
        shift = skull.centre_x - skull.half_width * (1 - 2 * share)
        matrix = np.array([[1, 0, -shift], [0, 1, 0]])
        return np.asarray(cv2.warpAffine(pixels, matrix, pixels.shape[::-1]), np.uint8)

    return fault


FAULTS: dict[str, tuple[Fault, str]] = {
    "shrunk to 0.4": (shrunk(0.4), "size"),
    "shrunk to 0.5": (shrunk(0.5), "size"),
    "gain x0.2": (gained(0.2), "gain"),
    "gain x0.35": (gained(0.35), "gain"),
    "gain x3.5": (gained(3.5), "gain"),
    "gain x2.5": (gained(2.5), "gain"),
    "turned by 55 degrees": (turned(55), "angle"),
    "40% of its length cut off": (cut_off(0.4), "complete"),
    "30% of its length cut off": (cut_off(0.3), "complete"),
}
"""Each with the criterion that it should miss."""
