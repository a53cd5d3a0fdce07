"""An inventory of recordings."""

from collections.abc import Iterable
from dataclasses import replace

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.problems import ProblemKind
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.io.timing import check_fps
from USQualityGuidanceLib.io.transforms import read_configuration


def info(
    paths: AnyPath | Iterable[AnyPath],
    *,
    fps: float | None = None,
    config: AnyPath | None = None,
    progress: Progress = no_progress,
) -> list[RecordingInfo]:
    """One entry for each recording in these files and folders. A bad file has no frames, and says why."""
    check_fps(fps)
    configured = read_configuration(config) if config else None
    files = find_recordings(paths, unread=True)
    entries = []
    for done, path in enumerate(files):
        progress(done / len(files), path.name)
        try:
            recording = open_recording(path, fps=fps, config=configured, threads=1)
            first = next(recording.frames(), None)
            entry = recording.info
            if first and _shows_unlisted_flow(first):
                entry = replace(entry, problems=(*entry.problems, "Doppler in the first frame"))
        except InputError as error:
            entry = RecordingInfo(str(path), 0, 0, 0, None, problems=(ProblemKind.UNREADABLE.saying(error.cause),))
        entries.append(entry)
    return entries


def _shows_unlisted_flow(frame: Frame) -> bool:
    """A file that says so itself has listed it already."""
    if frame.chroma is None or frame.doppler:
        return False
    # Imported late, so that listing grey files loads no network.
    from USQualityGuidanceLib.picture.reader import read_picture

    return read_picture(frame).doppler
