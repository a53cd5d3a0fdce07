"""A DICOM frame's samples to grey or RGB.

Headers often misstate the colours: a converter decompresses or recompresses a cine and keeps its old label, or hands
YCbCr to a JPEG encoder that converts it again. The picture tells which, since much of a scanner's screen is black or
grey and the wrong reading makes that green and pink.
"""

from functools import cached_property

import numpy as np
from PIL import Image
from pydicom import Dataset

from USQualityGuidanceLib.io.pixels import Pixels

try:
    from pydicom.pixels import apply_color_lut
except ImportError:  # pydicom 2, which Slicer 5.10 ships.
    from pydicom.pixel_data_handlers import apply_color_lut  # type: ignore[no-redef]

_YCBCR = ("YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420")
"""JPEG 2000's own YBR_ICT and YBR_RCT are undone by its decoder."""
_SAMPLES_A_SIDE = 32
_GREY_WITHIN = 12
_CLEAR_LEAD = 0.05


class Colours:
    def __init__(self, header: Dataset) -> None:
        self._header = header
        self._stated = header.get("PhotometricInterpretation")

    def apply(self, samples: Pixels) -> Pixels:
        if samples.ndim == 3:
            return _to_rgb(samples[..., :3], stated_conversions=int(self._stated in _YCBCR))
        if self._stated == "PALETTE COLOR":
            return self._palette.take(samples, axis=0)
        if self._stated == "MONOCHROME1":
            return (1 << self._header.BitsStored - (samples.dtype.kind == "i")) - 1 - samples
        return samples

    @cached_property
    def _palette(self) -> Pixels:
        """RGB for each stored value."""
        bits = min(self._header.BitsAllocated, 16)
        table = apply_color_lut(np.arange(1 << bits, dtype=f"u{bits // 8}")[None], self._header)[0, :, :3]
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)


def _to_rgb(samples: Pixels, stated_conversions: int) -> Pixels:
    """Converts from YCbCr as often as the header says, unless another number of times leaves far more of it grey."""
    if samples.dtype != np.uint8:
        return samples[..., 0] if stated_conversions else samples
    step = max(1, min(samples.shape[:2]) // _SAMPLES_A_SIDE)
    thumbnail = np.ascontiguousarray(samples[::step, ::step])
    to_beat = 2 * _share_of_grey(_from_ycbcr(thumbnail, stated_conversions)) + _CLEAR_LEAD
    if to_beat < 1:
        greys = [_share_of_grey(_from_ycbcr(thumbnail, times)) for times in range(3)]
        if max(greys) > to_beat:
            return _from_ycbcr(samples, int(np.argmax(greys)))
    return _from_ycbcr(samples, stated_conversions)


def _from_ycbcr(pixels: Pixels, times: int) -> Pixels:
    for _ in range(times):
        pixels = np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    return pixels


def _share_of_grey(rgb: Pixels) -> float:
    """Mid-grey does not count, as it is the same in every reading."""
    red, green, blue = rgb.astype(np.int16).transpose(2, 0, 1)
    is_grey = (abs(red - green) <= _GREY_WITHIN) & (abs(blue - green) <= _GREY_WITHIN)
    return float((is_grey & (abs(green - 128) > 2 * _GREY_WITHIN)).mean())
