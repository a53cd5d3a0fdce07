"""What all tabs share: the host, the worker, the slice view, and the open recording with its scores."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import slicer
import vtk

from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.pipeline.worker.client import WorkerClient
from USQualityGuidanceLib.pipeline.worker.source import FileSource, LentSource, Source
from USQualityGuidanceLib.scene.events import Observers, Signal
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.storage import catalogue
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.marked_clips import marks_of
from USQualityGuidanceLib.scene.storage.sequence_recording import SequenceRecording
from USQualityGuidanceLib.scene.storage.settings import Settings
from USQualityGuidanceLib.scene.storage.stored_scores import Provenance, load_scores, store_scores
from USQualityGuidanceLib.ui.common.qt import get, timer
from USQualityGuidanceLib.ui.hosts.host import Host
from USQualityGuidanceLib.ui.recording_loader import RecordingLoader

DEFAULT_MODEL = "transventricular"
_POLL_MS = 8
_SETTLE_MS = 150


def source_of(recording: SequenceRecording, position: int = 0) -> Source:
    """How to hand a recording to a job, which must also be lent it, at `position`.

    The file is preferred: it gives all of a long recording, and the very scores of the command line.
    """
    if isinstance(recording, LoadedRecording) and (file := recording.file) is not None:
        return file
    return LentSource(dataclasses.replace(recording.info, frames=len(recording.numbers)), position)


def _has_work(recording: SequenceRecording) -> bool:
    scored = any(clip.quality is not None for clip in load_scores(recording.sequence))
    return scored or bool(marks_of(recording.sequence))


class Workspace:
    def __init__(self, host: Host) -> None:
        self.host, self.stage = host, host.stage
        self.settings = Settings(self.stage.scene)
        self.display = SliceDisplay(self.stage)
        self._timer = timer(_POLL_MS, self._poll)
        self._settle = timer(_SETTLE_MS, self._load_part, once=True)
        self._wanted = 0
        self._workers: list[WorkerClient] = []
        self.worker = self.new_worker()
        self.loader = RecordingLoader(self.stage, self.worker)
        self.recording: SequenceRecording | None = None
        self.frame: int | None = None
        self.scores: Sequence[ClipScore] = ()
        self.blind = False
        self.recording_changed, self.frame_changed, self.scores_changed = Signal(), Signal(), Signal()
        self.model_changed, self.blind_changed = Signal(), Signal()
        self.show_tab: Callable[[str], Any] = lambda title: None
        """Brings a tab into view, and returns it. Set by the panel."""
        self.tabs: Mapping[str, Any] = {}
        """By title. Set by the panel."""
        self._observers = Observers()

    def new_worker(self) -> WorkerClient:
        """A process of its own, for work that must not wait for other jobs. It is polled and stopped like `worker`."""
        self._workers.append(WorkerClient(self.host.python, on_busy=self._start_polling))
        return self._workers[-1]

    @property
    def busy(self) -> bool:
        return any(worker.busy for worker in self._workers) or bool(get(self._settle, "active"))

    @property
    def model(self) -> str:
        """The quality model's shipped name or folder."""
        return str(self.settings.get("model", DEFAULT_MODEL))

    def set_model(self, model: AnyPath) -> None:
        self.settings.set("model", str(model))
        self.model_changed.emit()

    def set_blind(self, blind: bool) -> None:
        """While blind, no tab may show a result, and the panel stays on the current tab."""
        self.blind = blind
        if blind:
            self.display.hide_results()
        self.blind_changed.emit()

    @property
    def file(self) -> FileSource | None:
        """The open recording's file, unless it has none, or that has been moved or changed."""
        return self.recording.file if isinstance(self.recording, LoadedRecording) else None

    @property
    def showing(self) -> bool:
        """Whether the slice view shows the open recording, and not a stream or a clip under review."""
        return self.recording is not None and self.display.volume is self.recording.volume is not None

    def open(
        self,
        path: AnyPath,
        *,
        fps: float | None = None,
        config: AnyPath | None = None,
        crop: str | None = None,
        flip: Flip | None = None,
        frame: int = 0,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """Returns at once. `recording_changed` and `then` follow, or `loader.bar` says why not."""
        source = FileSource(str(Path(path).resolve()), fps, str(Path(config).resolve()) if config else None, crop, flip)
        self.loader.stop()
        self._settle.stop()
        loaded = catalogue.loaded_recordings(self.stage)
        earlier = [known for known in loaded if (file := known.file) and file.path == source.path]
        if same := next((known for known in earlier if known.file == source), None):
            self.choose(same.sequence, frame=frame)
            then()
            return

        def ready(recording: LoadedRecording) -> None:
            recording.seek(frame)
            self._adopt(recording)
            for known in earlier:  # the same file under other settings
                if known.present and not _has_work(known):
                    store_scores(known.sequence, ())
                    known.remove()
            then()

        self.loader.load(source, frame, ready)

    def choose(self, sequence: Any, *, fps: float | None = None, frame: int | None = None) -> None:
        """Opens an image sequence that is already in the scene."""
        self.loader.stop()
        recording = catalogue.recording_of(self.stage, sequence, fps)
        self._adopt(recording)
        frame = (self.frame or 0) if frame is None else frame
        fits = len(self.loader.budget.part(recording.info, frame))
        if self.file is not None and len(recording.numbers) < fits:
            self._want(frame)
        else:
            self.show_frame(frame)

    def show_recording(self) -> None:
        """Gives the slice view back to the open recording."""
        recording = self.recording
        if recording is None:
            self.display.show(None)
        else:
            self.display.show(recording.volume, simulated=recording.info.simulated)
            self.host.show_playback(recording.browser)

    def show_frame(self, frame: int) -> None:
        """Goes to a frame of the open recording, reading that part of a long one if need be."""
        if self.recording is None:
            return
        if not self.showing:
            self.show_recording()
        if isinstance(self.recording, LoadedRecording) and not (self.recording.whole or self.recording.holds(frame)):
            self._want(frame)
        else:
            self._settle.stop()
            self._wanted = frame
            self.recording.seek(frame)

    def set_scores(self, clips: Sequence[ClipScore], provenance: Provenance | None = None) -> None:
        if self.recording is not None:
            self.scores = tuple(clips)
            store_scores(self.recording.sequence, self.scores, provenance)
            self.scores_changed.emit()

    def restore(self) -> None:
        """Opens the recording that a loaded scene had open."""
        self.model_changed.emit()
        sequence = catalogue.open_sequence(self.stage.scene)
        if sequence is not None and sequence.GetNumberOfDataNodes():
            self.loader.stop()
            self._adopt(catalogue.recording_of(self.stage, sequence))

    def reset(self) -> None:
        """Lets go of the scene, and ends every worker."""
        self.loader.stop()
        self._adopt(None)
        for worker in self._workers:
            worker.stop()
        self._timer.stop()

    def _want(self, frame: int) -> None:
        """Waits a moment before it reads, or a drag along the timeline would begin a read at every step."""
        assert isinstance(self.recording, LoadedRecording)
        self._wanted = frame
        if not self.loader.await_frame(self.recording, frame, self._arrive):
            self._settle.start()

    def _load_part(self) -> None:
        recording, file = self.recording, self.file
        assert isinstance(recording, LoadedRecording)
        if file is None:
            self._arrive(recording)
            self.loader.bar.notice.warn(f"{recording.info.source}: the file has been moved or changed. Open it again.")
        else:
            self.loader.load(file, self._wanted, self._arrive, recording)

    def _arrive(self, recording: LoadedRecording) -> None:
        recording.seek(self._wanted)
        self._note_frame()

    def _adopt(self, recording: SequenceRecording | None) -> None:
        self._observers.clear()
        self._settle.stop()
        self.recording = recording
        self.frame = None if recording is None else recording.current
        self.scores = () if recording is None else tuple(load_scores(recording.sequence))
        if recording is not None:
            catalogue.mark_open(recording.sequence)
            self._observers.add(recording.volume, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, self._note_frame)
            self._observers.add(recording.browser, vtk.vtkCommand.ModifiedEvent, self._note_frame)
            self._observers.add(self.stage.scene, slicer.vtkMRMLScene.NodeRemovedEvent, self._check_presence)
        self.recording_changed.emit()
        self.scores_changed.emit()
        self.show_recording()
        self.frame_changed.emit()

    def _note_frame(self) -> None:
        if self.recording is not None and (frame := self.recording.current) != self.frame:
            self.frame = frame
            self.frame_changed.emit()

    def _check_presence(self) -> None:
        if self.recording is not None and not self.recording.present:
            self.loader.stop()
            self._adopt(None)

    def _start_polling(self) -> None:
        if not get(self._timer, "active"):
            self._timer.start()

    def _poll(self) -> None:
        for worker in self._workers:
            worker.poll()
        if not self.busy:
            self._timer.stop()
