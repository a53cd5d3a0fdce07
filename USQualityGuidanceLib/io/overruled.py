"""The user's crop and flip, which overrule what is found in a recording's frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, Flip, Stated, checked_flip
from USQualityGuidanceLib.io.recording import Recording

type Crop = Sequence[int] | str
"""Left, top, width and height in the frame's own pixels, or the text `L,T,W,H`."""


def overruled(recording: Recording, crop: Crop | None = None, flip: Flip | None = None) -> Recording:
    """The recording itself where neither is given."""
    if crop is None and flip is None:
        return recording
    box, info = None if crop is None else Box.parse(crop), recording.info
    if box is not None and info.frames and not box.fits((info.height, info.width)):
        raise InputError(info.source, f"the crop {box} reaches outside its {info.width}x{info.height} pixels")
    return _Overruled(recording, Stated(crop=box, flip=checked_flip(flip)))


class _Overruled(Recording):
    def __init__(self, recording: Recording, chosen: Stated) -> None:
        self._recording, self._chosen = recording, chosen
        self.info, self.subject = recording.info, recording.subject

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        for frame in self._recording.frames(start, stop):
            yield replace(frame, stated=replace(frame.stated, crop=self._chosen.crop, flip=self._chosen.flip))
