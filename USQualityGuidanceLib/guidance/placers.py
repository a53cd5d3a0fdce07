"""The two ways to a picture's pose: by its whole look, and by reading a head in it."""

from dataclasses import dataclass, field

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM, Calibration
from USQualityGuidanceLib.guidance.descriptor import HEAD, MIRRORED_HEAD, Descriptions, GuidanceModel, head_description
from USQualityGuidanceLib.guidance.following import Follower
from USQualityGuidanceLib.guidance.head.reader import Reading, move_to
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.planes import MIRROR, pose_of
from USQualityGuidanceLib.guidance.search import Candidates, LandmarkSearch

_GRACE_S = 0.2
"""How long an image may seem of another kind than the set's, as in a passing shadow, before it is unknown."""
_FLIP_MARGIN = 0.08


@dataclass(frozen=True, eq=False)
class Finding:
    image_to_model: Matrix | None
    """None if the picture is unlike the set."""
    found: Candidates
    evidence: Numbers | None = None
    reading: Reading | None = field(default=None, repr=False)


class LookPlacer:
    """For any anatomy."""

    def __init__(
        self, landmarks: LandmarkSet, model: GuidanceModel, search: LandmarkSearch, calibration: Calibration
    ) -> None:
        self._landmarks, self._model, self._search, self._calibration = landmarks, model, search, calibration
        self._follower, self._mirrored = Follower(search), landmarks.mirrored
        self._agreed: tuple[float, float] | None = None
        self._kinds_held = np.array(landmarks.kinds) > 0.1
        self._kinds_held[MIRRORED_HEAD] |= self._kinds_held[HEAD]

    def restart(self) -> None:
        self._follower.restart()
        self._agreed = None

    def __call__(self, pixels: GreyImage, time_s: float | None) -> Finding:
        if not self._follower.continues_at(time_s):
            self.restart()
        window = self._landmarks.window
        description, found = self._look_up(self._model.shrunk(window.crop(pixels), self._landmarks.reads))
        agreement = self._agreement(description, time_s)
        if not self._calibration.is_familiar(found.similarity, agreement, in_atlas=self._search.atlas is not None):
            return Finding(None, found)
        placement = self._follower.place(description, found, time_s)
        plane = MIRROR @ placement.plane if self._mirrored else placement.plane
        left, top = window.origin(pixels.shape)
        window_to_model = pose_of(plane, placement.half_size_mm, window.crop(pixels).shape)
        return Finding(window_to_model @ geometry.rigid(np.eye(3), (-left, -top, 0)), found, placement.evidence)

    def similarity(self, pixels: GreyImage) -> float:
        """How much a picture looks like the most alike landmark."""
        reads = self._landmarks.reads
        return self._search.candidates(self._model.describe([self._model.shrunk(pixels, reads)], reads)).similarity

    def _look_up(self, small: GreyImage) -> tuple[Descriptions, Candidates]:
        """A head may face either way on the screen. The image is flipped where that matches clearly better."""
        description = self._model.describe([small[:, ::-1] if self._mirrored else small], self._landmarks.reads)
        found = self._search.candidates(description)
        if self._search.atlas == HEAD and description.kinds[0, MIRRORED_HEAD] > 0.7:
            other = self._model.describe([small if self._mirrored else small[:, ::-1]])
            instead = self._search.candidates(other)
            # Within a sweep the probe cannot have been turned round, and it takes more to believe so.
            margin = _FLIP_MARGIN if self._follower.under_way else 0.0
            if other.kinds[0, HEAD] > 0.7 and instead.similarity > found.similarity + margin:
                self._mirrored = not self._mirrored
                self.restart()
                return other, instead
        return description, found

    def _agreement(self, description: Descriptions, time_s: float | None) -> float:
        """The probability that this image, or one a moment ago, is of a kind that the set holds."""
        agreement = float(description.kinds[0, self._kinds_held].sum())
        if self._search.atlas == HEAD:  # A bright arc can pass for a skull, but the network then cannot place it.
            usual_mm = max(self._landmarks.head_error_mm, HIT_RADIUS_MM / 1.5)
            agreement *= float(np.interp(description.atlas_errors_mm[0, HEAD], (usual_mm, 1.5 * usual_mm), (1, 0)))
        if time_s is None:
            return agreement
        if self._agreed is not None and time_s - self._agreed[0] <= _GRACE_S and self._agreed[1] > agreement:
            return self._agreed[1]
        self._agreed = time_s, agreement
        return agreement


class HeadPlacer:
    """The landmarks are searched with the head alone, cut out level. The skull gives the rest of the pose."""

    def __init__(self, model: GuidanceModel, search: LandmarkSearch, calibration: Calibration) -> None:
        self._reader, self._search, self._calibration = model.head_reader, search, calibration
        self._follower = Follower(search)
        self._last: Reading | None = None

    def restart(self) -> None:
        self._follower.restart()

    def __call__(self, pixels: GreyImage, time_s: float | None) -> Finding:
        reading = self._reader(pixels, self._last if self._follower.continues_at(time_s) else None)
        description = head_description(reading)
        found = self._search.candidates(description)
        unplaceable = description.atlas_errors_mm[0, HEAD] > self._calibration.most_head_error_mm
        if reading.head < self._calibration.least_head or unplaceable:
            self._last = None
            return Finding(None, found, reading=reading)
        self._last = reading
        placement = self._follower.place(description, found, time_s, move_to(reading.view, pixels.shape))
        return Finding(
            pose_of(placement.plane, placement.half_size_mm, pixels.shape), found, placement.evidence, reading
        )
