"""What the panel shows of a landmark set. The worker makes it, so that the host needs neither faiss nor OpenCV."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import GreyImage, Points

if TYPE_CHECKING:
    from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
    from USQualityGuidanceLib.guidance.target import Target


@dataclass(frozen=True, eq=False)
class SetOverview:
    name: str
    digest: str
    """Of the landmarks' poses and weights. Poses found with a set of another digest are not in this one's frame."""
    placed: bool
    simulated: bool
    positions_mm: Points
    gaps_mm: Numbers
    targets: Mapping[str, "Target"]
    jpegs: tuple[bytes, ...] = field(repr=False)
    problems: tuple[str, ...] = ()

    @classmethod
    def of(cls, landmarks: "LandmarkSet") -> "SetOverview":
        from USQualityGuidanceLib.guidance.coverage import gaps_mm

        digest = hashlib.sha256(landmarks.stamp.encode() + landmarks.image_to_model.tobytes()).hexdigest()[:16]
        return cls(
            landmarks.name,
            digest,
            landmarks.placed,
            landmarks.simulated,
            landmarks.positions_mm,
            gaps_mm(landmarks),
            dict(landmarks.targets),
            landmarks.jpegs,
            landmarks.problems,
        )

    def thumbnail(self, landmark: int) -> GreyImage | None:
        """None in a set that holds no images."""
        return np.asarray(Image.open(BytesIO(self.jpegs[landmark]))) if self.jpegs else None
