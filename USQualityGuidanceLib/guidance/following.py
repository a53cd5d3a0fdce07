"""From the descriptions of a scan's frames to their poses."""

from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.confidence import evidence
from USQualityGuidanceLib.guidance.descriptor import Descriptions
from USQualityGuidanceLib.guidance.filtering import BeliefFilter, MotionFilter
from USQualityGuidanceLib.guidance.metric import with_size
from USQualityGuidanceLib.guidance.planes import half_size_mm
from USQualityGuidanceLib.guidance.search import Candidates, LandmarkSearch

_GAP_S = 0.6
"""After a longer pause the filters start afresh."""
_NEW_ZOOM = 0.1
"""So they do when the image's size changes by this share from one frame to the next."""


@dataclass(frozen=True, eq=False)
class Placement:
    plane: Numbers
    half_size_mm: Numbers
    evidence: Numbers
    """What its confidence is computed from."""


class Follower:
    """Follows one scan through a set's landmarks."""

    def __init__(self, search: LandmarkSearch) -> None:
        self._search = search
        self.restart()

    @property
    def under_way(self) -> bool:
        return self._motion is not None

    def restart(self) -> None:
        self._belief = BeliefFilter(self._search.width_mm)
        self._motion: MotionFilter | None = None
        self._time_s: float | None = None
        self._width_mm = 0.0

    def continues_at(self, time_s: float | None) -> bool:
        return time_s is not None and self._time_s is not None and 0 < time_s - self._time_s <= _GAP_S

    def place(
        self, description: Descriptions, found: Candidates, time_s: float | None, move: Numbers | Floats | None = None
    ) -> Placement:
        """Where only a view within the image was described, `move` times the image's plane gives the view's."""
        if not self.continues_at(time_s):
            self.restart()
        step_s, self._time_s = (time_s or 0.0) - (self._time_s or 0.0), time_s
        pose, spread_mm = self._search.blend(found, self._belief.update(found))
        lever = 1.0
        if move is not None:
            view = pose[:9].reshape(3, 3)
            view[1:] *= (pose[9:] / half_size_mm(view))[:, None]
            pose = with_size(np.linalg.solve(move, view))
            # The farther the probe is from what was seen, the farther a small tilt moves it.
            lever = max(float(np.linalg.norm(pose[:3] - pose[6:9] - view[0]) / np.linalg.norm(view[2])), 1.0)
            if abs(pose[9] - self._width_mm) > _NEW_ZOOM * pose[9]:
                self._motion = None
            self._width_mm = pose[9]
        if self._motion is None:
            self._motion = MotionFilter(pose, self._search.width_mm)
        else:
            pose = self._motion.update(pose, step_s)
        atlas = self._search.atlas
        atlas_error_mm = None if atlas is None else lever * float(description.atlas_errors_mm[0, atlas])
        return Placement(
            pose[:9].reshape(3, 3), np.abs(pose[9:]), evidence(found.similarity, spread_mm, atlas_error_mm)
        )
