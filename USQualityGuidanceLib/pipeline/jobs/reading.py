"""The job that reads a file for the scene."""

import itertools
from dataclasses import dataclass

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.pipeline.worker.context import JobContext
from USQualityGuidanceLib.pipeline.worker.source import FileSource


@dataclass(frozen=True)
class Budget:
    """How much of a recording the scene holds at a time. Slicer keeps every frame of a sequence in memory."""

    bytes: int = 2 << 30
    frames: int = 6000

    def part(self, info: RecordingInfo, around: int) -> range:
        """The frames to hold in order to show frame `around`: all of them, if they fit."""
        count = max(1, min(self.frames, self.bytes // max(1, info.width * info.height)))
        if info.frames <= count:
            return range(info.frames)
        # Little comes before the wanted frame, so that it is among the first to arrive.
        start = max(0, min(around - min(count // 4, 90), info.frames - count))
        return range(start, start + count)


def read(context: JobContext, source: FileSource, around: int, budget: Budget) -> None:
    """Emits the recording's `RecordingInfo`, and then each `Frame` of the part around frame `around`."""
    recording = source.open(context)
    if recording.info.frames == 0:
        raise InputError(source.path, "; ".join(recording.info.problems) or "it holds no images")
    context.emit(recording.info)
    part = budget.part(recording.info, around)
    frames = recording.frames(part.start)
    # Frames that a reader leaves out keep their numbers, so the last part may reach past `part.stop`.
    limit = None if part.stop == recording.info.frames else len(part)
    for done, frame in enumerate(itertools.islice(frames, limit)):
        context.progress(done / len(part), "Reading frames…")
        context.emit(frame)
