"""Chooses the part of an ultrasound DICOM image to score, from its Sequence of Ultrasound Regions (PS3.3 C.8.5.5)."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from USQualityGuidanceLib.core.layout import NOTHING_STATED, SMALLEST_CROP_PX, Box, Stated, stated_aspect
from USQualityGuidanceLib.core.types import GreyImage

_FORMAT_2D, _FORMAT_M_MODE, _FORMAT_SPECTRAL = 1, 2, 3
_TISSUE, _COLOUR_FLOW = 1, 2
_SPECTRAL_TYPES = (3, 4)
_CENTIMETRES = 3


@dataclass(frozen=True)
class Region:
    number: int
    """From 1, in the file's order."""
    spatial_format: int
    data_type: int
    left: int
    top: int
    right: int
    """Inclusive, as is `bottom`."""
    bottom: int
    mm_per_pixel: float | None
    pixel_aspect: float

    @property
    def area(self) -> int:
        return (self.right - self.left + 1) * (self.bottom - self.top + 1)

    def overlaps(self, other: "Region") -> bool:
        across = min(self.right, other.right) > max(self.left, other.left)
        return across and min(self.bottom, other.bottom) > max(self.top, other.top)

    def box_in(self, dataset: Dataset) -> Box | None:
        """None if it does not fit: resizing tools leave the regions as they were. Scanners overshoot by a pixel."""
        if self.right > dataset.Columns or self.bottom > dataset.Rows:
            return None
        whole = Box(0, 0, dataset.Columns, dataset.Rows)
        box = Box.between(self.left, self.top, self.right + 1, self.bottom + 1).within(whole)
        return box if min(box.width, box.height) >= SMALLEST_CROP_PX else None

    def blank_outside(self, image: GreyImage) -> GreyImage:
        """The frame keeps its size, so that overlays and recorded gaze still line up with it."""
        inside = np.s_[self.top : self.bottom + 1, self.left : self.right + 1]
        blanked = np.zeros_like(image)
        blanked[inside] = image[inside]
        return blanked


@dataclass(frozen=True)
class Screen:
    tissue: Region | None = None
    """The region to keep; None where the whole image is used."""
    doppler: bool = False
    problem: str = ""
    stated: Stated = NOTHING_STATED


def read_screen(dataset: Dataset) -> Screen:
    """On a split screen, the largest 2D tissue region, preferring one without colour flow."""
    regions = [_region(number, item) for number, item in enumerate(dataset.get("SequenceOfUltrasoundRegions") or (), 1)]
    flow = [region for region in regions if region.data_type == _COLOUR_FLOW]
    traces = [
        region
        for region in regions
        if region.spatial_format in (_FORMAT_M_MODE, _FORMAT_SPECTRAL) or region.data_type in _SPECTRAL_TYPES
    ]
    tissues = [region for region in regions if (region.spatial_format, region.data_type) == (_FORMAT_2D, _TISSUE)]
    if not tissues:
        if flow or traces:
            return Screen(doppler=True, problem="Doppler or M-mode, with no region of plain 2D tissue")
        return Screen(stated=Stated(pixel_aspect=_pixel_aspect(dataset)))
    best = max(tissues, key=lambda region: (not any(map(region.overlaps, flow)), region.area))
    if any(map(best.overlaps, flow)):
        return Screen(doppler=True, problem="colour Doppler covers the tissue region")
    stated = Stated(best.box_in(dataset), best.pixel_aspect if best.pixel_aspect != 1 else _pixel_aspect(dataset))
    if len(tissues) == 1 and not flow and not traces:
        return Screen(stated=stated)
    if stated.region is None:
        return Screen(None, bool(flow or traces), "split screen, whose regions do not fit the image", stated)
    scale = "" if best.mm_per_pixel is None else f", {best.mm_per_pixel:.3g} mm a pixel"
    return Screen(
        best,
        problem=f"split screen: using region {best.number} of {len(regions)} "
        f"(2D tissue, columns {best.left}-{best.right}, rows {best.top}-{best.bottom}{scale})",
        stated=stated,
    )


def _pixel_aspect(dataset: Dataset) -> float:
    """Each of these elements gives the vertical side first."""
    for keyword in ("PixelAspectRatio", "PixelSpacing"):
        with suppress(TypeError, ValueError):
            height, width = map(float, dataset.get(keyword) or ())
            if (aspect := stated_aspect(width, height)) != 1:
                return aspect
    return 1.0


def _region(number: int, item: Dataset) -> Region:
    names = ("SpatialFormat", "DataType", "LocationMinX0", "LocationMinY0", "LocationMaxX1", "LocationMaxY1")
    spatial_format, data_type, left, top, right, bottom = (int(item.get(f"Region{name}") or 0) for name in names)
    across_mm, down_mm = (_mm_per_pixel(item, axis) for axis in "XY")
    aspect = stated_aspect(across_mm, down_mm)
    return Region(number, spatial_format, data_type, left, top, right, bottom, across_mm or None, aspect)


def _mm_per_pixel(item: Dataset, axis: str) -> float:
    """0 where it is not given."""
    in_cm = item.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES
    return 10 * abs(item.get(f"PhysicalDelta{axis}") or 0) if in_cm else 0.0
