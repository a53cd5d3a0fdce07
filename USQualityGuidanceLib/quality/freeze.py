"""Tells a repeated picture from a live one."""

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import GreyImage

FREEZE_S = 0.5
"""A picture that stands this long is frozen."""

_SAME_LEVELS = 0.9
_STILL_FROZEN_LEVELS = 2.5
_COMPARED_SHARE = 0.92


def fingerprint(pixels: GreyImage) -> NDArray[np.int16]:
    """About 2,000 single pixels. Unsmoothed, since live speckle is what gives a steady picture away."""
    return pixels[:: max(1, pixels.shape[0] // 40), :: max(1, pixels.shape[1] // 48)].astype(np.int16).ravel()


def repeats(first: NDArray[np.int16], other: NDArray[np.int16], frozen: bool) -> bool:
    """Whether `other` shows the picture `first` again, apart from a clock, callipers or a video codec's noise.

    Once `frozen`, more noise is allowed, since each key frame of a video codes the same picture a little differently.
    """
    differences = np.sort(np.abs(first - other)[np.maximum(first, other) > 6])
    kept = differences[: round(len(differences) * _COMPARED_SHARE)]
    return int(kept.sum()) <= len(kept) * (_STILL_FROZEN_LEVELS if frozen else _SAME_LEVELS)
