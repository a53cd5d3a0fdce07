"""Reads a picture of a fetal head: finds the skull, cuts it out level, and reads the plane from that.

So the zoom, the depth setting, the fetus's age and the head's place on the screen do not reach the plane.
A *view* is (3, 2) in the picture's pixels: its centre, and the steps from there to its right and its bottom edge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np
from scipy.special import softmax

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.guidance.head.atlas import INPUT_SHAPE, PARTS, PLANE_NAMES, VIEW_HALF_SIZE_MM, level_view

_MOST_LOOKS = 4
_SURE_OF_PART = 0.6
_POSSIBLE, _MOST_DOUBT = 0.15, 0.7
_WORTH_A_CLOSER_LOOK = 0.1
_LEVEL_ENOUGH = 0.2
"""In half widths: a view whose corners are this near to those of the level one need not be read again."""


@dataclass(frozen=True, eq=False)
class Reading:
    parts: Floats
    """The probability of each of `PARTS`."""
    names: Floats
    """The probability of each of `PLANE_NAMES`, and last of none."""
    plane: Numbers
    """The `level_view` of the plane that the picture shows, in the atlas."""
    view: Numbers
    """The same in the picture."""
    face_left: float
    """The log odds that the face is at the view's left end, and not at its right. Never below 0."""
    errors_mm: Floats
    """What the network expects of the atlas's x, y and z."""
    appearance: Floats

    @property
    def head(self) -> float:
        """The probability that this is a roughly axial view of a head."""
        return float(self.parts[PARTS.index("head")])

    @property
    def part(self) -> str:
        """Empty unless the network is sure."""
        return PARTS[self.parts.argmax()] if self.parts.max() >= _SURE_OF_PART else ""

    @property
    def plane_name(self) -> str:
        """The likeliest standard plane; empty if it is likelier that the image shows none."""
        return (*PLANE_NAMES, "")[self.names.argmax()]

    @property
    def possible_planes(self) -> tuple[str, ...]:
        """Often two, since the transventricular and the transthalamic plane are only a few millimetres apart."""
        if self.names[-1] > _MOST_DOUBT:
            return ()
        possible = self.names[:-1] >= _POSSIBLE * self.names[:-1].sum()
        # The first and the last are too far apart for an image to be between them.
        possible[0 if self.names[0] < self.names[2] else 2] = False
        return tuple(compress(PLANE_NAMES, possible))


def move_to(view: Numbers, shape: tuple[int, ...]) -> Numbers:
    """Times the picture's plane, it gives the view's."""
    size = np.array(shape[::-1])
    return np.column_stack([(1, 0, 0), (view - np.outer((1, 0, 0), (size - 1) / 2)) * 2 / size])


def whole_view(shape: tuple[int, ...]) -> Numbers:
    """The view that just holds the picture."""
    scale = max(shape[0] / INPUT_SHAPE[0], shape[1] / INPUT_SHAPE[1]) / 2
    return np.array(
        [[(shape[1] - 1) / 2, (shape[0] - 1) / 2], [scale * INPUT_SHAPE[1], 0], [0, scale * INPUT_SHAPE[0]]]
    )


def cut_out(pixels: GreyImage, view: Numbers) -> GreyImage:
    """At `INPUT_SHAPE`. It samples finer and averages, so that speckle does not alias."""
    rows, columns = INPUT_SHAPE
    times = 4 if np.hypot(*view[1]) > 1.4 * columns else 2
    size = np.array([columns, rows]) * times
    steps = view[1:].T * 2 / size
    to_picture = np.column_stack([steps, view[0] - steps @ (size - 1) / 2])
    fine = cv2.warpAffine(pixels, to_picture, size.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    while fine.shape[1] > columns:
        fine = cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(fine, np.uint8)


def _view_of(plane: Numbers, view: Numbers, seen: Numbers) -> Numbers:
    """Where `plane` lies in the picture, given that `view` shows `seen`, which is in the same surface."""
    first_row = np.array([[1.0], [0.0], [0.0]])
    found = (plane - first_row * seen[0]) @ np.linalg.pinv(seen[1:]) @ view[1:] + first_row * view[0]
    # This head's proportions are not the atlas's, but its pixels are square.
    left, sizes, right = np.linalg.svd(found[1:] / np.array(VIEW_HALF_SIZE_MM)[:, None])
    return np.vstack([found[0], left @ right * max(np.sqrt(sizes.prod()), 0.02) * np.array(VIEW_HALF_SIZE_MM)[:, None]])


class HeadReader:
    def __init__(self, network: Callable[[Floats], list[Floats]]) -> None:
        self._network = network

    def __call__(self, pixels: GreyImage, last: Reading | None = None) -> Reading:
        """Given the reading of the frame before, it looks there first, and in a steady scan nowhere else."""
        if last is not None and (reading := self._settle(pixels, last.view, last.face_left)).head > 0.5:
            return reading
        first = self._look(pixels, whole_view(pixels.shape), 0.0)
        if first.head < _WORTH_A_CLOSER_LOOK:
            return first
        closer = self._settle(pixels, first.view, first.face_left)
        return closer if closer.head > min(first.head, 0.5) else first

    def _settle(self, pixels: GreyImage, view: Numbers, face_left: float) -> Reading:
        for _ in range(_MOST_LOOKS - 1):
            reading = self._look(pixels, view, 0.6 * face_left)
            # Whether the face is on the left or the right, the network has seen the same head.
            turned = reading.view * [[1], [np.sign(reading.view[1] @ view[1])], [1]]
            if reading.head < _WORTH_A_CLOSER_LOOK or np.linalg.norm(turned - view) < _LEVEL_ENOUGH * np.hypot(
                *view[1]
            ):
                break
            view, face_left = reading.view, reading.face_left
        return reading

    def _look(self, pixels: GreyImage, view: Numbers, face_left: float) -> Reading:
        """`face_left` is what earlier looks say of this view."""
        outputs = self._network(cut_out(pixels, view)[None, None] * np.float32(1 / 255))
        seen, errors_mm, face_logit, parts, names, appearance = (output[0] for output in outputs)
        face_left += float(face_logit)
        seen = seen.astype(float) * (np.copysign(1, face_left), 1, 1)
        plane = level_view(np.cross(seen[1], seen[2]) + 1e-9, seen[0])
        level = _view_of(plane, view, seen)
        return Reading(softmax(parts), softmax(names), plane, level, abs(face_left), errors_mm, appearance)
