"""A picture that the shared networks learn from, and what is known about it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import cv2

from USQualityGuidanceLib.core.planes import HEAD_PLANES, OFF_PLANE, STRUCTURES
from USQualityGuidanceLib.core.roi import ANATOMIES, Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import FINDER_SIZE, imaged_sector, shrink
from USQualityGuidanceTraining.quality.stills import HEAD, Still

PARTS = (*ANATOMIES, *(name for name in STRUCTURES if name not in ANATOMIES))
CANVAS_SIZE = (512, 384)
ANY_HEAD = (*HEAD_PLANES, OFF_PLANE)
HEAD_PARTS = ("skull", "cavum", "ventricle", "thalami", "cerebellum")

_MAY_SHOW = {
    "transventricular": ("skull", "cavum", "ventricle"),
    "transthalamic": ("skull", "cavum", "thalami"),
    "transcerebellar": ("skull", "cavum", "cerebellum"),
    HEAD: HEAD_PARTS,
    "abdomen": ("trunk", "stomach"),
    "thorax": ("trunk", "heart"),
    "femur": ("femur",),
}


@dataclass(frozen=True)
class Source:
    canvas: GreyImage
    """The picture, squeezed to `CANVAS_SIZE`. All regions are in the pixels of the picture as it was."""
    size: tuple[int, int]
    """(width, height) before the squeeze."""
    pool: str
    """Sources are drawn pool by pool, so that rare kinds come up often enough."""
    views: Collection[str]
    """It is one of these."""
    outlines: Mapping[str, Roi]
    unknown: Collection[str]
    """The parts that may show, and are not outlined. All others that are not outlined are absent."""
    sector: Roi
    found: Roi
    """The region that the finder gives it, right or wrong."""

    @property
    def region(self) -> Roi:
        """The outlined anatomy, else what was found."""
        outlined = (replace(self.outlines[name], anatomy=name) for name in ANATOMIES if name in self.outlines)
        return next(outlined, self.found)


def make_source(
    pixels: GreyImage,
    finder: RoiFinder,
    pool: str,
    views: Collection[str],
    outlines: Mapping[str, Roi] | None = None,
    may_show: Collection[str] = (),
) -> Source:
    rows, columns = pixels.shape
    whole = Roi((columns - 1) / 2, (rows - 1) / 2, columns / 2, rows / 2, shape="sector")
    sector = imaged_sector(shrink(pixels, FINDER_SIZE), pixels.shape) or whole
    canvas = cv2.resize(pixels, CANVAS_SIZE, interpolation=cv2.INTER_LINEAR)
    outlines = outlines or {}
    unknown = set(may_show) - outlines.keys()
    return Source(canvas, (columns, rows), pool, views, outlines, unknown, sector, finder(pixels) or sector)


def still_source(still: Still, finder: RoiFinder) -> Source:
    outlines, may_show = dict(still.outlines), set(_MAY_SHOW.get(still.plane, ()))
    if still.plane == "transventricular" and "ventricle" in outlines:
        may_show.discard("cavum")  # Whoever drew the ventricle drew the cavum too, where it shows.
    if still.plane == "transthalamic" and (skull := outlines.get("skull")):
        # Nobody has outlined the thalami. In this plane they lie around the middle of the skull.
        outlines["thalami"] = replace(skull, half_width=0.25 * skull.half_width, half_height=0.3 * skull.half_height)
    views = HEAD_PLANES if still.plane == HEAD else (still.plane,)
    pool = f"{_data_set(still)} {still.plane}"
    return make_source(still.pixels, finder, pool, views, outlines, may_show)


def _data_set(still: Still) -> str:
    folder = still.path.parent
    return folder.name if folder.name == "profiles" else folder.parent.name
