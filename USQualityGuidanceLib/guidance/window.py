"""The part of the screen that a set of release 0.1.0 was made from. Newer sets are made from each frame's picture."""

from typing import NamedTuple

from USQualityGuidanceLib.core.types import GreyImage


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


WHOLE = Window()
