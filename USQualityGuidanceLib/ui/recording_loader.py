"""Brings a file's frames into the scene from the worker, a few at each tick."""

import time
from collections.abc import Callable

import slicer

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Layout
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.pipeline.jobs.reading import Budget
from USQualityGuidanceLib.pipeline.worker.client import WorkerClient
from USQualityGuidanceLib.pipeline.worker.source import FileSource
from USQualityGuidanceLib.scene.events import Observers
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.scene.storage.catalogue import loaded_recordings
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.stored_picture import store_layout
from USQualityGuidanceLib.ui.common.job_bar import JobBar

_COMMIT_EVERY_S = 1.0

Ready = Callable[[LoadedRecording], None]


class RecordingLoader:
    def __init__(self, stage: Stage, worker: WorkerClient) -> None:
        self._stage = stage
        self.bar = JobBar(worker)
        self.budget = Budget()
        self._observers = Observers()
        self._filling: LoadedRecording | None = None
        self._part = range(0)
        self._awaited: tuple[int, Ready] | None = None
        self._committed_at = 0.0

    def load(self, source: FileSource, frame: int, on_ready: Ready, into: LoadedRecording | None = None) -> None:
        """Calls `on_ready` as soon as frame number `frame` is there. Until one frame has come, nothing is changed."""
        info: RecordingInfo

        def take(item: RecordingInfo | Frame | Layout) -> None:
            nonlocal info
            if isinstance(item, RecordingInfo):
                info, self._part = item, self.budget.part(item, frame)
                return
            if isinstance(item, Layout):
                if self._filling is not None and self._filling.present:
                    store_layout(self._filling.record, item)
                return
            if self._filling is None:
                self._make_room(len(self._part) * info.width * info.height, into)
                self._filling = into or LoadedRecording.create(self._stage, info, source)
                (self._filling.restart_with if into else self._filling.append)(item)
            elif self._filling.present:
                self._filling.append(item)
            if item.index >= self._awaited[0] if self._awaited else self._overdue():
                self._publish()

        def end(_: object) -> None:
            self._publish()
            self._filling = None
            self._observers.clear()

        self.stop()
        self._awaited = (frame, on_ready)
        self._observers.add(self._stage.scene, slicer.vtkMRMLScene.StartSaveEvent, self._commit)
        arguments = {"source": source, "around": frame, "budget": self.budget}
        self.bar.start("read", arguments, on_item=take, on_done=end, on_failed=end)

    def await_frame(self, recording: LoadedRecording, frame: int, on_ready: Ready) -> bool:
        """False unless that frame is on its way already."""
        coming = self._filling is recording and frame in self._part
        if coming:
            self._awaited = (frame, on_ready)
        return coming

    def stop(self) -> None:
        """What has been read so far stays in the scene."""
        self._commit()
        self._filling = self._awaited = None
        self._observers.clear()
        self.bar.abandon()

    def _overdue(self) -> bool:
        return time.monotonic() - self._committed_at > _COMMIT_EVERY_S

    def _commit(self) -> None:
        self._committed_at = time.monotonic()
        if self._filling is not None:
            self._filling.commit()

    def _publish(self) -> None:
        self._commit()
        awaited, self._awaited = self._awaited, None
        if awaited is not None and self._filling is not None and self._filling.present:
            awaited[1](self._filling)

    def _make_room(self, needed_bytes: int, keep: LoadedRecording | None) -> None:
        """Shrinks earlier recordings to one frame, oldest first. Only those that can be read again are touched."""
        others = [other for other in loaded_recordings(self._stage) if keep is None or other.record is not keep.record]
        sizes = [len(other.numbers) * other.info.width * other.info.height for other in others]
        excess = sum(sizes) + needed_bytes - self.budget.bytes
        for other, size in zip(others, sizes, strict=True):
            if excess > 0 and len(other.numbers) > 1 and other.file is not None:
                other.restart_with(next(other.frames()))
                excess -= size
