"""Brings a file's frames into the scene from the worker, a few at each tick."""

import time
from collections.abc import Callable

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.pipeline.worker_client import WorkerClient
from USQualityGuidanceLib.pipeline.worker_reading import Budget
from USQualityGuidanceLib.pipeline.worker_source import FileSource
from USQualityGuidanceLib.scene.catalogue import loaded_recordings
from USQualityGuidanceLib.scene.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.ui.job_bar import JobBar

_COMMIT_EVERY_S = 1.0


class RecordingLoader:
    def __init__(self, stage: Stage, worker: WorkerClient) -> None:
        self._stage = stage
        self.bar = JobBar(worker)
        self.budget = Budget()
        self._filling: LoadedRecording | None = None

    def load(
        self,
        source: FileSource,
        frame: int,
        on_ready: Callable[[LoadedRecording], None],
        into: LoadedRecording | None = None,
    ) -> None:
        """Calls `on_ready` as soon as frame number `frame` is there. Until one frame has come, nothing is changed."""
        self.stop()
        info: RecordingInfo | None = None
        announced, committed_at = False, 0.0

        def announce() -> None:
            nonlocal announced, committed_at
            if self._filling is not None and self._filling.present:
                self._filling.commit()
                committed_at = time.monotonic()
                if not announced:
                    announced = True
                    on_ready(self._filling)

        def take(item: RecordingInfo | Frame) -> None:
            nonlocal info
            if isinstance(item, RecordingInfo):
                info = item
                return
            if self._filling is None:
                assert info is not None
                self._make_room(info, frame, into)
                self._filling = into or LoadedRecording.create(self._stage, info, source)
                (self._filling.restart_with if into else self._filling.append)(item)
            elif self._filling.present:
                self._filling.append(item)
            else:
                self.stop()
            if time.monotonic() - committed_at > _COMMIT_EVERY_S if announced else item.index >= frame:
                announce()

        def end(_: object) -> None:
            announce()
            self._filling = None
            self.bar.changed.emit()

        arguments = {"source": source, "around": frame, "budget": self.budget}
        self.bar.start("read", arguments, on_item=take, on_done=end, on_failed=end)

    def stop(self) -> None:
        """What has been read so far stays in the scene."""
        if self._filling is not None:
            self._filling.commit()
        self._filling = None
        self.bar.abandon()

    def _make_room(self, info: RecordingInfo, frame: int, keep: LoadedRecording | None) -> None:
        """Shrinks earlier recordings to one frame, oldest first. Only those that can be read again are touched."""
        others = [other for other in loaded_recordings(self._stage) if keep is None or other.record is not keep.record]
        sizes = [len(other.numbers) * other.info.width * other.info.height for other in others]
        excess = sum(sizes) + len(self.budget.part(info, frame)) * info.width * info.height - self.budget.bytes
        for other, size in zip(others, sizes, strict=True):
            if excess > 0 and len(other.numbers) > 1 and other.file is not None:
                other.restart_with(next(other.frames()))
                excess -= size
