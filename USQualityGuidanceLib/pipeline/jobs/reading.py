"""The job that reads a file for the scene."""

import itertools
from dataclasses import dataclass, replace

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.states import State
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
    """Emits the recording's `RecordingInfo`, and then each `Frame` of the part around frame `around`.

    The `Layout` of the first scan follows its frame. The scene holds no colour, so a frame says if it showed flow.
    """
    # Imported late: the panel takes `Budget` from here, in a Slicer that has no dependency installed yet.
    from USQualityGuidanceLib.picture.reader import PictureReader

    recording = source.open(context)
    if recording.info.frames == 0:
        raise InputError(source.path, "; ".join(recording.info.problems) or "it holds no images")
    context.emit(recording.info)
    part = budget.part(recording.info, around)
    frames = recording.frames(part.start)
    # Frames that a reader leaves out keep their numbers, so the last part may reach past `part.stop`.
    limit = None if part.stop == recording.info.frames else len(part)
    reader, found = PictureReader(), False
    for done, frame in enumerate(itertools.islice(frames, limit)):
        context.progress(done / len(part), "Reading frames…")
        if found and frame.chroma is None:
            context.emit(frame)
            continue
        picture = reader.read(frame)
        context.emit(replace(frame, doppler=picture.doppler, chroma=None))
        if not found and picture.state in (State.OK, State.DOPPLER):
            found = True
            context.emit(picture.layout)
