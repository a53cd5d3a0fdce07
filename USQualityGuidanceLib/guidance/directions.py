"""How to move the probe to reach a plane, in a sonographer's terms.

The marker is on the side of the image's last column, as in PLUS's MF orientation. Forward is away from you when you
hold the probe with its marker on your right. Turns are about the point where the probe touches the skin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Matrix, Points
from USQualityGuidanceLib.guidance.target import Target

type Motion = Literal["slide", "press", "rock", "fan", "rotate"]

ON_TARGET_MM, ON_TARGET_DEG = 2.0, 4.0
_LEAST_MM, _LEAST_DEG = 1.0, 2.0
_MM_PER_DEG = 0.7
"""What a turn moves the middle of the image by, to rank turns among slides."""

# Along, then about, the lateral, depth and elevation axes: the motion, and its words when positive and when negative.
_WORDS: tuple[tuple[Motion, str, str], ...] = (
    ("slide", "Slide {} mm towards the marker", "Slide {} mm away from the marker"),
    ("press", "Press {} mm deeper", "Ease off {} mm"),
    ("slide", "Slide {} mm forward", "Slide {} mm back"),
    ("fan", "Fan the beam {}° forward", "Fan the beam {}° back"),
    ("rotate", "Rotate {}° clockwise", "Rotate {}° anticlockwise"),
    ("rock", "Rock the beam {}° away from the marker", "Rock the beam {}° towards the marker"),
)


@dataclass(frozen=True, eq=False)
class Move:
    motion: Motion
    axis: int
    """The probe's lateral (0), depth (1) or elevation (2) axis."""
    amount: float
    """Millimetres along the axis, or right-handed degrees about it."""
    words: str
    arrow_mm: Points
    """A line to draw in the model's frame, with its head at the last point. That of a turn is an arc."""

    @property
    def is_turn(self) -> bool:
        return self.motion in ("rock", "fan", "rotate")


@dataclass(frozen=True, eq=False)
class Directions:
    target: str
    moves: tuple[Move, ...]
    """The largest first; none once on target."""
    distance_mm: float
    angle_deg: float

    @property
    def on_target(self) -> bool:
        return not self.moves

    @property
    def words(self) -> str:
        """The two moves that matter most."""
        return ". ".join(move.words for move in self.moves[:2]) or f"On the {self.target} plane: hold still"


def directions_to(target: Target, image_to_model: Matrix, shape: Sequence[int]) -> Directions:
    """To the target itself or, if that is the shorter turn, to the same plane with the probe the other way round."""
    probe_to_model = geometry.probe_to_model(image_to_model, shape)
    goal = np.linalg.solve(probe_to_model, geometry.probe_to_model(target.image_to_model, target.shape))
    if goal[0, 0] + goal[2, 2] < 0:
        goal = goal @ np.diag([-1.0, 1.0, -1.0, 1.0])
    amounts = np.concatenate([goal[:3, 3], Rotation.from_matrix(goal[:3, :3]).as_rotvec(degrees=True)])
    distance_mm, angle_deg = np.linalg.norm(amounts.reshape(2, 3), axis=1).tolist()
    moves = []
    if distance_mm > ON_TARGET_MM or angle_deg > ON_TARGET_DEG:
        for number in np.argsort(-np.abs(amounts) * np.repeat([1, _MM_PER_DEG], 3)).tolist():
            amount, (motion, positive, negative) = float(amounts[number]), _WORDS[number]
            if abs(amount) >= (_LEAST_MM if number < 3 else _LEAST_DEG):
                words = (positive if amount > 0 else negative).format(round(abs(amount)))
                arrow_mm = geometry.transform_points(probe_to_model, _arrow(number, amount))
                moves.append(Move(motion, number % 3, amount, words, arrow_mm))
    return Directions(target.name, tuple(moves), distance_mm, angle_deg)


def _arrow(number: int, amount: float) -> Points:
    """In the probe's frame, and long enough to see. That of a fan or a rock shows where the beam goes."""
    axis = np.eye(3)[number % 3]
    if number < 3:
        return np.outer([0, np.sign(amount) * np.clip(abs(amount), 12, 50)], axis)
    degrees = np.linspace(0, np.sign(amount) * np.clip(abs(amount), 25, 90), 9)
    start = (32.0, 0.0, 0.0) if number == 4 else (0.0, 40.0, 0.0)
    return Rotation.from_rotvec(np.outer(degrees, axis), degrees=True).apply(start)
