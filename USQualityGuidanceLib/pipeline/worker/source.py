"""How a job is told of a recording: as a file to open, or as frames that the host lends it as it reads."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.io.overruled import overruled
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.pipeline.worker.context import JobContext

_requests = itertools.count()


@dataclass(frozen=True)
class FileSource:
    path: str
    fps: float | None = None
    config: str | None = None
    crop: str | None = None
    flip: Flip | None = None

    def open(self, context: JobContext) -> Recording:
        from USQualityGuidanceLib.io.readers import open_recording

        return overruled(open_recording(self.path, fps=self.fps, config=self.config), self.crop, self.flip)


@dataclass(frozen=True)
class LentSource:
    """Stands for the recording at `position` among those lent to the job."""

    info: RecordingInfo
    position: int = 0

    def open(self, context: JobContext) -> Recording:
        return _LentRecording(context, self)


Source = FileSource | LentSource


@dataclass(frozen=True)
class FramesWanted:
    request: int
    position: int
    start: int
    stop: int | None

    def answer(self, lent: Sequence[Recording]) -> Iterator[tuple[int, Frame | str | None]]:
        """In the host: the frames, and then None, or the text of the error that ended them."""
        try:
            for frame in lent[self.position].frames(self.start, self.stop):
                yield self.request, frame
        except UsqgError as error:
            yield self.request, str(error)
        yield self.request, None


class _LentRecording(Recording):
    """A job reads one run of frames at a time: beginning a new run ends the one before."""

    def __init__(self, context: JobContext, source: LentSource) -> None:
        self.info = source.info
        self._position = source.position
        self._context = context

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        wanted = FramesWanted(next(_requests), self._position, start, stop)
        self._context.emit(wanted)
        while True:
            request, answer = self._context.receive()
            if request != wanted.request:
                continue
            if answer is None:
                return
            if isinstance(answer, str):
                raise UsqgError(answer)
            yield answer
