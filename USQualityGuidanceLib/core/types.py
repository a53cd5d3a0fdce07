"""Aliases that name an array's shape."""

from collections.abc import Callable
from os import PathLike
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

GreyImage: TypeAlias = NDArray[np.uint8]
"""(rows, columns), in PLUS's MF orientation: row 0 is nearest the probe."""

Matrix: TypeAlias = NDArray[np.float64]
"""(4, 4), RAS, millimetres."""

Points: TypeAlias = NDArray[np.float64]
"""(n, 3) in millimetres, or (n, 2) as (column, row) in pixels."""

Floats: TypeAlias = NDArray[np.float32]

AnyPath: TypeAlias = str | PathLike[str]

Progress: TypeAlias = Callable[[float, str], None]
"""Told the fraction done and what is being done. It may raise `Cancelled` to stop the job."""


def no_progress(fraction: float, message: str) -> None:
    """The `Progress` of a caller that shows none."""
