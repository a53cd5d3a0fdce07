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


def moved(image_to_model: Matrix, shape: Sequence[int], move: Move, amount: float) -> Matrix:
    """The pose after `amount` of one motion."""
    probe_to_model = geometry.probe_to_model(image_to_model, shape)
    axis, contact_mm = probe_to_model[:3, move.axis], probe_to_model[:3, 3]
    step = (
        geometry.rotation_about(axis, amount, contact_mm) if move.is_turn else geometry.rigid(np.eye(3), axis * amount)
    )
    return step @ image_to_model


def follow_directions(
    scan: Callable[[Matrix], GreyImage],
    locator: Locator,
    target: Target,
    start: Matrix,
    rng: np.random.Generator,
    seconds: float = 15.0,
) -> Iterator[tuple[Matrix, PoseEstimate]]:
    """Each frame's true and estimated pose, until the directions have said "hold still" for a moment or time is up.

    The operator makes part of the two moves that are put in words, a little wrongly, and casts about when lost.
    """
    locator.reset()
    pose, held = start, 0
    for index in count():
        pixels = scan(pose)
        estimate = locator.push(Frame(index, index / _FPS, pixels))
        yield pose, estimate
        if held == _HOLD_FRAMES or index >= seconds * _FPS:
            return
        if estimate.image_to_model is None:
            pose, held = geometry.rigid(np.eye(3), rng.normal(0, 1.5, 3)) @ pose, 0
            continue
        moves = directions_to(target, estimate.image_to_model, pixels.shape).moves
        held = 0 if moves else held + 1
        for move in moves[:2]:
            amount = np.clip(0.4 * move.amount, -_FASTEST_A_FRAME, _FASTEST_A_FRAME) * rng.normal(1, _CLUMSINESS)
            pose = moved(pose, pixels.shape, move, float(amount))
