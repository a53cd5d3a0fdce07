"""The matrices in a sequence of transforms, without those that stand for a lost tool.

Slicer's reader of PLUS files drops the statuses, and keeps the identity that PLUS wrote for a lost tool. Where a
sequence has no item for a while, the browser goes on showing the last one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.timing import SECONDS_PER_UNIT
from USQualityGuidanceLib.io.transforms import is_identity, placeholders
from USQualityGuidanceLib.pipeline.live.tools import BRIDGED_S, is_hand_held
from USQualityGuidanceLib.scene.nodes import to_parent


def index_times_s(sequence: Any) -> NDArray[np.float64] | None:
    """None unless the sequence is indexed by a time."""
    scale = SECONDS_PER_UNIT.get(sequence.GetIndexUnit().strip().lower())
    if scale is None or sequence.GetIndexType() != sequence.NumericIndex:
        return None
    values = map(sequence.GetNthIndexValue, range(sequence.GetNumberOfDataNodes()))
    return np.array([float(value or "nan") for value in values]) * scale


def matrix_of(transform: Any) -> Matrix | None:
    """None if it is not linear, or if a status says that its tool was lost."""
    statuses = [name for name in transform.GetAttributeNames() if name.endswith("TransformStatus")]
    is_lost = any(transform.GetAttribute(name).upper() != "OK" for name in statuses)
    return None if is_lost or not transform.IsLinear() else to_parent(transform)


class Track:
    def __init__(self, sequence: Any) -> None:
        self._sequence, self.version = sequence, sequence.GetMTime()
        self._times_s = index_times_s(sequence)
        self._is_hand_held = is_hand_held(sequence.GetAttribute("Sequences.Source") or sequence.GetName())
        self._matrices = matrices = np.full((sequence.GetNumberOfDataNodes(), 4, 4), np.nan)
        for item in range(len(matrices)):
            if (matrix := matrix_of(sequence.GetNthDataNode(item))) is not None:
                matrices[item] = matrix
        was_never_found = self._is_hand_held and is_identity(matrices).all()
        matrices[placeholders(matrices) | was_never_found] = np.nan

    def at(self, index_value: str) -> Matrix | None:
        """The matrix that the browser shows at that index, if it can be believed."""
        item = self._sequence.GetItemNumberFromIndexValue(index_value, False)
        if item < 0 or np.isnan(self._matrices[item]).any():
            return None
        if self._is_hand_held and self._times_s is not None:
            wanted_s = float(index_value) * SECONDS_PER_UNIT[self._sequence.GetIndexUnit().strip().lower()]
            if abs(wanted_s - self._times_s[item]) > BRIDGED_S:
                return None
        return self._matrices[item]
