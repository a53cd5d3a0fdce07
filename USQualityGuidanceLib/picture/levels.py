"""Undoes a tint and a raised black, and leaves the gain as the sonographer set it."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import Chroma, GreyImage

_RAISED_BLACKS = range(10, 41)
_FLAT_LEVELS = 3
_VIDEO_BLACK, _VIDEO_WHITE = 16, 235
_LIT = 24
_TINT_CHROMA = 6
_SAMPLES_A_SIDE = 64


class Levels(NamedTuple):
    """As in `Layout`."""

    black: int = 0
    white: int = 255
    tinted: bool = False

    def is_near(self, other: "Levels") -> bool:
        return abs(self.black - other.black) <= 4 and abs(self.white - other.white) <= 14


def measure_levels(pixels: GreyImage, chroma: Chroma | None, box: Box) -> Levels:
    """Of the middle of `box`, since a sliver of the screen around it may have another black."""
    down = np.linspace(box.top + 0.03 * box.height, box.bottom - 0.03 * box.height - 1, _SAMPLES_A_SIDE)
    across = np.linspace(box.left + 0.03 * box.width, box.right - 0.03 * box.width - 1, _SAMPLES_A_SIDE)

    def sampled(plane: GreyImage) -> GreyImage:
        rows = (down * plane.shape[0] / pixels.shape[0]).astype(int)
        return plane[rows][:, (across * plane.shape[1] / pixels.shape[1]).astype(int)].ravel()

    grey = sampled(pixels)
    black, white = _range_of(grey)
    if chroma is None or (top := _top_of_tint(grey, sampled(chroma[0]), sampled(chroma[1]), black)) is None:
        return Levels(black, white)
    return Levels(black, round(black + (white - black) * top), tinted=True)


def levelled(pixels: GreyImage, black: int, white: int) -> GreyImage:
    return pixels if (black, white) == (0, 255) else np.asarray(cv2.LUT(pixels, _stretch(black, white)), np.uint8)


@lru_cache(maxsize=8)
def _stretch(black: int, white: int) -> GreyImage:
    return np.rint((np.arange(256) - black) * 255 / (white - black)).clip(0, 255).astype(np.uint8)


def _range_of(grey: GreyImage) -> tuple[int, int]:
    """Scanners clip fluid and the space beside the fan to one black, so the darkest pixels share a level.

    A picture with little black in it can still show, by both its ends, that it is in the limited range of video.
    """
    ordered = np.sort(grey)
    darkest, dark, brightest = (int(ordered[round(share * len(ordered))]) for share in (0.005, 0.02, 0.998))
    if brightest - dark < _LIT:
        return 0, 255
    if abs(darkest - _VIDEO_BLACK - 1) <= _FLAT_LEVELS + 1 and brightest <= _VIDEO_WHITE + 2 * _FLAT_LEVELS:
        return _VIDEO_BLACK, _VIDEO_WHITE
    return (dark if dark in _RAISED_BLACKS and dark - darkest <= _FLAT_LEVELS else 0), 255


def _top_of_tint(grey: GreyImage, cb: GreyImage, cr: GreyImage, black: int) -> float | None:
    """How bright the colour map's top is, as a share of white; None where the echoes are grey.

    Some maps keep their hue to the top, which is then darker than white. Others pale towards white. The trend of the
    echoes' saturation, carried on to the top, tells which.
    """
    lit = grey > black + _LIT
    if lit.sum() < 0.02 * grey.size:
        return None
    luma, blue, red = grey[lit] - float(black), cb[lit] - 128.0, cr[lit] - 128.0
    if np.hypot(np.median(blue), np.median(red)) < _TINT_CHROMA:
        return None
    strongest_channel = luma + np.max([1.402 * red, 1.772 * blue, -0.344 * blue - 0.714 * red], axis=0)
    order = np.argsort(luma)
    middle, bright = order[len(order) // 3 : 2 * len(order) // 3], order[-max(len(order) // 16, 1) :]
    (middle_luma, middle_ratio), (bright_luma, bright_ratio) = (
        (np.median(luma[band]), np.median(strongest_channel[band] / luma[band])) for band in (middle, bright)
    )
    paling = min((bright_ratio - middle_ratio) / max(bright_luma - middle_luma, _LIT), 0)
    ratio_at_top = bright_ratio + paling * (255 - bright_luma)
    return 1.0 if ratio_at_top < 1.06 else float(1 / min(ratio_at_top, 3))
