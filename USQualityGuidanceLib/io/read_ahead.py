"""Decodes frames on a second core while the caller works on earlier ones."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.recording import Recording

_MOST_FRAMES = 16
_MOST_PIXELS = 32 << 20


class ReadAhead(Recording):
    def __init__(self, recording: Recording) -> None:
        self._recording, self.info, self.subject = recording, recording.info, recording.subject

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        frames = self._recording.frames(start, stop)
        depth = min(_MOST_FRAMES, 1 + _MOST_PIXELS // max(1, self.info.width * self.info.height))
        with ThreadPoolExecutor(1) as reader:
            coming = deque(reader.submit(next, frames, None) for _ in range(depth))
            while (frame := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, frames, None))
                yield frame
