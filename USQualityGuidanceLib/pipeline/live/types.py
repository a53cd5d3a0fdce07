"""What goes into a live run and what comes out of it. Light enough for the panel to import with nothing installed.

Times named `arrived_s` and `now_s` are on `time.perf_counter`, which all processes of a machine share.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import ClipScore, PoseEstimate
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.io.igtl.address import DEFAULT_PORT, LOOPBACK
from USQualityGuidanceLib.io.live_summary import PlaneRecord

if TYPE_CHECKING:
    from USQualityGuidanceLib.guidance.directions import Directions
    from USQualityGuidanceLib.picture.picture import Picture
    from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview

SIMULATED_KEY = "USQGSimulated"
DOPPLER_KEY = "USQGDoppler"
"""Image metadata that `usqg replay` sets to "true"."""


class LinkState(StrEnum):
    CONNECTING = "connecting"
    LIVE = "live"
    FROZEN = "frozen"
    SILENT = "silent"
    DISCONNECTED = "disconnected"
    TOOL_LOST = "tool_lost"

    @property
    def words(self) -> str:
        return self.replace("_", " ").capitalize()


@dataclass(frozen=True, eq=False)
class ImageArrival:
    device: str
    timestamp_s: float
    arrived_s: float
    pixels: NDArray[Any]
    image_to_world: Matrix
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PoseArrival:
    device: str
    timestamp_s: float
    arrived_s: float
    matrix: Matrix
    status: str = ""
    kind: str = "TRANSFORM"


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """An image with its pose. `frame` is numbered and timed from the start of the run."""

    frame: Frame
    picture: "Picture"
    timestamp_s: float
    """On the sender's clock."""
    arrived_s: float
    original: NDArray[Any]
    """What is recorded: the pixels as they came, in their own colours and number type."""
    transforms: Mapping[str, Matrix | None]
    connection: int = 0
    """Rises with each reconnection, and wherever the sender's clock jumps."""
    simulated: bool = False

    def picture_as(self, frame: Frame) -> "Picture":
        """With that frame's number and time, which count within a recording."""
        return replace(self.picture, index=frame.index, time_s=frame.time_s, source=frame)


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    rate_hz: int | None
    """None until a second message has come."""
    note: str = ""

    def __str__(self) -> str:
        rate = "" if self.rate_hz is None else f", {self.rate_hz}/s"
        note = f": {self.note}" if self.note else ""
        return f"{self.kind} {self.name}{rate}{note}"


@dataclass(frozen=True)
class Preflight:
    devices: tuple[Device, ...] = ()
    image: str = ""
    """The device whose images are used; empty until one has come."""
    chain: str = ""
    """The product that gives ImageToReference; empty if there is none."""
    missing: str = ""
    """Why there is no image or no chain."""
    image_lag_s: float = 0.0
    """How much later the images have proved to be than their timestamps say."""
    picture: str = ""
    """What is done to the images to read their picture."""

    def link_lines(self) -> list[str]:
        return [*map(str, self.devices), f"Pose: {self.chain}" if self.chain else self.missing]

    def lines(self) -> list[str]:
        lines = self.link_lines()
        if self.picture:
            lines.append(f"Picture: {self.picture}")
        if self.image_lag_s:
            lines.append(describe_lag(self.image_lag_s))
        return lines


def describe_lag(lag_s: float) -> str:
    return (
        f"The images lag the tracker by {lag_s:.2f} s. Since that was measured, each takes the pose of that much "
        "earlier. To mend it from the first frame, run PLUS's temporal calibration."
    )


@dataclass(frozen=True)
class LiveStatus:
    state: LinkState
    detail: str = ""
    now_s: float = 0.0
    frames_received: int = 0
    frames_dropped: int = 0
    latency_ms_p99: float | None = None
    simulated: bool = False
    problem: str = ""
    """What went wrong of late, such as a damaged message or a full disk."""


@dataclass(frozen=True, eq=False)
class LiveImage:
    pixels: GreyImage
    arrived_s: float


@dataclass(frozen=True, eq=False)
class LivePose:
    pose: PoseEstimate
    shape: tuple[int, ...]
    arrived_s: float
    directions: "Directions | None" = None
    timestamp_s: float = 0.0
    """The frame's, on the sender's clock."""


@dataclass(frozen=True, eq=False)
class LiveClip:
    clip: ClipScore
    shape: tuple[int, ...]
    arrived_s: float
    """That of the clip's last frame."""
    timestamp_s: float = 0.0
    """Likewise, on the sender's clock."""


@dataclass(frozen=True, eq=False)
class BestClip:
    clip: ClipScore
    time_s: float
    """Of the clip's end, from the start of the run."""
    thumbnail: GreyImage


class Mark(StrEnum):
    MISSING = "missing"
    DONE = "done"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class ChecklistRow:
    plane: str
    mark: Mark
    record: PlaneRecord


@dataclass(frozen=True)
class LiveChecklist:
    rows: tuple[ChecklistRow, ...]
    current: str
    """The plane to look for now; empty once none is missing."""
    ticks: int = 0
    """How many times a plane has been ticked off."""


class Step(StrEnum):
    """What a key or a pedal does to the checklist."""

    SKIP = "skip"
    REPEAT = "repeat"


@dataclass(frozen=True)
class Steering:
    """What the user may change during a run."""

    target: str | None = None
    """None follows the checklist, and an empty name aims at no plane."""
    exam: bool = False


class Way(StrEnum):
    SERVER = "server"
    NODES = "nodes"
    REHEARSAL = "rehearsal"


@dataclass(frozen=True)
class LiveRequest:
    """What the panel asks of its worker."""

    way: Way = Way.SERVER
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    model: str = "transventricular"
    landmarks: str = "head"
    config: str | None = None
    image: str | None = None
    frames: bool = False
    crop: str | None = None
    flip: str | None = None
    serve: int | None = None
    """The port on which to send the results."""
    serve_host: str = LOOPBACK
    trainee: str = ""


@dataclass(frozen=True, eq=False)
class LiveStart:
    """The worker is ready for frames."""

    overview: "SetOverview | None" = None
    target: str | None = None
    """As in `Steering`."""
    model: str = ""


@dataclass(frozen=True)
class LiveTarget:
    """The set's plane that the directions now lead to; empty for none."""

    name: str


LiveEvent = LiveStatus | Preflight | LiveImage | LivePose | LiveClip | BestClip | LiveChecklist | LiveTarget
