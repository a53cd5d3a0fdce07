"""What the two jobs answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from USQualityGuidanceLib.core.layout import Layout
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage, Matrix

FLAG_MEANING = "unlike the good clips this model learned from"


@dataclass(frozen=True, eq=False)
class GazeMap:
    """Where to look in one frame."""

    frame: int
    roi: Roi
    heat: GreyImage
    """Small, and stretched over the whole frame: resize it to the frame's size to overlay it. 255 is the peak."""
    label: str
    """What the map is. Show it wherever the map shows."""


@dataclass(frozen=True, eq=False)
class ClipScore:
    """One row of `scores.csv`. The numbers are None unless `state` is ok. Both frame numbers are inclusive."""

    source: str
    first_frame: int | None
    last_frame: int | None
    start_s: float | None
    end_s: float | None
    state: State
    model: str
    anomaly: float | None = None
    """Higher is worse."""
    quality: float | None = None
    """0-100: the percentile among held-out good clips."""
    flagged: bool | None = None
    before_freeze: bool = False
    """Whether the clip is the 2 s that led up to a freeze."""
    simulated: bool = False
    detail: str = ""
    """The cause of a state other than ok, or what weighed most in a flag."""
    nearest_example: str = ""
    """The nearest good clip of a user's model, as `<content hash>:<frame>`."""
    plane: str = ""
    """The plane that the clip was judged as; `other` for a view that is none of the protocol's."""
    failed: tuple[str, ...] = ()
    """The criteria missed, the one to mend first at the front."""
    shortfall: float | None = None
    """How far a flagged clip is past the limit: at 1, as far again as the limit is from a typical good clip."""
    between: str = ""
    """Another plane that the clip may as well be, where its name is not sure."""
    picture: str = ""
    """What was done to the frames to read their picture: `Layout.describe`."""
    advice: str = ""
    """What to do about the criteria missed, in sentences."""
    gaze: tuple[GazeMap, ...] = field(default=(), repr=False)


LEAST_CONFIDENCE = 0.5
"""A pose that is less sure than this gives no direction."""


class Speaker(StrEnum):
    IMAGE = "image"
    TRACKER = "tracker"


class TrackerProblem(StrEnum):
    """Why the images and the tracker cannot be registered to each other."""

    MIRRORED = "mirrored"
    CALIBRATION = "calibration"

    @property
    def words(self) -> str:
        if self is TrackerProblem.MIRRORED:
            return (
                "The image moves as the tracker's mirror image: check the scanner's left-right flip and the calibration"
            )
        return "The image is not where the calibration says: calibrate the probe again, at this depth setting"


@dataclass(frozen=True, eq=False)
class Bearing:
    """What directions go by. It does not depend on how the picture lies in the frame."""

    probe_to_model: Matrix
    speaker: Speaker
    confidence: float
    planes: tuple[str, ...] | None = None
    """The head's standard planes that the image may show; None where that was not judged."""
    crown: int | None = None
    """On a head, 1 if its crown is forward of the image, and -1 if it is back."""
    side_open: bool = False
    """Whether the probe may be on the head's other side, where forward and back swap."""
    exacting: bool = False
    """Whether to lead on to a plane's very middle: the probe is on its way, or this very head has landmarks."""


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """One row of `poses.csv`."""

    frame: int
    time_s: float | None
    state: State
    confidence: float = 0.0
    landmarks: tuple[int, ...] = ()
    """The ten nearest ids, best first."""
    image_to_model: Matrix | None = None
    """From the image alone; None unless `state` is ok or coarse."""
    tracked_image_to_model: Matrix | None = None
    """From the tracker; None until `reference_to_model` has been estimated."""
    disagreement_mm: float | None = None
    disagreement_deg: float | None = None
    layout: Layout | None = None
    """Where the picture lay in the frame. The poses are of the frame's own pixels."""
    plane: str = ""
    """The standard plane that the image is named as, if any. A coarse pose is no more than this plane's."""
    tracker_problem: TrackerProblem | None = None
    bearing: Bearing | None = None

    def of_picture(self, frame_to_model: Matrix, frame_shape: Sequence[int]) -> tuple[Matrix, Sequence[int]]:
        """One of its poses as that of the upright picture, which has the probe at its top, and that picture's shape."""
        if self.layout is None:
            return frame_to_model, frame_shape
        return frame_to_model @ self.layout.picture_to_frame, self.layout.shape
