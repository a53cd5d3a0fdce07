"""What a rating is attached to."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class ClipKey:
    """Frames of a recording, named so that neither moving the file nor scoring it again changes the name."""

    recording: str
    """The recording's content hash."""
    first_frame: int
    last_frame: int
    """Inclusive."""

    def __post_init__(self) -> None:
        frames = (self.first_frame, self.last_frame)
        if not isinstance(self.recording, str) or any(type(frame) is not int for frame in frames):
            raise TypeError("a clip is a content hash and two frame numbers")
        if not 0 <= self.first_frame <= self.last_frame:
            raise ValueError(f"frames {self.first_frame} to {self.last_frame} are not a range")

    def __str__(self) -> str:
        return f"{self.recording}:{self.first_frame}-{self.last_frame}"
