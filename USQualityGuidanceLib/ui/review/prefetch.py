"""Has the clips that may be needed next read in the background."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.pipeline.worker.client import Job, WorkerClient
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.scene.events import Signal


@dataclass(eq=False)
class FetchedClip:
    frames: list[Frame] = field(default_factory=list)
    path: str = ""
    """Set once every frame has arrived."""
    error: str = ""
    job: Job | None = None

    @property
    def settled(self) -> bool:
        return bool(self.path or self.error)


class Prefetcher:
    """Holds the wanted clips and no others, and reads one at a time, the most wanted first."""

    def __init__(self, worker: WorkerClient, sitting: Sitting) -> None:
        self._worker, self._sitting = worker, sitting
        self.clips: dict[ClipKey, FetchedClip] = {}
        self.arrived = Signal()
        """A clip has its first frame, is complete, or has failed."""

    def want(self, keys: Sequence[ClipKey]) -> None:
        """Clips that failed are tried again."""
        kept = {key: clip for key, clip in self.clips.items() if key in keys and not clip.error}
        for key, clip in self.clips.items():
            if key not in kept and clip.job is not None:
                clip.job.abandon()
        self.clips = {key: kept.get(key) or FetchedClip() for key in keys}
        self._read_next()

    def _read_next(self) -> None:
        key, clip = next(((key, clip) for key, clip in self.clips.items() if not clip.settled), (None, None))
        if key is None or clip is None or clip.job is not None:
            return

        def receive(frame: Frame) -> None:
            clip.frames.append(frame)
            if len(clip.frames) == 1:
                self.arrived.emit()

        def settle(path: str = "", error: UsqgError | None = None) -> None:
            clip.path, clip.error = path, str(error or "")
            self._read_next()
            self.arrived.emit()

        recording = self._sitting.queue.recordings.get(key.recording)
        arguments = {"review": str(self._sitting.folder.path), "key": key, "fps": recording.fps if recording else None}
        clip.job = self._worker.start(
            "review_clip",
            arguments,
            on_item=receive,
            on_done=settle,
            on_failed=lambda why: settle(error=why),
        )
