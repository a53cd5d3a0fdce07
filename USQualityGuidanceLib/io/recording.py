"""The one interface to every source of frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from USQualityGuidanceLib.core.frame import Frame


@dataclass(frozen=True)
class RecordingInfo:
    source: str
    frames: int
    width: int
    height: int
    duration_s: float | None
    """From the first frame's time to the last's; None where there is no timing."""
    tracked_frames: int = 0
    problems: tuple[str, ...] = ()
    simulated: bool = False


class Recording(ABC):
    """Opening one reads headers alone; pixels are decoded as they are asked for."""

    info: RecordingInfo
    subject: str | None = None
    """A digest of the DICOM patient, for splitting by subject. Never written to results."""

    @abstractmethod
    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """The frames with `start <= index < stop`, in time order, in constant memory."""
