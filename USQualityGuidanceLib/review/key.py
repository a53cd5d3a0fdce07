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
    plane: str = ""
    """What the frames are judged as: a poor head can be a good abdomen. Empty if the model does not say."""

    def __post_init__(self) -> None:
        frames = (self.first_frame, self.last_frame)
        if any(not isinstance(text, str) for text in (self.recording, self.plane)):
            raise TypeError("a clip's content hash and plane are text")
        if any(type(frame) is not int for frame in frames):
            raise TypeError("a clip's frames are whole numbers")
        if not 0 <= self.first_frame <= self.last_frame:
            raise ValueError(f"frames {self.first_frame} to {self.last_frame} are not a range")

    def __str__(self) -> str:
        return f"{self.recording}:{self.first_frame}-{self.last_frame}"
