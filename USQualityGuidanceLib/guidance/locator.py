"""The pose of each frame, from that frame and earlier ones."""

from dataclasses import replace

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.layout import Layout
from USQualityGuidanceLib.core.results import LEAST_CONFIDENCE, Bearing, PoseEstimate, Speaker
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, Reads, is_blank, shrink
from USQualityGuidanceLib.guidance.filtering import MotionWatch
from USQualityGuidanceLib.guidance.fusion import TrackerFusion
from USQualityGuidanceLib.guidance.head.atlas import OTHER_SIDE
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.placers import Finding, HeadPlacer, LookPlacer
from USQualityGuidanceLib.guidance.planes import half_size_mm, plane_of, pose_of
from USQualityGuidanceLib.guidance.search import LandmarkSearch
from USQualityGuidanceLib.picture.freeze import ChangeWatch
from USQualityGuidanceLib.picture.picture import Picture
from USQualityGuidanceLib.picture.reader import PictureReader

LISTED = 10
_GLANCE = (80, 96)
"""The size at which a frame is checked for being blank."""
_OTHER_LAYOUT_LEAD = 0.1
_SAME_HEAD = 0.7
"""A similarity that the images of other fetuses rarely reach."""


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
        if landmarks.reads not in model.can_read or model.stamp_for(landmarks.reads) != landmarks.stamp:
            raise UsageError(
                f"the landmark set {landmarks.name} was made with other weights than those of {model.bundle.folder}: "
                "use the model that made it, or make the set again with `usqg landmarks`"
            )
        self.landmarks, self.model = landmarks, model
        self._listed = min(listed, len(landmarks))
        self._search = LandmarkSearch(landmarks)
        self._calibration = calibration or landmarks.calibration or model.calibration_for(landmarks.reads)
        self.reset()

    @property
    def reference_to_model(self) -> Matrix | None:
        """The tracker's registration, once there is one."""
        return self._fusion.reference_to_model

    def restart(self) -> None:
        """Forgets the last frames, as after a gap. The tracker's registration stays."""
        self._placer.restart()

    def reset(self) -> None:
        """Forgets everything, for another recording or another tracker."""
        self._placer: HeadPlacer | LookPlacer
        if self.landmarks.reads is Reads.HEAD:
            self._placer = HeadPlacer(self.model, self._search, self._calibration)
        else:
            self._placer = LookPlacer(self.landmarks, self.model, self._search, self._calibration)
        to_set = self._search.head_to_set
        self._fusion = TrackerFusion(None if to_set is None else to_set @ OTHER_SIDE @ np.linalg.inv(to_set))
        self._reader, self._watch, self._motion = PictureReader(), ChangeWatch(), MotionWatch()
        self._found_layout: Layout | None = None
        self._layout: Layout | None = None
        self.evidence: Numbers | None = None
        """What the last pose's confidence was computed from."""

    def push(self, frame: Frame) -> PoseEstimate:
        """The estimate's poses are of the frame's own pixels, wherever the picture lies in them."""
        picture, self.evidence = self._picture_of(frame), None
        estimate = self._from_image(picture)
        return picture.estimate_in_frame(self._with_tracker(estimate, picture))

    def _picture_of(self, frame: Frame) -> Picture:
        picture = self._reader.read(frame)
        if self.landmarks.reads_whole_frame:
            return picture.as_whole_frame()
        if picture.layout != self._found_layout:
            self._found_layout, layout = picture.layout, self._best_layout(picture)
            if self._layout is not None and not layout.lies_as(self._layout):
                self.restart()
            self._layout = layout
        if self._layout is None or self._layout == picture.layout:
            return picture
        return Picture.of(replace(picture.source, index=picture.index), self._layout, picture.state)

    def _best_layout(self, picture: Picture) -> Layout:
        """A whole picture is compared best when it is cut out just as the landmarks were, if the screen is the same."""
        found, stated = picture.layout, picture.source.stated
        own = next((each for each in self.landmarks.layouts if each.frame_shape == found.frame_shape), found)
        if own == found or stated.crop or stated.flip or not isinstance(self._placer, LookPlacer):
            return found
        lead = self._placer.similarity(picture.pixels) - self._placer.similarity(Picture.of(picture.source, own).pixels)
        return found if lead > _OTHER_LAYOUT_LEAD else own

    def _from_image(self, picture: Picture) -> PoseEstimate:
        # What finds traces and menus knows fetuses. A user's own tissue, in layers or in shadow, can mislead it.
        doubted = picture.state in (State.TRACE, State.NO_SCAN)
        if picture.state is State.DOPPLER or (doubted and self.landmarks.reads is not Reads.TISSUE):
            return PoseEstimate(picture.index, picture.time_s, picture.state)
        if is_blank(shrink(self.landmarks.window.crop(picture.pixels), _GLANCE)):
            return PoseEstimate(
                picture.index, picture.time_s, State.BLANK if picture.state is State.OK else picture.state
            )
        finding = self._placer(picture.pixels, picture.time_s)
        if finding.evidence is None or (doubted and self._calibration.confidence(finding.evidence) < LEAST_CONFIDENCE):
            if picture.state is not State.OK:
                return PoseEstimate(picture.index, picture.time_s, picture.state)
            return self._unplaced(picture, finding)
        return self._placed(picture, finding)

    def _placed(self, frame: Frame, finding: Finding) -> PoseEstimate:
        assert finding.image_to_model is not None and finding.evidence is not None
        shape, self.evidence = frame.pixels.shape, finding.evidence
        confidence, plane = self._calibration.confidence(finding.evidence), plane_of(finding.image_to_model, shape)
        # A frozen image no longer shows where the probe is.
        if (
            frame.image_to_reference is not None
            and frame.time_s is not None
            and self._watch.is_new(frame.pixels, frame.time_s)
        ):
            self._fusion.add(frame.time_s, plane_of(frame.image_to_reference, shape), plane, confidence)
        nearest = self._search.nearest_to(plane, self._listed)
        pose = self._fusion.side @ finding.image_to_model
        if np.linalg.det(pose) < 0:
            pose[:, 2] *= -1
        planes = None if finding.reading is None else finding.reading.possible_planes
        bearing = self._bearing(pose, shape, Speaker.IMAGE, confidence, planes)
        moving = self._motion.is_moving(plane, frame.time_s)
        bearing = replace(bearing, exacting=moving or finding.found.similarity > _SAME_HEAD)
        name = "" if finding.reading is None else finding.reading.plane_name
        return PoseEstimate(frame.index, frame.time_s, State.OK, confidence, nearest, pose, plane=name, bearing=bearing)

    def _unplaced(self, frame: Frame, finding: Finding) -> PoseEstimate:
        alike = tuple(self._search.landmarks_of(finding.found)[: self._listed])
        part = "" if finding.reading is None else finding.reading.part
        if (coarse := self.landmarks.coarse_planes.get(part)) is None:
            return PoseEstimate(frame.index, frame.time_s, State.UNKNOWN, 0.0, alike)
        plane, (rows, columns) = plane_of(coarse.image_to_model, coarse.shape), frame.pixels.shape
        pose = pose_of(plane, half_size_mm(plane)[1] * np.array([columns / rows, 1]), frame.pixels.shape)
        return PoseEstimate(frame.index, frame.time_s, State.COARSE, 0.0, (), pose, plane=part)

    def _bearing(
        self, pose: Matrix, shape: tuple[int, ...], speaker: Speaker, confidence: float, planes: tuple[str, ...] | None
    ) -> Bearing:
        probe_to_model, head_to_set = geometry.probe_to_model(pose, shape), self._search.head_to_set
        crown = None if head_to_set is None else int(np.copysign(1, probe_to_model[:3, 2] @ head_to_set[:3, 2]))
        return Bearing(probe_to_model, speaker, confidence, planes, crown, self._fusion.side_open)

    def _with_tracker(self, estimate: PoseEstimate, frame: Frame) -> PoseEstimate:
        if frame.image_to_reference is None:
            return estimate
        if self.reference_to_model is None:
            return replace(estimate, tracker_problem=self._fusion.problem)
        shape, tracked = frame.pixels.shape, self.reference_to_model @ frame.image_to_reference
        estimate = replace(estimate, tracked_image_to_model=tracked)
        if estimate.state is State.OK and (seen := estimate.image_to_model) is not None:
            apart_mm, apart_deg = geometry.position_error_mm(seen, tracked, shape), geometry.angle_deg(seen, tracked)
            estimate = replace(estimate, disagreement_mm=float(apart_mm), disagreement_deg=float(apart_deg))
        # While the side is open, the tracker cannot tell a move to the crown from one to the neck.
        if estimate.confidence >= LEAST_CONFIDENCE or self._fusion.side_open or frame.time_s is None:
            return estimate
        confidence = self._fusion.confidence_at(frame.time_s)
        if confidence <= estimate.confidence:
            return estimate
        return replace(estimate, bearing=self._bearing(tracked, shape, Speaker.TRACKER, confidence, None))
