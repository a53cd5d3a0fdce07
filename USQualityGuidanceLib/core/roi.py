"""The region of a frame that is scored."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from USQualityGuidanceLib.core.types import Points

type Anatomy = Literal["", "skull", "trunk", "femur"]
ANATOMIES: tuple[Anatomy, ...] = ("skull", "trunk", "femur")


@dataclass(frozen=True)
class Roi:
    """An ellipse around the anatomy, or the rectangle of the imaged sector. All lengths are in pixels."""

    centre_x: float
    centre_y: float
    half_width: float
    """Along the direction `angle_deg`."""
    half_height: float
    angle_deg: float = 0.0
    """From the column axis towards the row axis."""
    shape: Literal["ellipse", "sector"] = "ellipse"
    anatomy: Anatomy = ""
    """What the finder took it for. Empty for a sector, and for an ellipse that a user drew."""

    @property
    def kind(self) -> str:
        """Regions of one kind can be compared in size and angle."""
        return self.anatomy or self.shape

    def unit_to_image(self) -> Points:
        """The (2, 3) map from the square [-1, 1] x [-1, 1] around the region to (column, row)."""
        cos, sin = np.cos(np.radians(self.angle_deg)), np.sin(np.radians(self.angle_deg))
        return np.array(
            [
                [cos * self.half_width, -sin * self.half_height, self.centre_x],
                [sin * self.half_width, cos * self.half_height, self.centre_y],
            ]
        )

    def outline(self, count: int = 8) -> Points:
        """`count` points around an ellipse, or a sector's four corners, as (column, row)."""
        if self.shape == "sector":
            unit = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])
        else:
            turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
            unit = np.stack([np.cos(turn), np.sin(turn)], axis=1)
        matrix = self.unit_to_image()
        return unit @ matrix[:, :2].T + matrix[:, 2]
