"""The pose of each frame, from that frame and earlier ones."""

from dataclasses import replace

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM, Calibration, evidence
from USQualityGuidanceLib.guidance.descriptor import HEAD, MIRRORED_HEAD, Descriptions, GuidanceModel, is_blank, shrink
from USQualityGuidanceLib.guidance.filtering import BeliefFilter, MotionFilter
from USQualityGuidanceLib.guidance.fusion import TrackerFusion
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.planes import MIRROR, plane_of, pose_of
from USQualityGuidanceLib.guidance.search import Candidates, LandmarkSearch

LISTED = 10
_GAP_S = 0.6
"""After a longer pause the filters start afresh."""
_GRACE_S = 0.2
"""How long an image may seem of another kind than the set's, as in a passing shadow, before it is unknown."""
_FLIP_MARGIN = 0.08


class Locator:
    """Push one recording's or one stream's frames in time order. Frames without a time are each located alone."""

    def __init__(
        self,
        landmarks: LandmarkSet,
        model: GuidanceModel,
        *,
        listed: int = LISTED,
        calibration: Calibration | None = None,
    ) -> None:
        if model.stamp != landmarks.stamp:
            raise UsageError(
                f"the landmark set {landmarks.name} was made with other weights than those of {model.bundle.folder}: "
                "use the model that made it, or make the set again with `usqg landmarks`"
            )
        self.landmarks, self.model = landmarks, model
        self._listed = min(listed, len(landmarks))
        self._search = LandmarkSearch(landmarks)
        self._calibration = calibration or Calibration.of(model.bundle.metadata)
        self._kinds_held = np.array(landmarks.kinds) > 0.1
        self._kinds_held[MIRRORED_HEAD] |= self._kinds_held[HEAD]
        self.reset()

    @property
    def reference_to_model(self) -> Matrix | None:
        """The tracker's registration, once there is one."""
        return self._fusion.reference_to_model

    def restart(self) -> None:
        """Forgets the last frames, as after a gap. The tracker's registration stays."""
        self._belief = BeliefFilter(self._search.width_mm)
        self._motion: MotionFilter | None = None
        self._time_s: float | None = None
        self._agreed: tuple[float, float] | None = None

    def reset(self) -> None:
        """Forgets everything, for another recording or another tracker."""
        self.restart()
        self._fusion = TrackerFusion()
        self._mirrored = self.landmarks.mirrored
        self._last_small: GreyImage | None = None
        self.evidence: Numbers | None = None
        """What the last pose's confidence was computed from."""

    def push(self, frame: Frame) -> PoseEstimate:
        small = shrink(self.landmarks.window.crop(frame.pixels), self.model.input_shape)
        frozen = self._last_small is not None and np.array_equal(small, self._last_small)
        self._last_small, self.evidence = small, None
        if frame.doppler or is_blank(small):
            estimate = PoseEstimate(frame.index, frame.time_s, State.DOPPLER if frame.doppler else State.BLANK)
        else:
            estimate = self._locate(frame, small)
        return self._with_tracker(estimate, frame, frozen)

    def _locate(self, frame: Frame, small: GreyImage) -> PoseEstimate:
        step_s = 0.0 if frame.time_s is None or self._time_s is None else frame.time_s - self._time_s
        if not 0 < step_s <= _GAP_S:
            self.restart()
        description, found = self._look_up(small)
        atlas, agreement = self._search.atlas, self._agreement(description, frame.time_s)
        if not self._calibration.is_familiar(found.similarity, agreement, in_atlas=atlas is not None):
            alike = self._search.landmarks_of(found)[: self._listed]
            return PoseEstimate(frame.index, frame.time_s, State.UNKNOWN, 0.0, tuple(alike))
        self._time_s = frame.time_s

        pose, spread_mm = self._search.blend(found, self._belief.update(found))
        if self._motion is None:
            self._motion = MotionFilter(pose, self._search.width_mm)
        else:
            pose = self._motion.update(pose, step_s)
        plane, window = pose[:9].reshape(3, 3), self.landmarks.window
        plane = MIRROR @ plane if self._mirrored else plane
        left, top = window.origin(frame.pixels.shape)
        window_to_model = pose_of(plane, np.abs(pose[9:]), window.crop(frame.pixels).shape)
        image_to_model = window_to_model @ geometry.rigid(np.eye(3), (-left, -top, 0))

        atlas_error_mm = None if atlas is None else float(description.atlas_errors_mm[0, atlas])
        self.evidence = evidence(found.similarity, spread_mm, atlas_error_mm)
        confidence = self._calibration.confidence(self.evidence)
        nearest = self._search.nearest_to(plane_of(image_to_model, frame.pixels.shape), self._listed)
        return PoseEstimate(frame.index, frame.time_s, State.OK, confidence, nearest, image_to_model)

    def _look_up(self, small: GreyImage) -> tuple[Descriptions, Candidates]:
        """A head may face either way on the screen. The image is flipped where that matches clearly better."""
        description = self.model.describe([small[:, ::-1] if self._mirrored else small])
        found = self._search.candidates(description)
        if self._search.atlas == HEAD and description.kinds[0, MIRRORED_HEAD] > 0.7:
            other = self.model.describe([small if self._mirrored else small[:, ::-1]])
            instead = self._search.candidates(other)
            # Within a sweep the probe cannot have been turned round, and it takes more to believe so.
            margin = _FLIP_MARGIN if self._motion is not None else 0.0
            if other.kinds[0, HEAD] > 0.7 and instead.similarity > found.similarity + margin:
                self._mirrored = not self._mirrored
                self.restart()
                return other, instead
        return description, found

    def _agreement(self, description: Descriptions, time_s: float | None) -> float:
        """The probability that this image, or one a moment ago, is of a kind that the set holds."""
        agreement = float(description.kinds[0, self._kinds_held].sum())
        if self._search.atlas == HEAD:  # A bright arc can pass for a skull, but the network then cannot place it.
            usual_mm = max(self.landmarks.head_error_mm, HIT_RADIUS_MM / 1.5)
            agreement *= float(np.interp(description.atlas_errors_mm[0, HEAD], (usual_mm, 1.5 * usual_mm), (1, 0)))
        if time_s is None:
            return agreement
        if self._agreed is not None and time_s - self._agreed[0] <= _GRACE_S and self._agreed[1] > agreement:
            return self._agreed[1]
        self._agreed = time_s, agreement
        return agreement

    def _with_tracker(self, estimate: PoseEstimate, frame: Frame, frozen: bool) -> PoseEstimate:
        if frame.image_to_reference is None:
            return estimate
        shape, seen = frame.pixels.shape, estimate.image_to_model
        # A frozen image no longer shows where the probe is.
        if seen is not None and frame.time_s is not None and not frozen:
            tracked_plane = plane_of(frame.image_to_reference, shape)
            self._fusion.add(frame.time_s, tracked_plane, plane_of(seen, shape), estimate.confidence)
        if self.reference_to_model is None:
            return estimate
        tracked = self.reference_to_model @ frame.image_to_reference
        if seen is None:
            return replace(estimate, tracked_image_to_model=tracked)
        apart_mm, apart_deg = geometry.position_error_mm(seen, tracked, shape), geometry.angle_deg(seen, tracked)
        return replace(
            estimate, tracked_image_to_model=tracked, disagreement_mm=float(apart_mm), disagreement_deg=float(apart_deg)
        )
