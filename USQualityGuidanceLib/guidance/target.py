"""A plane to reach. It needs NumPy alone, so that the panel can give directions in Slicer's own process."""

from dataclasses import dataclass

from USQualityGuidanceLib.core.types import Matrix


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    image_to_model: Matrix
    shape: tuple[int, int]
