"""The part of the screen that shows ultrasound, so that margins and menus take up none of the network's few pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import GreyImage

SURVEY_SHAPE = (48, 64)
_FEWEST_FRAMES = 20
_WORTH_CROPPING = 0.7


class Window(NamedTuple):
    """Its edges, as shares of the image's width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def origin(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Its first column and row."""
        return min(round(self.left * shape[1]), shape[1] - 1), min(round(self.top * shape[0]), shape[0] - 1)

    def crop(self, pixels: GreyImage) -> GreyImage:
        (rows, columns), (left, top) = pixels.shape, self.origin(pixels.shape)
        return pixels[top : max(top + 1, round(self.bottom * rows)), left : max(left + 1, round(self.right * columns))]

    @property
    def move(self) -> Numbers:
        """Times an image's plane, it gives the window's."""
        centre = [1, self.left + self.right - 1, self.top + self.bottom - 1]
        return np.array([centre, [0, self.right - self.left, 0], [0, 0, self.bottom - self.top]])


WHOLE = Window()


class WindowFinder:
    """Finds the largest area that changes from frame to frame."""

    def __init__(self) -> None:
        self._count, self._moments = 0, np.zeros((2, *SURVEY_SHAPE))

    def add(self, small: GreyImage) -> None:
        self._count += 1
        self._moments += (small, np.square(small, dtype=float))

    def window(self) -> Window:
        if self._count < _FEWEST_FRAMES:
            return WHOLE
        mean, mean_square = self._moments / self._count
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        changing = (deviation > 0.04 * deviation.max()).astype(np.uint8)
        boxes = cv2.connectedComponentsWithStats(changing)[2][1:]
        if not len(boxes):
            return WHOLE
        # Echoes can lie apart, with fluid between them. A clock is small beside them.
        left, top, width, height, _ = boxes[boxes[:, -1] >= 0.15 * boxes[:, -1].max()].T
        rows, columns = SURVEY_SHAPE
        edges = np.array([left.min(), top.min(), (left + width).max(), (top + height).max()])
        found = Window(*(edges / (columns, rows, columns, rows)).tolist())
        return found if (found.right - found.left) * (found.bottom - found.top) < _WORTH_CROPPING else WHOLE
