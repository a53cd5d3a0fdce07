"""Decoded pixels of any type and colour to a frame: 8-bit grey, and a coarse copy of its colour."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import NOTHING_STATED, Stated
from USQualityGuidanceLib.core.types import AnyPath, Chroma, GreyImage, Matrix

type Pixels = NDArray[Any]
"""(rows, columns), or (rows, columns, channels) as RGB or RGBA, of any number type."""

type Window = tuple[float, float]
"""The values that become black and white."""

BYTE_WINDOW: Window = (0.0, 255.0)
MAX_SIDE = 8192
MAX_FRAMES = 2_000_000

_USUAL_WHITES = np.array([1.0, 255, 1023, 4095, 16383])
_OVERLAY_SHARE = 0.1
_STRAY_SHARE = 0.0005
_UNDERSHOOT = 0.1
"""Filters and resampling leave values a little below black."""
_MOST_SAMPLES = 20_000
_CHROMA_SIDE = 256
_GREY_CHROMA = 5


def check_size(source: AnyPath, width: int, height: int, frames: int) -> None:
    """Refuses what a header claims, before any memory is set aside for it."""
    if min(width, height, frames) < 0 or max(width, height) > MAX_SIDE or frames > MAX_FRAMES:
        raise InputError(
            source,
            f"claims {frames} frames of {width}x{height} pixels; "
            f"the limits are {MAX_FRAMES:,} frames and {MAX_SIDE} pixels a side",
        )


def window_of(images: Iterable[Pixels]) -> Window:
    """One window for a whole recording that is not 8-bit, so that brightness does not change from frame to frame.

    It is the range of the values, unless the echoes end at a usual white and only an overlay or a stray lies above.
    """
    low, high, whole_numbers = 0.0, 0.0, True
    lit, above, just_above = 0, np.zeros(len(_USUAL_WHITES)), np.zeros(len(_USUAL_WHITES))
    for image in images:
        finite = image[np.isfinite(image)]
        low, high = min(low, float(finite.min(initial=0))), max(high, float(finite.max(initial=0)))
        whole_numbers = image.dtype.kind in "iu"
        shares = finite[:: len(finite) // _MOST_SAMPLES | 1, None] / _USUAL_WHITES
        lit += int((shares[:, 0] > 0).sum())
        above += (shares > 1.1).sum(axis=0)
        just_above += ((shares > 1.1) & (shares <= 2)).sum(axis=0)
    if low < -_UNDERSHOOT * high:
        return low, high
    ends_there = (above <= _OVERLAY_SHARE * lit) & (just_above <= _STRAY_SHARE * lit)
    ends_there[0] &= not whole_numbers
    white = float(_USUAL_WHITES[ends_there].min(initial=np.inf))
    return 0.0, white if white <= BYTE_WINDOW[1] else min(white, high)


def frame_of(
    index: int,
    time_s: float | None,
    pixels: Pixels,
    window: Callable[[], Window],
    image_to_reference: Matrix | None = None,
    stated: Stated = NOTHING_STATED,
) -> Frame:
    """`window` is called only for pixels that are not 8-bit, since finding it takes a pass over the recording."""
    if pixels.dtype != np.uint8:
        pixels = to_bytes(pixels, window())
    return Frame(index, time_s, _grey_of(pixels), image_to_reference, chroma=_chroma_of(pixels), stated=stated)


def to_bytes(pixels: Pixels, window: Window) -> Pixels:
    with np.errstate(over="ignore"):  # An infinite pixel is white.
        scaled = (np.nan_to_num(pixels.astype(np.float32)) - window[0]) * (255 / (window[1] - window[0]))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def coarse(plane: Pixels) -> Pixels:
    """Every few pixels, which is all that telling flow from a tint takes."""
    step = max(round(max(plane.shape[:2]) / _CHROMA_SIDE), 1)
    return plane[step // 2 :: step, step // 2 :: step] if min(plane.shape[:2]) > step else plane


def unless_grey(chroma: Chroma) -> Chroma | None:
    return chroma if chroma.min() < 128 - _GREY_CHROMA or chroma.max() > 128 + _GREY_CHROMA else None


def _chroma_of(pixels: Pixels) -> Chroma | None:
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return None
    _, cb, cr = Image.fromarray(coarse(pixels)[..., :3]).convert("YCbCr").split()
    return unless_grey(np.stack([np.asarray(cb), np.asarray(cr)]))


def _grey_of(pixels: Pixels) -> GreyImage:
    if pixels.ndim == 2:
        return np.ascontiguousarray(pixels)
    if pixels.shape[2] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    return np.array(Image.fromarray(pixels).convert("L"))
