"""Tells a repeated picture from a live one, through a grabber's noise and a video's compression."""

from typing import NamedTuple

import cv2
import numpy as np

from USQualityGuidanceLib.core.types import Floats, GreyImage

FREEZE_S = 0.5
"""A picture that stands this long is frozen."""

_TILES = 3
_PATCHES = (39, 48)
"""Rows and columns of the 4x4 patches that are compared. Both are multiples of `_TILES`."""
_LIT = 6
_BRIGHT_SHARE = 0.4
_COMPARED_SHARE = 0.92
"""The rest may be a clock, or callipers."""
_NOISE_LEVELS = 0.85
_KEY_FRAMES_APART_S = 0.3
_LEAST_SHIFT_PX = 0.08


class _Proof(NamedTuple):
    """Any one of these shows that a picture is new."""

    levels: float
    """A difference that no key frame makes."""
    creep_levels: float
    """A difference that has built up in steps too small to count as changes."""
    changes: int
    """So many changes above the noise, sooner after each other than key frames come."""
    evidence: float
    """For a shift, as a chi-square of two degrees."""


_WHILE_LIVE = _Proof(levels=6, creep_levels=1.1, changes=2, evidence=14)
_WHILE_FROZEN = _Proof(levels=9, creep_levels=1.8, changes=3, evidence=25)


class ChangeWatch:
    """A picture is new if it has moved, if its speckle keeps changing, or if it is another altogether.

    Noise averages away in each patch. A key frame changes a frozen picture once, and moves nothing. Hard compression
    takes the speckle out of a live picture, and leaves its drift. A scanner's smoothing makes it change by degrees.
    """

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._changes = 0
        self._changed_s = self._last_s = self._standing_s = 0.0
        self._last_means = self._before_creep = self._standing = np.empty((0, 0), np.float32)

    def is_new(self, pixels: GreyImage, time_s: float) -> bool:
        """Whether this differs from the last picture for which the answer was yes."""
        quarters = _patch_quarters(pixels)
        means = _means(quarters)
        if pixels.shape != self._shape:
            self._shape, self._changes, self._changed_s, new = pixels.shape, 1, time_s, True
        else:
            frozen = self._last_s - self._standing_s >= FREEZE_S
            proof = _WHILE_FROZEN if frozen else _WHILE_LIVE
            new = self._changes_in_a_row(means, time_s) >= proof.changes or self._has_left(means, proof)
        self._last_means, self._last_s = means, time_s
        if new:
            self._standing, self._standing_s, self._before_creep = quarters, time_s, means
        return new

    def _changes_in_a_row(self, means: Floats, time_s: float) -> int:
        """0 if this frame is no change. A grabber that is faster than its scanner repeats frames between changes."""
        if _difference(self._last_means, means) <= _NOISE_LEVELS:
            return 0
        self._before_creep = means
        follows = self._changed_s == self._last_s or time_s - self._changed_s < _KEY_FRAMES_APART_S
        self._changes, self._changed_s = self._changes + 1 if follows else 1, time_s
        return self._changes

    def _has_left(self, means: Floats, proof: _Proof) -> bool:
        standing = _means(self._standing)
        if _difference(standing, means) > proof.levels:
            return True
        if _difference(self._before_creep, means) > proof.creep_levels:
            return True
        return _has_shifted(self._standing, means - standing, proof.evidence)


def _patch_quarters(pixels: GreyImage) -> Floats:
    """The means of the four 2x2 quarters of each patch, side by side as they lie."""
    rows, columns = (
        (np.linspace(0, max(size - 4, 0), count).astype(int)[:, None] + np.arange(4)).ravel()
        for size, count in zip(pixels.shape, _PATCHES, strict=True)
    )
    return _means(pixels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip").astype(np.float32))


def _means(values: Floats) -> Floats:
    """Of each 2x2 block."""
    return np.asarray(cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float32)


def _difference(first: Floats, second: Floats) -> float:
    """In grey levels, over the brighter echoes, where speckle stands out from noise."""
    brightness = np.maximum(first, second).ravel()
    count = round(_BRIGHT_SHARE * np.count_nonzero(brightness > _LIT))
    if not count:
        return 0.0
    bright = np.argpartition(brightness, -count)[-count:]
    differences = np.sort(np.abs(first - second).ravel()[bright])
    return float(differences[: round(count * _COMPARED_SHARE)].mean())


def _has_shifted(quarters: Floats, change: Floats, least_evidence: float) -> bool:
    """Whether, in two or more tiles, a shift along the picture's gradients explains the change (Lucas and Kanade)."""
    across = (quarters[::2, 1::2] + quarters[1::2, 1::2] - quarters[::2, ::2] - quarters[1::2, ::2]) / 4
    down = (quarters[1::2, ::2] + quarters[1::2, 1::2] - quarters[::2, ::2] - quarters[::2, 1::2]) / 4
    # Lettering has far steeper edges than tissue, and stands still.
    gradients = _tiled(np.stack([across, down], axis=-1).clip(-8, 8))
    changes = _tiled(change.clip(-12, 12)[..., None])
    pull = gradients.mT @ changes
    shifts_px = np.linalg.solve(gradients.mT @ gradients + np.eye(2), pull)
    # Each patch's own error is its weight in the doubt, so that a few changed patches prove nothing.
    pulls = gradients * changes
    evidence = (pull * np.linalg.solve(pulls.mT @ pulls + np.eye(2), pull)).sum(axis=(1, 2))
    shifted = (np.linalg.norm(shifts_px, axis=(1, 2)) > _LEAST_SHIFT_PX) & (evidence > least_evidence)
    return bool(shifted.sum() >= 2)


def _tiled(values: Floats) -> Floats:
    """(rows, columns, n) to (tiles, patches of a tile, n)."""
    rows, columns, count = values.shape
    tiles = values.reshape(_TILES, rows // _TILES, _TILES, columns // _TILES, count)
    return tiles.swapaxes(1, 2).reshape(_TILES**2, -1, count)
