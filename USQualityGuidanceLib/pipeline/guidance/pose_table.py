"""A recording's pose estimates as one array, which is quick to send, to save and to look a frame up in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.layout import FLIPS, Box, Layout
from USQualityGuidanceLib.core.planes import HEAD_PLANES, STANDARD_PLANES
from USQualityGuidanceLib.core.results import Bearing, PoseEstimate, Speaker, TrackerProblem
from USQualityGuidanceLib.core.states import State

_LISTED = 10
_IDS, _SEEN, _TRACKED = slice(6, 16), slice(16, 32), slice(32, 48)
_PLANE, _PROBLEM, _BEARING, _LAYOUT = 48, 49, slice(50, 74), slice(74, 86)
_WIDTH = _LAYOUT.stop
# Stored tables hold places in these lists, so add to their ends only.
_PLANES, _PROBLEMS, _SPEAKERS = ("", *STANDARD_PLANES), (None, *TrackerProblem), tuple(Speaker)


def _bearing_numbers(bearing: Bearing) -> Numbers:
    named = [None if bearing.planes is None else name in bearing.planes for name in HEAD_PLANES]
    facts = [_SPEAKERS.index(bearing.speaker), bearing.confidence, bearing.crown, bearing.side_open, bearing.exacting]
    return np.array([*bearing.probe_to_model.ravel(), *facts, *named], float)


def _bearing(numbers: Numbers) -> Bearing | None:
    if np.isnan(numbers[0]):
        return None
    speaker, confidence, crown, side_open, exacting, *named = numbers[16:].tolist()
    planes = None if np.isnan(named[0]) else tuple(compress(HEAD_PLANES, named))
    side = None if np.isnan(crown) else int(crown)
    return Bearing(
        numbers[:16].reshape(4, 4), _SPEAKERS[int(speaker)], confidence, planes, side, bool(side_open), bool(exacting)
    )


def _layout_numbers(layout: Layout) -> list[float]:
    turn, greys = (layout.transposed, FLIPS.index(layout.flip)), (layout.black, layout.white, layout.tinted)
    return [layout.pixel_aspect, *layout.frame_shape, *layout.box, *turn, *greys]


def _layout(numbers: Numbers) -> Layout | None:
    if np.isnan(numbers[0]):
        return None
    rows, columns, *box, transposed, flip, black, white, tinted = numbers[1:].astype(int).tolist()
    aspect = float(numbers[0])
    return Layout((rows, columns), Box(*box), aspect, bool(transposed), FLIPS[flip], black, white, bool(tinted))


@dataclass(frozen=True, eq=False)
class PoseTable:
    rows: Numbers
    """A row for each frame, by rising number. NaN stands for None. Release 0.1.0 stored only the first 48 columns."""
    states: tuple[str, ...]
    """What the numbers in the state column mean."""

    @classmethod
    def of(cls, estimates: Iterable[PoseEstimate]) -> "PoseTable":
        states, rows = list(State), []
        for pose in estimates:
            row, ids = np.full(_WIDTH, np.nan), pose.landmarks[:_LISTED]
            numbers = (pose.time_s, pose.confidence, pose.disagreement_mm, pose.disagreement_deg)
            row[: _IDS.start + len(ids)] = np.array([pose.frame, states.index(pose.state), *numbers, *ids], float)
            for place, matrix in ((_SEEN, pose.image_to_model), (_TRACKED, pose.tracked_image_to_model)):
                if matrix is not None:
                    row[place] = matrix.ravel()
            row[[_PLANE, _PROBLEM]] = _PLANES.index(pose.plane), _PROBLEMS.index(pose.tracker_problem)
            if pose.bearing is not None:
                row[_BEARING] = _bearing_numbers(pose.bearing)
            if pose.layout is not None:
                row[_LAYOUT] = _layout_numbers(pose.layout)
            rows.append(row)
        table = np.reshape(rows, (-1, _WIDTH))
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
        estimate = PoseEstimate(int(row[0]), time_s, state, confidence or 0.0, ids, seen, tracked, apart_mm, apart_deg)
        if len(row) < _WIDTH:
            return estimate
        plane, problem = _PLANES[int(row[_PLANE])], _PROBLEMS[int(row[_PROBLEM])]
        return replace(
            estimate,
            plane=plane,
            tracker_problem=problem,
            bearing=_bearing(row[_BEARING]),
            layout=_layout(row[_LAYOUT]),
        )
