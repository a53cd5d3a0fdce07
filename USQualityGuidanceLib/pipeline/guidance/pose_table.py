"""A recording's pose estimates as one array, which is quick to send, to save and to look a frame up in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State

_LISTED = 10
_IDS, _SEEN, _TRACKED = slice(6, 16), slice(16, 32), slice(32, 48)


@dataclass(frozen=True, eq=False)
class PoseTable:
    rows: Numbers
    """(frames, 48), by rising frame number. NaN stands for None."""
    states: tuple[str, ...]
    """What the numbers in the state column mean."""

    @classmethod
    def of(cls, estimates: Iterable[PoseEstimate]) -> "PoseTable":
        states, rows = list(State), []
        for pose in estimates:
            row, ids = np.full(_TRACKED.stop, np.nan), pose.landmarks[:_LISTED]
            numbers = (pose.time_s, pose.confidence, pose.disagreement_mm, pose.disagreement_deg)
            row[: _IDS.start + len(ids)] = np.array([pose.frame, states.index(pose.state), *numbers, *ids], float)
            for place, matrix in ((_SEEN, pose.image_to_model), (_TRACKED, pose.tracked_image_to_model)):
                if matrix is not None:
                    row[place] = matrix.ravel()
            rows.append(row)
        table = np.reshape(rows, (-1, _TRACKED.stop))
        return cls(table[np.argsort(table[:, 0], kind="stable")], tuple(map(str, states)))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[PoseEstimate]:
        return map(self._estimate, self.rows)

    @property
    def located(self) -> int:
        """How many frames have a pose."""
        return int(np.isfinite(self.rows[:, _SEEN.start]).sum())

    def at(self, frame: int) -> PoseEstimate | None:
        place = int(np.searchsorted(self.rows[:, 0], frame))
        return self._estimate(self.rows[place]) if place < len(self) and self.rows[place, 0] == frame else None

    def _estimate(self, row: Numbers) -> PoseEstimate:
        time_s, confidence, apart_mm, apart_deg = (None if np.isnan(x) else x for x in row[2 : _IDS.start].tolist())
        seen, tracked = (None if np.isnan(row[at.start]) else row[at].reshape(4, 4) for at in (_SEEN, _TRACKED))
        ids = tuple(int(number) for number in row[_IDS] if np.isfinite(number))
        state = State(self.states[int(row[1])])
        return PoseEstimate(int(row[0]), time_s, state, confidence or 0.0, ids, seen, tracked, apart_mm, apart_deg)
