"""What the backbone is pretrained on: real stills, slices of real volumes, and images of no anatomy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.planes import VIEWS
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import CROP_SIZE, WINDOWS, backbone_input, crop_to_image, cut_out
from USQualityGuidanceTraining.quality import augment
from USQualityGuidanceTraining.quality.head_slices import HeadVolume
from USQualityGuidanceTraining.quality.stills import CAVUM, HEAD_PLANES, VENTRICLE, Still

_SHARES = {
    "transventricular": 0.28,
    "transthalamic": 0.24,
    "transcerebellar": 0.1,
    "slice": 0.14,
    "abdomen": 0.12,
    "femur": 0.035,
    "thorax": 0.055,
    "other": 0.08,
}
_SCRAP_KINDS = ("femur", "femur", "thorax", "transventricular")
_SLICES_PER_VOLUME = 800
_SLICE_SHAPE = (180, 240)
_SHADOWED_SHARE = 0.2


@dataclass(frozen=True)
class _Source:
    pixels: GreyImage
    roi: Roi
    views: Floats
    offset: Floats | None = None
    mask: GreyImage | None = None


class Example(NamedTuple):
    """A crop and the targets of `BackboneOutput`. `offset` is NaN, and `structures` zero, where they are unknown."""

    crop: Floats
    views: Floats
    offset: Floats
    shadow: Floats
    structures: Floats


class Examples:
    def __init__(
        self, stills: Sequence[Still], volumes: Sequence[HeadVolume], finder: RoiFinder, left_out: str = ""
    ) -> None:
        """Nothing that shows the plane `left_out` is used."""
        self._pools: dict[str, list[_Source]] = defaultdict(list)
        for still in stills:
            if still.plane != left_out and (roi := finder(still.pixels)):
                self._pools[still.plane].append(_Source(still.pixels, roi, _one_hot(still.plane), mask=still.mask))
        rng = np.random.default_rng(0)
        for volume in volumes:
            for _ in range(_SLICES_PER_VOLUME):
                pixels, shares, offset = volume.random_slice(rng, _SLICE_SHAPE)
                views = np.pad(shares, (0, len(VIEWS) - len(shares)))
                if not (left_out and views[VIEWS.index(left_out)] > 0.05) and (roi := finder(pixels)):
                    self._pools["slice"].append(_Source(pixels, roi, views, offset))
        self._kinds = [*self._pools, "other"]
        self._shares = np.array([_SHARES[kind] for kind in self._kinds]) / sum(_SHARES[kind] for kind in self._kinds)

    def draw(self, rng: Generator) -> Example:
        """Half of the real heads are blended with another (mixup): there are too few to learn from them as they are."""
        kind = rng.choice(self._kinds, p=self._shares)
        if kind in HEAD_PLANES and rng.random() < 0.5:
            kinds = kind, rng.choice([plane for plane in HEAD_PLANES if plane in self._pools])
            first, second = (_varied(rng, self._pick(rng, each)) for each in kinds)
            share = np.float32(rng.uniform(0.5, 1.0))
            return Example(*(share * one + (1 - share) * other for one, other in zip(first, second, strict=True)))
        if kind == "other":
            if rng.random() < 0.4:
                pixels = augment.not_anatomy(rng, CROP_SIZE[::-1])
            else:
                scraps = [self._pick(rng, rng.choice(_SCRAP_KINDS)).pixels for _ in range(rng.integers(2, 4))]
                pixels = augment.other_tissue(rng, scraps, CROP_SIZE)
            return _varied(rng, _Source(pixels, _whole(pixels), _one_hot("other")))
        return _varied(rng, self._pick(rng, kind))

    def _pick(self, rng: Generator, kind: str) -> _Source:
        return self._pools[kind][rng.integers(len(self._pools[kind]))]


def _one_hot(view: str) -> Floats:
    return np.eye(len(VIEWS), dtype=np.float32)[VIEWS.index(view)]


def _whole(pixels: GreyImage) -> Roi:
    rows, columns = pixels.shape
    return Roi(columns / 2, rows / 2, columns / 2, rows / 2, shape="sector")


def _varied(rng: Generator, source: _Source) -> Example:
    roi = source.roi
    # Any anatomy may come in either kind of region: the finder can miss a head, and a user can outline an abdomen.
    if roi.shape == "ellipse" and rng.random() < 0.04:
        roi = _whole(source.pixels)
    elif roi.shape == "sector" and rng.random() < 0.2:
        radius = roi.half_height * rng.uniform(0.55, 0.85)
        roi = replace(roi, half_width=radius * rng.uniform(1, 1.25), half_height=radius, shape="ellipse")
    if roi.shape == "ellipse":
        move = augment.random_move(rng, CROP_SIZE, 7, (0.92, 1.12), 0.025)
    else:
        move = augment.random_move(rng, CROP_SIZE, 12, (0.8, 1.5), 0.06)
    to_image = crop_to_image(roi) @ move
    crop = augment.vary_scanner(rng, cut_out(source.pixels, to_image))
    lost = np.zeros(crop.shape, np.float32)
    if rng.random() < _SHADOWED_SHARE:
        lost = augment.shadow_mask(rng, crop.shape, widest=rng.choice([0.3, 0.3, 0.3, 0.9]))
    structures = np.zeros((2, CROP_SIZE[1] // 8, CROP_SIZE[0] // 8), np.float32)
    if source.mask is not None:
        mask = cv2.warpAffine(source.mask, to_image, CROP_SIZE, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        structures = np.stack([_cells(mask == value, 8) for value in (CAVUM, VENTRICLE)])
        structures /= structures.sum(axis=(1, 2), keepdims=True) + 1e-6
    return Example(
        backbone_input(augment.to_grey(crop * (1 - lost)), roi.shape)[None],
        source.views,
        np.full(2, np.nan, np.float32) if source.offset is None else source.offset,
        _cells(lost * WINDOWS[roi.shape], 16)[None],
        structures,
    )


def _cells(values: np.ndarray, size: int) -> Floats:
    small = cv2.resize(values.astype(np.float32), None, fx=1 / size, fy=1 / size, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32)
