"""The atlas of the fetal head, and the view of it that the network reads.

It is the mean of four real heads, in millimetres: x runs from the face to the back of the head, y from the probe's side
to the far side, and z towards the crown. The origin is the middle of the transventricular plane. A head is symmetric,
so an image cannot show which of its sides the probe is on, and the atlas always has the probe on the same one.
"""

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.planes import HEAD_PLANES

INPUT_SHAPE = (96, 112)
VIEW_HALF_SIZE_MM = (49.0, 42.0)
SKULL_RADII_MM = (37.6, 27.7)
"""Along x and y, in the transventricular plane."""

PARTS = ("head", "abdomen", "femur", "thorax", "other")
PLANE_NAMES = HEAD_PLANES
"""The network has one more name, for a head in none of these."""

OTHER_SIDE = np.diag([1.0, -1.0, 1.0, 1.0])
"""The mirror through the midline. It takes a pose to the one that shows the same image from the head's other side."""

ATLAS_TO_MODEL = geometry.rigid([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], (0, 0, 4))
"""Onto the head of the fetal model."""


def level_view(normal: Numbers, point_mm: Numbers) -> Numbers:
    """The plane through this point as the network reads it: around the head, level, with the face on the left."""
    normal = normal * np.copysign(1 / np.linalg.norm(normal), normal[2])
    across = np.cross((0.0, 1.0, 0.0), normal)
    across /= np.linalg.norm(across) + 1e-9
    half_width, half_depth = VIEW_HALF_SIZE_MM
    return np.array([normal * (normal @ point_mm), across * half_width, np.cross(normal, across) * half_depth])


def cut_at(level_mm: float, pitch_deg: float, roll_deg: float = 0.0) -> Numbers:
    """The `level_view` at this height. Pitch dips the back of the plane to the base, and roll lifts its far side."""
    normal = np.array([np.tan(np.radians(pitch_deg)), -np.tan(np.radians(roll_deg)), 1.0])
    return level_view(normal, np.array([0.0, 0.0, level_mm]))
