"""The standard planes of the four public head volumes. Model-labelled, by looking at slices: the data has no labels.

Voxel index i runs front to back, j from the top of the head to its base, and k away from the probe.
"""

from dataclasses import dataclass

from USQualityGuidanceLib.core.geometry import rigid, rotation_about
from USQualityGuidanceLib.core.types import Matrix

CENTRE_I, CENTRE_K = 105.0, 80.0
"""Roughly the centre of each head."""


@dataclass(frozen=True)
class HeadPlane:
    j: float
    """Where the plane crosses i = `CENTRE_I`."""
    tilt_deg: float
    """About k; positive dips the back of the plane towards the base of the head."""

    def plane_to_voxel(self) -> Matrix:
        """Rigid, in voxels: x runs front to back, y away from the probe, and the origin is the head's centre."""
        level = rigid([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
        turned = rotation_about((0, 0, 1), self.tilt_deg) @ level
        return rigid(turned[:3, :3], (CENTRE_I, self.j, CENTRE_K))


def _planes(*planes: tuple[float, float]) -> dict[str, HeadPlane]:
    names = ("transventricular", "transthalamic", "transcerebellar")
    return {name: HeadPlane(*plane) for name, plane in zip(names, planes, strict=True)}


HEAD_PLANES = {
    "21w": _planes((99, 0), (106, 4), (110, 22)),
    "22w": _planes((101, 0), (108, 6), (112, 24)),
    "23w": _planes((100, 0), (107, 6), (111, 22)),
    "24w": _planes((102, 0), (108, 6), (112, 22)),
}
