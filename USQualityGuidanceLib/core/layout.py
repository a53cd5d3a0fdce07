"""Where the ultrasound lies in a frame, and the map between the frame's pixels and the upright picture's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Matrix, Points

type Flip = Literal["none", "lr", "ud", "both"]
FLIPS: tuple[Flip, ...] = ("lr", "ud", "both", "none")
SMALLEST_CROP_PX = 16


class Box(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Box":
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def between(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        return cls(round(left), round(top), round(right) - round(left), round(bottom) - round(top))

    @classmethod
    def parse(cls, crop: str | Sequence[int]) -> "Box":
        """From a user's crop: four numbers, or the text `L,T,W,H`."""
        text = crop if isinstance(crop, str) else ",".join(map(str, crop))
        words = text.replace(",", " ").replace(";", " ").split()
        if len(words) != 4 or not all(word.isdecimal() for word in words):
            raise UsageError(f'a crop is four whole numbers of pixels, left,top,width,height, not "{text[:40]}"')
        box = cls(*map(int, words))
        if min(box.width, box.height) < SMALLEST_CROP_PX:
            raise UsageError(f"a crop must be at least {SMALLEST_CROP_PX} pixels wide and high, not {box}")
        return box

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, other: "Box") -> "Box":
        """The part that the two share, which has no area if they lie apart."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(right - left, 0), max(bottom - top, 0))

    def fits(self, shape: tuple[int, ...]) -> bool:
        return self.within(Box.whole(shape)) == self

    def overlap(self, other: "Box") -> float:
        """Intersection over union."""
        shared = self.within(other).area
        return shared / max(self.area + other.area - shared, 1)


def checked_flip(flip: str | None) -> Flip | None:
    if flip is not None and flip not in FLIPS:
        raise UsageError(f'a flip is one of {", ".join(FLIPS)}, not "{flip}"')
    return flip


@dataclass(frozen=True)
class Stated:
    """What a file or the user says about a frame's picture."""

    region: Box | None = None
    """The ultrasound lies within it: a DICOM region, or PLUS's clip rectangle."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""
    crop: Box | None = None
    """The user's, which overrules the region and what is found."""
    flip: Flip | None = None
    """The user's, which overrules what is found."""


NOTHING_STATED = Stated()


def stated_aspect(width: float, height: float) -> float:
    """A pixel's `Stated.pixel_aspect` from its sides: 1 where they are missing, absurd, or equal but for rounding."""
    aspect = width / height if width > 0 and height > 0 else 1.0
    return float(aspect) if 0.2 <= aspect <= 5 and abs(aspect - 1) > 0.015 else 1.0


@dataclass(frozen=True)
class Layout:
    """Makes a frame's picture in these steps: cut out `box`, make its pixels square, transpose, flip, level."""

    frame_shape: tuple[int, int]
    box: Box
    pixel_aspect: float = 1.0
    transposed: bool = False
    """Whether the probe is at a side of the frame."""
    flip: Flip = "none"
    black: int = 0
    white: int = 255
    """The frame's greys that become 0 and 255."""
    tinted: bool = False

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Layout":
        """The picture is the frame."""
        return cls((shape[0], shape[1]), Box.whole(shape))

    @property
    def square_size(self) -> tuple[int, int]:
        """The (width, height) of `box` in square pixels. The coarser side is stretched, so that no detail is lost."""
        across, down = max(self.pixel_aspect, 1), max(1 / self.pixel_aspect, 1)
        return round(self.box.width * across), round(self.box.height * down)

    @property
    def shape(self) -> tuple[int, int]:
        """The picture's (rows, columns)."""
        width, height = self.square_size
        return (width, height) if self.transposed else (height, width)

    @property
    def picture_to_frame(self) -> Matrix:
        """4x4, from (column, row, 0, 1) of the picture to the frame's. A mirrored picture is seen from behind."""
        rows, columns = self.shape
        to_box = np.eye(4)
        if self.flip in ("lr", "both"):
            to_box[0] = [-1, 0, 0, columns - 1]
        if self.flip in ("ud", "both"):
            to_box[1] = [0, -1, 0, rows - 1]
        if self.transposed:
            to_box[[0, 1]] = to_box[[1, 0]]
        to_box[2, 2] = np.sign(np.linalg.det(to_box))
        scale = np.array([self.box.width, self.box.height]) / self.square_size
        to_frame = np.diag([*scale, 1.0, 1.0])
        to_frame[:2, 3] = np.array([self.box.left, self.box.top]) + (scale - 1) / 2
        return to_frame @ to_box

    @property
    def frame_to_picture(self) -> Matrix:
        return np.asarray(np.linalg.inv(self.picture_to_frame), np.float64)

    @property
    def moves_pixels(self) -> bool:
        whole = self.box == Box.whole(self.frame_shape)
        return not whole or self.pixel_aspect != 1 or self.transposed or self.flip != "none"

    def lies_as(self, other: "Layout") -> bool:
        """Whether the two differ in their greys at most."""
        return replace(self, black=other.black, white=other.white, tinted=other.tinted) == other

    def roi_in_frame(self, roi: Roi) -> Roi:
        return _moved(roi, in_plane(self.picture_to_frame)) if self.moves_pixels else roi

    def roi_in_picture(self, roi: Roi) -> Roi:
        return _moved(roi, in_plane(self.frame_to_picture)) if self.moves_pixels else roi

    def points_in_picture(self, points: Points) -> Points:
        """(n, 2), from the frame's pixels."""
        move = in_plane(self.frame_to_picture)
        return points @ move[:, :2].T + move[:, 2]

    def describe(self) -> str:
        """What is done to the frame, for users; empty where nothing is."""
        steps = []
        if self.box != Box.whole(self.frame_shape):
            steps.append(f"cropped to {self.box}")
        if self.pixel_aspect != 1:
            steps.append(f"pixels made square from {self.pixel_aspect:.3g}:1")
        if self.transposed:
            steps.append("turned upright from its side")
        elif self.flip != "none":
            steps.append(_FLIP_WORDS[self.flip])
        if self.tinted:
            steps.append("tint removed")
        if (self.black, self.white) != (0, 255):
            steps.append(f"greys {self.black}-{self.white} stretched")
        return "; ".join(steps)


_FLIP_WORDS = {
    "lr": "mirrored (flip lr)",
    "ud": "turned upright (flip ud)",
    "both": "turned upright and mirrored (flip both)",
}


def in_plane(matrix: Matrix) -> Points:
    """The (2, 3) part of a 4x4 map between two grids of pixels."""
    return matrix[:2, [0, 1, 3]]


def _moved(roi: Roi, move: Points) -> Roi:
    axes = move[:, :2] @ roi.unit_to_image()[:, :2]
    x, y = (move @ [roi.centre_x, roi.centre_y, 1]).tolist()
    if roi.shape == "sector":
        half_width, half_height = np.abs(axes).sum(axis=1).tolist()
        return Roi(x, y, half_width, half_height, shape="sector")
    directions, (long, short), _ = np.linalg.svd(axes)
    angle_deg = (np.degrees(np.arctan2(directions[1, 0], directions[0, 0])) + 90) % 180 - 90
    return replace(
        roi, centre_x=x, centre_y=y, half_width=float(long), half_height=float(short), angle_deg=float(angle_deg)
    )
