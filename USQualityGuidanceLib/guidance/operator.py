"""A simulated operator, who knows nothing but the directions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.directions import Move, directions_to
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.target import Target

_FPS = 10.0
_FASTEST_A_FRAME = 3.0
"""Millimetres, or degrees."""
_CLUMSINESS = 0.25
_HOLD_FRAMES = 4
_CLEARLY_AWAY_MM = 18.0
"""In the sum of the offset's millimetres and the tilt's degrees."""


def moved(image_to_model: Matrix, shape: Sequence[int], move: Move, amount: float) -> Matrix:
    """The pose after `amount` of one motion."""
    probe_to_model = geometry.probe_to_model(image_to_model, shape)
    axis, contact_mm = probe_to_model[:3, move.axis], probe_to_model[:3, 3]
    step = (
        geometry.rotation_about(axis, amount, contact_mm) if move.is_turn else geometry.rigid(np.eye(3), axis * amount)
    )
    return step @ image_to_model


def plane_error(image_to_model: Matrix, target: Target) -> tuple[float, float]:
    """How far the target's middle is from an image's plane in mm, and the tilt between the two in degrees."""
    normal, wanted = (geometry.image_axes(pose)[:, 2] for pose in (image_to_model, target.image_to_model))
    offset_mm = normal @ (geometry.image_centre(target.image_to_model, target.shape) - image_to_model[:3, 3])
    return abs(float(offset_mm)), float(np.degrees(np.arccos(min(abs(normal @ wanted), 1.0))))


def follow_directions(
    scan: Callable[[Matrix], GreyImage],
    locator: Locator,
    target: Target,
    start: Matrix,
    rng: np.random.Generator,
    seconds: float = 15.0,
) -> Iterator[tuple[Matrix, PoseEstimate]]:
    """Each frame's true and estimated pose, until the directions have said "hold still" for a moment or time is up.

    The operator makes part of each move, a little wrongly, and casts about when there is none. Where the side is open,
    moves that have led clearly away are reversed.
    """
    locator.reset()
    pose, held, sense, least_error_mm = start, 0, 1, np.inf
    for index in count():
        pixels = scan(pose)
        estimate = locator.push(Frame(index, index / _FPS, pixels))
        yield pose, estimate
        if held == _HOLD_FRAMES or index >= seconds * _FPS:
            return
        way = directions_to(target, estimate, pixels.shape)
        held = held + 1 if way is not None and way.on_target else 0
        if way is None or way.distance_mm is None or way.angle_deg is None:
            pose = geometry.rigid(np.eye(3), rng.normal(0, 1.5, 3)) @ pose
        elif way.move is not None:
            error_mm = way.distance_mm + way.angle_deg
            if way.bearing is not None and way.bearing.side_open and error_mm > least_error_mm + _CLEARLY_AWAY_MM:
                sense, least_error_mm = -sense, error_mm
            least_error_mm = min(least_error_mm, error_mm)
            amount = np.clip(0.4 * way.move.amount, -_FASTEST_A_FRAME, _FASTEST_A_FRAME) * rng.normal(1, _CLUMSINESS)
            pose = moved(pose, pixels.shape, way.move, sense * float(amount))
