"""Aliases that name an array's shape."""

from collections.abc import Callable
from os import PathLike

import numpy as np
from numpy.typing import NDArray

type GreyImage = NDArray[np.uint8]
"""(rows, columns), in PLUS's MF orientation: row 0 is nearest the probe."""

type Chroma = NDArray[np.uint8]
"""(2, rows, columns): Cb and Cr, 128 where there is no colour. It covers a whole frame, at any size."""

type Matrix = NDArray[np.float64]
"""(4, 4), RAS, millimetres."""

type Points = NDArray[np.float64]
"""(n, 3) in millimetres, or (n, 2) as (column, row) in pixels."""

type Floats = NDArray[np.float32]

type AnyPath = str | PathLike[str]

type Progress = Callable[[float, str], None]
"""Told the fraction done and what is being done. It may raise `Cancelled` to stop the job."""


def no_progress(fraction: float, message: str) -> None:
    """The `Progress` of a caller that shows none."""
