"""Solids as signed distances (negative inside, in millimetres), and the tissues they are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats, Matrix, Points

Field = NDArray[Any]
"""Single precision; the type is open because NumPy's stubs widen it at every product with a Python number."""

Distance = Callable[[Field, Field, Field], Field]
"""Takes x, y and z that broadcast against each other."""


@dataclass(frozen=True, eq=False)
class Solid:
    distance: Distance
    low_mm: Points
    high_mm: Points
    """With `low_mm`, a box that holds the solid."""

    def grown(self, by_mm: float) -> "Solid":
        return Solid(lambda x, y, z: self.distance(x, y, z) - by_mm, self.low_mm - by_mm, self.high_mm + by_mm)

    def shell(self, thickness_mm: float) -> "Solid":
        return Solid(lambda x, y, z: np.abs(self.distance(x, y, z)), self.low_mm, self.high_mm).grown(thickness_mm / 2)

    def within(self, other: "Solid") -> "Solid":
        low_mm, high_mm = np.maximum(self.low_mm, other.low_mm), np.minimum(self.high_mm, other.high_mm)
        return Solid(lambda x, y, z: np.maximum(self.distance(x, y, z), other.distance(x, y, z)), low_mm, high_mm)

    def where(self, inside: Distance) -> "Solid":
        """The part in which `inside` is negative too."""
        return self.within(Solid(inside, self.low_mm, self.high_mm))

    def without(self, other: "Solid") -> "Solid":
        return self.where(lambda x, y, z: -other.distance(x, y, z))

    def moved(self, transform: Matrix) -> "Solid":
        """Under a transform that is rigid, or nearly so."""
        back = np.linalg.inv(transform)[:3].tolist()

        def distance(*point: Floats) -> Floats:
            # Leaving out the zeros keeps the coordinates as thin arrays for as long as possible.
            rows = (sum((k * axis for k, axis in zip(row, point, strict=False) if k), row[3]) for row in back)
            return self.distance(*rows)

        box = geometry.transform_points(transform, list(product(*zip(self.low_mm, self.high_mm, strict=True))))
        return Solid(distance, box.min(axis=0), box.max(axis=0))


@dataclass(frozen=True)
class Tissue:
    """Each is 0 to 1."""

    echo: float
    """Brightness from any direction."""
    specular: float = 0.0
    """Further brightness where the beam meets it squarely."""
    bone: float = 0.0
    """How strongly it shadows."""


FLUID = Tissue(0.015)
BONE = Tissue(0.62, 1.0, 1.0)
MEMBRANE = Tissue(0.3, 0.7)

Part = tuple[Solid, Tissue]
"""Later parts are painted over earlier ones."""

Bulge = tuple[Solid, float]
"""A piece of the body's surface, and over how many millimetres it blends into the pieces before it."""


def ellipsoid(centre_mm: ArrayLike, radii_mm: ArrayLike) -> Solid:
    centre, radii = np.asarray(centre_mm, dtype=float), np.asarray(radii_mm, dtype=float) * np.ones(3)

    def distance(*point: Floats) -> Floats:
        unit = [((axis - c) / r) ** 2 + 1e-9 for axis, c, r in zip(point, centre.tolist(), radii.tolist(), strict=True)]
        level = np.sqrt(sum(unit))
        slope = np.sqrt(sum(u / r**2 for u, r in zip(unit, radii.tolist(), strict=True)))
        return np.asarray(level * (level - 1) / slope)

    return Solid(distance, centre - radii, centre + radii)


def rod(start_mm: ArrayLike, end_mm: ArrayLike, radius_mm: float, end_radius_mm: float | None = None) -> Solid:
    """A cylinder or cone with round ends."""
    start, end = np.asarray(start_mm, dtype=float), np.asarray(end_mm, dtype=float)
    radius, end_radius = float(radius_mm), float(end_radius_mm or radius_mm)
    along, squared = (end - start).tolist(), float(np.sum((end - start) ** 2))

    def distance(*point: Floats) -> Floats:
        offset = [axis - s for axis, s in zip(point, start.tolist(), strict=True)]
        reach = sum(o * (a / squared) for o, a in zip(offset, along, strict=True))
        share = np.clip(reach, 0, 1)
        gap = sum(o * o for o in offset) + share * (share - 2 * reach) * squared
        return np.sqrt(np.maximum(gap, 0)) - (radius + (end_radius - radius) * share)

    return Solid(distance, np.minimum(start - radius, end - end_radius), np.maximum(start + radius, end + end_radius))


def tube(points_mm: Sequence[ArrayLike] | Points, radius_mm: float) -> list[Solid]:
    return [rod(start, end, radius_mm) for start, end in pairwise(points_mm)]


def blend(first: Floats, second: Floats, width_mm: float) -> Floats:
    """The union of two distances, with the crease between them filled."""
    return np.minimum(first, second) - np.maximum(width_mm - np.abs(first - second), 0) ** 2 / (4 * width_mm)


def union(solids: Sequence[Solid], width_mm: float = 1.0) -> Solid:
    return Solid(
        lambda x, y, z: reduce(lambda a, b: blend(a, b, width_mm), (solid.distance(x, y, z) for solid in solids)),
        np.min([solid.low_mm for solid in solids], axis=0) - width_mm / 4,
        np.max([solid.high_mm for solid in solids], axis=0) + width_mm / 4,
    )


def walled(solid: Solid, inside: Tissue, wall: Tissue = MEMBRANE, wall_mm: float = 0.9) -> list[Part]:
    return [(solid.grown(wall_mm), wall), (solid, inside)]


@dataclass(frozen=True, eq=False)
class Lattice:
    """Evenly spaced points, indexed (x, y, z)."""

    origin_mm: Points
    step_mm: float
    shape: tuple[int, int, int]

    @classmethod
    def around(cls, solids: Sequence[Solid], step_mm: float, margin_mm: float = 4.0) -> "Lattice":
        whole = union(solids).grown(margin_mm)
        x, y, z = np.ceil((whole.high_mm - whole.low_mm) / step_mm).astype(int).tolist()
        return cls(whole.low_mm, step_mm, (x, y, z))

    @property
    def index_to_mm(self) -> Matrix:
        return geometry.rigid(np.eye(3) * self.step_mm, self.origin_mm)

    def evaluate(self, solid: Solid, margin_mm: float) -> tuple[tuple[slice, ...], Floats]:
        """The block of points within `margin_mm` of the solid's box, and their distances from the solid."""
        box_mm = np.array([solid.low_mm - margin_mm, solid.high_mm + margin_mm + self.step_mm])
        first, stop = np.clip(((box_mm - self.origin_mm) / self.step_mm).astype(int), 0, self.shape)
        block = tuple(map(slice, first, stop))
        indices = zip(np.ogrid[block], self.origin_mm, strict=True)
        x, y, z = ((index * self.step_mm + origin).astype(np.float32) for index, origin in indices)
        return block, solid.distance(x, y, z)

    def surface(self, bulges: Sequence[Bulge]) -> Floats:
        """The signed distance from the blended surface; true only within a few millimetres of it."""
        field = np.full(self.shape, 50.0, np.float32)
        for solid, width_mm in bulges:
            block, distance = self.evaluate(solid, width_mm + 2 * self.step_mm)
            field[block] = blend(field[block], distance, width_mm)
        return field
