"""A procedural fetus: its shape, its organs and its standard planes. Needs NumPy alone.

The model frame is the fetus's own RAS. Its origin is the centre of the skull and its axes are the head's, at every seed
and age.
"""

import numpy as np
from numpy.typing import ArrayLike

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.types import Floats, Matrix, Points
from USQualityGuidanceLib.simulation import body, head
from USQualityGuidanceLib.simulation.solids import Bulge, Lattice, Part

PLANES = ("transventricular", "transthalamic", "transcerebellar", "abdomen", "heart", "femur", "spine", "profile")
AGES_WEEKS = (20.0, 28.0)
DEFAULT_AGE_WEEKS = 24.0

_NECK_MM = (0.0, -9.0, -28.0)
_GROWTH_PER_WEEK = 0.05
_RIGHT, _BACK = (1.0, 0.0, 0.0), (0.0, -1.0, 0.0)


class Fetus:
    """Solids are laid out at the size of 24 weeks; multiplying by `scale` gives the model frame."""

    def __init__(self, seed: int = 0, age_weeks: float = DEFAULT_AGE_WEEKS) -> None:
        if not AGES_WEEKS[0] <= age_weeks <= AGES_WEEKS[1]:
            raise UsageError(f"the age must be {AGES_WEEKS[0]:g} to {AGES_WEEKS[1]:g} weeks, not {age_weeks:g}")
        if seed < 0:
            raise UsageError(f"the seed must not be negative, and is {seed}")
        self.seed, self.age_weeks = seed, age_weeks
        self.scale = 1 + _GROWTH_PER_WEEK * (age_weeks - DEFAULT_AGE_WEEKS)
        rng = np.random.default_rng(seed)
        self._limbs = body.pose_limbs(rng)
        # Seed 0 is the average fetus, in which landmark sets are placed.
        spread = rng.uniform(-1, 1, 7) * (seed != 0)
        self._head = geometry.rigid(np.diag(1 + 0.04 * spread[:3]))
        curl = geometry.rotation_about(_RIGHT, 10 + 4 * spread[3], _NECK_MM)
        self._trunk = curl @ geometry.rigid(np.diag(1 + 0.03 * spread[4:]), np.subtract(_NECK_MM, body.NECK_MM))

    @property
    def head_radii_mm(self) -> Points:
        """Of the skull's outer surface, along x, y and z."""
        return self._placed(self._head, head.SKULL_RADII_MM)

    @property
    def structures_mm(self) -> dict[str, Points]:
        """Where named structures lie."""
        femurs = {f"{side} femur": self._femur(side).mean(axis=0) for side in ("left", "right")}
        return {
            **{name: self._placed(self._head, point) for name, point in head.STRUCTURES_MM.items()},
            **{name: self._placed(self._trunk, point) for name, point in (body.STRUCTURES_MM | femurs).items()},
        }

    @property
    def skin_points_mm(self) -> dict[str, Points]:
        """Points of the head that are easy to find on any mesh of a fetus."""
        return {name: self._placed(self._head, point) for name, point in head.SKIN_POINTS_MM.items()}

    @property
    def axis_mm(self) -> Points:
        """Points down the middle of the body, from crown to rump."""
        trunk = [self._placed(self._trunk, (0, 0, z_mm)) for z_mm in range(70, -51, -20)]
        return np.array([self._placed(self._head, (0, 0, 20)), np.zeros(3), *trunk])

    def plane(self, name: str, shape: tuple[int, int], width_mm: float | None = None) -> Matrix:
        """`image_to_model` of a standard plane. The default width shows the anatomy at the same size at any age."""
        hip, knee = self._femur("left")
        planes: dict[str, tuple[Matrix, ArrayLike, ArrayLike, ArrayLike]] = {
            # The part's frame; then the image's centre, lateral direction and depth direction in it.
            "transventricular": (self._head, (0, 0, 4), _BACK, _RIGHT),
            "transthalamic": (self._head, (0, 0, -2), _BACK, _RIGHT),
            "transcerebellar": (self._head, (0, -2, -7.5), (0, -0.905, -0.425), _RIGHT),
            "abdomen": (self._trunk, (0, 0, 0), _BACK, _RIGHT),
            "heart": (self._trunk, (0, 0, 33), _BACK, _RIGHT),
            "femur": (self._trunk, (hip + knee) / 2, hip - knee, _RIGHT),
            "spine": (self._trunk, (0, -2, 15), (0, 0, -1), (0, 1, 0)),
            "profile": (self._head, (0, 8, -12), (0, 0, -1), _BACK),
        }
        if name not in planes:
            raise UsageError(f'the phantom has no plane "{name}". It has: {", ".join(PLANES)}')
        frame, centre, lateral, depth = planes[name]
        lateral, depth = (frame[:3, :3] @ np.asarray(direction, dtype=float) for direction in (lateral, depth))
        lateral = lateral / np.linalg.norm(lateral)
        depth = depth - lateral * (lateral @ depth)
        depth /= np.linalg.norm(depth)
        axes = np.stack([lateral, depth, np.cross(lateral, depth)], axis=1)
        centre_mm = self._placed(frame, centre)
        spacing_mm = (width_mm or 120 * self.scale) / shape[1]
        return geometry.image_pose(centre_mm - depth * spacing_mm * (shape[0] - 1) / 2, axes, spacing_mm, shape)

    def surface(self) -> list[Bulge]:
        pieces = ((self._head, head.surface()), (self._trunk, body.surface(self._limbs)))
        return [(solid.moved(frame), width_mm) for frame, bulges in pieces for solid, width_mm in bulges]

    def parts(self) -> list[Part]:
        rng = np.random.default_rng([self.seed, 1])
        maturity = float(np.interp(self.age_weeks, AGES_WEEKS, (0, 1)))
        pieces = ((self._trunk, body.parts(self._limbs, rng)), (self._head, head.parts(rng, maturity)))
        return [(solid.moved(frame), tissue) for frame, parts in pieces for solid, tissue in parts]

    def skin(self, step_mm: float = 1.0) -> tuple[Floats, Matrix]:
        """A grid, indexed (x, y, z), that is zero on the skin and negative inside; and its `index_to_model`."""
        bulges = self.surface()
        lattice = Lattice.around([solid for solid, _ in bulges], step_mm)
        return lattice.surface(bulges), geometry.rigid(np.eye(3) * self.scale) @ lattice.index_to_mm

    def _femur(self, side: str) -> Points:
        leg = self._limbs[f"{side} leg"]
        return np.array([leg.root, leg.joint])

    def _placed(self, frame: Matrix, point: ArrayLike) -> Points:
        return geometry.transform_points(frame, np.atleast_2d(point))[0] * self.scale
