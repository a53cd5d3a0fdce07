"""The next move towards a plane, in a sonographer's terms.

A plane is reached in any window and at any turn within it, so the error is an offset and two tilts. The marker is on
the side of the image's last column, as in PLUS's MF orientation. Forward is away from you when you hold the probe with
its marker on your right. Turns are about the point where the probe touches the skin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.planes import HEAD_PLANES
from USQualityGuidanceLib.core.results import LEAST_CONFIDENCE, Bearing, PoseEstimate, Speaker
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.guidance.target import Target

type Motion = Literal["slide", "fan", "rotate"]

ON_PLANE = (2.0, 4.0)
"""The offset in mm and the tilt in degrees within which geometry alone says that the plane is reached."""
NAMED_EXACTING, NAMED_AT_REST = (2.5, 6.0), (7.5, 26.0)
"""The same where the image is also named as the plane. Sonographers' own planes are read up to the second apart, so a
probe that has come to rest is left there. See `Bearing.exacting` for the first."""
_MM_PER_DEG = 0.5
"""What a tilt moves the anatomy's edge by, to rank tilts among slides."""
# Each motion, the axis that it is along or about, and its words when positive and when negative.
_MOVES: tuple[tuple[Motion, int, str, str], ...] = (
    ("slide", 2, "Slide {} mm forward", "Slide {} mm back"),
    ("fan", 0, "Fan the beam {}° forward", "Fan the beam {}° back"),
    ("rotate", 1, "Rotate {}° clockwise", "Rotate {}° anticlockwise"),
    ("slide", 0, "Slide {} mm towards the marker", "Slide {} mm away from the marker"),
)


@dataclass(frozen=True, eq=False)
class Move:
    motion: Motion
    axis: int
    """The probe's lateral (0), depth (1) or elevation (2) axis."""
    amount: float
    """Millimetres along the axis, or right-handed degrees about it."""
    arrow_mm: Points
    """A line to draw in the model's frame, with its head at the last point. That of a turn is an arc."""

    @property
    def is_turn(self) -> bool:
        return self.motion != "slide"


@dataclass(frozen=True, eq=False)
class Directions:
    target: str
    words: str
    on_target: bool = False
    """Whether the words say to hold still."""
    move: Move | None = None
    """The one that the words ask for, if they ask for one."""
    distance_mm: float | None = None
    """From the middle of the target to the image's plane."""
    angle_deg: float | None = None
    """Between the two planes."""
    bearing: Bearing | None = None
    """What all this goes by."""


def directions_to(target: Target, estimate: PoseEstimate, shape: Sequence[int]) -> Directions | None:
    """None for a frame that nothing places. `shape` serves only for poses that were stored without a bearing."""
    bearing = estimate.bearing
    if bearing is None and estimate.state is State.COARSE:
        return Directions(target.name, f"This looks like the {estimate.plane}: find the head first")
    if bearing is None and estimate.image_to_model is not None:
        bearing = Bearing(
            geometry.probe_to_model(*estimate.of_picture(estimate.image_to_model, shape)),
            Speaker.IMAGE,
            estimate.confidence,
        )
    return None if bearing is None else directions_from(bearing, target)


def directions_from(bearing: Bearing, target: Target) -> Directions:
    to_probe = np.linalg.inv(bearing.probe_to_model)
    along_mm, _, offset_mm = geometry.image_centre(to_probe @ target.image_to_model, target.shape).tolist()
    normal = geometry.image_axes(to_probe @ target.image_to_model)[:, 2]
    across, down, ahead = np.clip(normal * np.copysign(1, normal[2]), -1, 1).tolist()
    fan_deg, rotate_deg, angle_deg = np.degrees(
        [np.arctan2(-down, ahead), np.arcsin(across), np.arccos(ahead)]
    ).tolist()

    def answer(words: str, move: Move | None = None, *, on_target: bool = False) -> Directions:
        prefix = "By the tracker: " if bearing.speaker is Speaker.TRACKER else ""
        return Directions(target.name, prefix + words, on_target, move, abs(offset_mm), angle_deg, bearing)

    def within(limits: tuple[float, float]) -> bool:
        return bool(np.hypot(offset_mm / limits[0], angle_deg / limits[1]) <= 1)

    if bearing.confidence < LEAST_CONFIDENCE:
        return Directions(target.name, "No direction: the pose is too uncertain", bearing=bearing)
    name = target.name.casefold()
    judged = bearing.planes is not None and name in HEAD_PLANES
    half_width_mm = geometry.pixel_spacing_mm(target.image_to_model)[0] * target.shape[1] / 2
    in_view = judged or abs(along_mm) <= half_width_mm
    if judged and name in (bearing.planes or ()) and within(NAMED_EXACTING if bearing.exacting else NAMED_AT_REST):
        return answer(f"On the {target.name} plane: hold still", on_target=True)
    if in_view and within(ON_PLANE):
        if judged or bearing.speaker is Speaker.TRACKER:
            return answer(f"Near the {target.name} plane, which the image does not show yet: search slowly")
        return answer(f"On the {target.name} plane: hold still", on_target=True)

    amounts = (offset_mm, fan_deg, rotate_deg, 0.0 if in_view else along_mm)
    chosen = int(np.argmax(np.abs(amounts) * (1, _MM_PER_DEG, _MM_PER_DEG, 1)))
    (motion, axis, positive, negative), amount = _MOVES[chosen], amounts[chosen]
    words = (positive if amount > 0 else negative).format(max(1, round(abs(amount))))
    arrow_mm = geometry.transform_points(bearing.probe_to_model, _arrow(motion, axis, amount))
    move = Move(motion, axis, amount, arrow_mm)
    return answer(words + _on_the_head(move, bearing), move)


def _on_the_head(move: Move, bearing: Bearing) -> str:
    """What the move does on a head. That holds on either side of it, while the probe's own words swap."""
    if bearing.crown is None or (move.motion, move.axis) == ("slide", 0):
        return ""
    # A clockwise turn brings the marker's end of the probe back.
    forward = -move.amount if move.motion == "rotate" else move.amount
    goal = "the crown" if forward * bearing.crown > 0 else "the neck"
    cue = f", the marker towards {goal}" if move.motion == "rotate" else f", towards {goal}"
    return cue + (" (side open: reverse if it leads away)" if bearing.side_open else "")


def _arrow(motion: Motion, axis: int, amount: float) -> Points:
    """In the probe's frame, and long enough to see. That of a fan shows where the beam goes."""
    if motion == "slide":
        return np.outer([0, np.sign(amount) * np.clip(abs(amount), 12, 50)], np.eye(3)[axis])
    degrees = np.linspace(0, np.sign(amount) * np.clip(abs(amount), 25, 90), 9)
    start = (32.0, 0.0, 0.0) if motion == "rotate" else (0.0, 40.0, 0.0)
    return Rotation.from_rotvec(np.outer(degrees, np.eye(3)[axis]), degrees=True).apply(start)
