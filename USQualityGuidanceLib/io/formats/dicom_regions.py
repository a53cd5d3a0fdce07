"""Chooses the part of an ultrasound DICOM image to score, from its Sequence of Ultrasound Regions (PS3.3 C.8.5.5)."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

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

    @property
    def area(self) -> int:
        return (self.right - self.left + 1) * (self.bottom - self.top + 1)

    def overlaps(self, other: "Region") -> bool:
        across = min(self.right, other.right) > max(self.left, other.left)
        return across and min(self.bottom, other.bottom) > max(self.top, other.top)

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
        return Screen()
    best = max(tissues, key=lambda region: (not any(map(region.overlaps, flow)), region.area))
    if any(map(best.overlaps, flow)):
        return Screen(doppler=True, problem="colour Doppler covers the tissue region")
    if len(tissues) == 1 and not flow and not traces:
        return Screen()
    # Resizing tools leave the regions as they were. Scanners themselves overshoot by a pixel.
    if not (best.left < best.right <= dataset.Columns and best.top < best.bottom <= dataset.Rows):
        return Screen(doppler=bool(flow or traces), problem="split screen, whose regions do not fit the image")
    scale = "" if best.mm_per_pixel is None else f", {best.mm_per_pixel:.3g} mm a pixel"
    return Screen(
        best,
        problem=f"split screen: using region {best.number} of {len(regions)} "
        f"(2D tissue, columns {best.left}-{best.right}, rows {best.top}-{best.bottom}{scale})",
    )


def _region(number: int, item: Dataset) -> Region:
    names = ("SpatialFormat", "DataType", "LocationMinX0", "LocationMinY0", "LocationMaxX1", "LocationMaxY1")
    spatial_format, data_type, left, top, right, bottom = (int(item.get(f"Region{name}") or 0) for name in names)
    delta_cm = item.get("PhysicalDeltaX") if item.get("PhysicalUnitsXDirection") == _CENTIMETRES else None
    return Region(number, spatial_format, data_type, left, top, right, bottom, 10 * abs(delta_cm) if delta_cm else None)
