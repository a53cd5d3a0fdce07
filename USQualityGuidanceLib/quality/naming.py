"""Turns the backbone's chances of each view into the name of a plane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from USQualityGuidanceLib.core.planes import HEAD_PLANES, OFF_PLANE, OTHER, STANDARD_PLANES, VIEWS
from USQualityGuidanceLib.core.types import Floats

NAMES = (*STANDARD_PLANES, OTHER)
_HEADS = len(HEAD_PLANES)
_OFF_PLANE = VIEWS.index(OFF_PLANE)
_SURE = 0.85
_WORTH_A_MENTION = 0.2


class Name(NamedTuple):
    plane: str
    between: str
    """The runner-up, where it has a fair chance."""


def plane_chances(views: Floats) -> Floats:
    """For each of `NAMES`. A head that is off its plane counts for the nearest, to be judged, and flagged, as that."""
    chances = np.delete(views, _OFF_PLANE) + np.float32(1e-9)
    chances[:_HEADS] *= 1 + views[_OFF_PLANE] / chances[:_HEADS].sum()
    return chances


def name_plane(views: Floats) -> Name:
    """First the part of the body, so that a head is not outvoted for being between two of its planes."""
    chances = plane_chances(views)
    is_head = chances[:_HEADS].sum() > chances[_HEADS:].max()
    best = int(chances[:_HEADS].argmax() if is_head else _HEADS + chances[_HEADS:].argmax())
    chances[best] = 0
    return Name(NAMES[best], NAMES[chances.argmax()] if chances.max() > _WORTH_A_MENTION else "")


def is_sure(views: Floats) -> bool:
    return bool(plane_chances(views).max() > _SURE)


def pooled_views(opinions: Sequence[Floats]) -> Floats:
    """The mean of the logits: a look that is sure outweighs one that is not."""
    pooled = np.exp(np.mean(np.log(np.maximum(opinions, 1e-6)), axis=0))
    return np.asarray(pooled / pooled.sum(), np.float32)
