"""What is known of the volumes' planes and of the stills, and what may be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

from USQualityGuidanceLib.guidance.head.atlas import PLANE_NAMES
from USQualityGuidanceTraining.quality.stills import HEAD, Still

SLICED_PLANES = ((-0.5, 0.0), (-3.5, 5.5), (-6.0, 22.5))
"""The level in mm and the pitch in degrees of each standard plane in the atlas: the mean of `HEAD_PLANES`."""


def names_of(still: Still) -> tuple[str, ...]:
    """The standard planes of the head that it may be. HC18's were taken to measure the head, which is done in two."""
    if still.plane == HEAD:
        return PLANE_NAMES if still.given_skull is None else PLANE_NAMES[:2]
    return (still.plane,) if still.plane in PLANE_NAMES else ()


def part_of(still: Still) -> str:
    return HEAD if names_of(still) else still.plane


@dataclass(frozen=True)
class Lesson:
    """What a network may learn from."""

    volumes: tuple[str, ...]
    left_out_plane: str = ""

    def stills(self, stills: Sequence[Still]) -> list[Still]:
        """None of a test patient's, nor of a patient who has a still of the plane that is left out."""
        barred = {still.subject for still in stills if still.plane == self.left_out_plane}
        return [still for still in stills if still.part != "test" and still.subject not in barred]


SHIPPED = Lesson(("21w", "22w", "23w", "24w"))
CHECK = Lesson(("21w", "23w", "24w"), "transcerebellar")
