"""A recording that we put into the scene ourselves, with all that a sequence file would lose about it."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.pipeline.worker.source import FileSource
from USQualityGuidanceLib.scene.nodes import (
    ROLE,
    remove_nodes,
    set_pixels,
    show_as_grey,
    to_parent,
    to_vtk,
    upright,
    with_thickness,
)
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.scene.storage.sequence_recording import SequenceRecording
from USQualityGuidanceLib.scene.storage.settings import PARAMETER_NODE, read_value, write_value
from USQualityGuidanceLib.scene.storage.stored_picture import load_stated, store_stated

_CLOSEST_INDICES = 0.002
"""Slicer takes index values that are closer than 0.001 for the same item."""


def new_record(scene: Any, sequence: Any) -> Any:
    """The parameter node that holds what we know of a sequence, and points to its results."""
    record = scene.AddNewNodeByClass(PARAMETER_NODE, f"{sequence.GetName()} record")
    record.SetAttribute(ROLE, "recording")
    record.SetNodeReferenceID("images", sequence.GetID())
    write_value(record, "format_version", documents.SCENE_RECORD.version)
    return record


def file_stamp(path: str) -> list[int] | None:
    """Changes when the file does. None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


class LoadedRecording(SequenceRecording):
    """`info` describes the whole recording. The scene may hold only a part: `numbers` lists its frames."""

    numbers: list[int]
    times_s: list[float | None]

    def __init__(self, stage: Stage, record: Any) -> None:
        if read_value(record, "format_version") > documents.SCENE_RECORD.version:
            raise InputError(record.GetName(), "it was saved by a newer USQualityGuidance")
        self._stage, self.record = stage, record
        self.sequence, self.browser = record.GetNodeReference("images"), record.GetNodeReference("browser")
        self._poses = record.GetNodeReference("poses")
        info = read_value(record, "info")
        self.info = RecordingInfo(**{**info, "problems": tuple(info["problems"])})
        self.numbers, self.times_s, self._is_tracked, self._is_doppler = read_value(record, "held", [[], [], [], []])
        self.stated = load_stated(record)
        self._last_pose: Matrix = np.eye(4)
        self._batch: list[tuple[Any, int]] = []

    @classmethod
    def create(cls, stage: Stage, info: RecordingInfo, source: FileSource | None = None) -> "LoadedRecording":
        """With no frames yet: `append` them, then `commit`."""
        # A node's name becomes a file's, and Slicer cannot load a scene that has "&" in one of those.
        # Bytes of a name that are not UTF-8 reach VTK as a null pointer, which ends the process.
        name = re.sub(r'[&<>"\ud800-\udfff]', "_", Path(info.source).name) + (" (simulated)" if info.simulated else "")
        scene = stage.scene
        browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
        if info.duration_s:
            browser.SetPlaybackRateFps((info.frames - 1) / info.duration_s)

        def add_sequence(title: str) -> Any:
            sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", title)
            if info.duration_s is None:
                sequence.SetIndexName("frame")
                sequence.SetIndexUnit("")
            return sequence

        record = new_record(scene, add_sequence(name))
        record.SetNodeReferenceID("browser", browser.GetID())
        if info.tracked_frames:
            record.SetNodeReferenceID("poses", add_sequence(f"{name} ImageToReference").GetID())
        write_value(record, "info", dataclasses.asdict(info))
        if source is not None:
            write_value(record, "file", dataclasses.asdict(source))
            write_value(record, "stamp", file_stamp(source.path))
        return cls(stage, record)

    @classmethod
    def add(cls, stage: Stage, recording: Recording, source: FileSource | None = None) -> "LoadedRecording":
        """Copies all of a short recording into the scene, at once."""
        loaded = cls.create(stage, recording.info, source)
        for frame in recording.frames():
            loaded.append(frame)
        loaded.commit()
        return loaded

    @property
    def origin(self) -> FileSource | None:
        """The file that the frames came from, whatever has become of it."""
        stored = read_value(self.record, "file")
        return FileSource(**stored) if stored else None

    @property
    def file(self) -> FileSource | None:
        """`origin`, if it is still there and unchanged."""
        origin = self.origin
        stamp = file_stamp(origin.path) if origin else None
        return origin if stamp is not None and stamp == read_value(self.record, "stamp") else None

    def note_move(self, path: str) -> None:
        """The file that the frames came from is being moved to `path`."""
        self.info = dataclasses.replace(self.info, source=path)
        write_value(self.record, "info", dataclasses.asdict(self.info))
        write_value(self.record, "file", read_value(self.record, "file") | {"path": path})

    @property
    def whole(self) -> bool:
        return len(self.numbers) >= self.info.frames

    def append(self, frame: Frame) -> None:
        """The views hear of new frames only at `commit`, or they would be drawn again for each."""
        if not self._batch:
            self._batch = [(sequence, sequence.StartModify()) for sequence in self._sequences()]
        if frame.stated != self.stated:
            self.stated = frame.stated
            store_stated(self.record, frame.stated)
        value = frame.index if frame.time_s is None else frame.time_s
        if self.numbers:
            value = max(value, float(self.sequence.GetNthIndexValue(len(self.numbers) - 1)) + _CLOSEST_INDICES)
        index = f"{value:.4f}".rstrip("0").rstrip(".")
        image = slicer.vtkMRMLScalarVolumeNode()
        set_pixels(image, frame.pixels)
        pose = None if frame.image_to_reference is None else with_thickness(frame.image_to_reference)
        if self._poses is None:
            image.SetIJKToRASMatrix(to_vtk(upright(frame.stated.pixel_aspect)))
        else:
            # While the tool is lost the image stays where it last was; `_is_tracked` says that this is no pose.
            self._last_pose = self._last_pose if pose is None else pose
            transform = slicer.vtkMRMLLinearTransformNode()
            transform.SetMatrixTransformToParent(to_vtk(self._last_pose))
            self._poses.SetDataNodeAtValue(transform, index)
        self.sequence.SetDataNodeAtValue(image, index)
        self.numbers.append(int(frame.index))
        self.times_s.append(None if frame.time_s is None else float(frame.time_s))
        self._is_tracked.append(int(pose is not None and self._poses is not None))
        self._is_doppler.append(int(frame.doppler))

    def seek(self, frame: int) -> None:
        if self._batch:
            self.commit()
        super().seek(frame)

    def commit(self) -> None:
        """Makes the frames appended so far visible, and part of a saved scene."""
        if not self.present:
            return
        write_value(self.record, "held", [self.numbers, self.times_s, self._is_tracked, self._is_doppler])
        while self._batch:
            sequence, before = self._batch.pop()
            sequence.EndModify(before)
        if self.numbers and self.browser.GetMasterSequenceNode() is None:
            logic = self._stage.logic("Sequences")
            for sequence in self._sequences():
                logic.AddSynchronizedNode(sequence, None, self.browser)
            self.browser.SetSelectedItemNumber(0)
            logic.UpdateProxyNodesFromSequences(self.browser)
            show_as_grey(self.volume)
            if self._poses is not None:
                self.volume.SetAndObserveTransformNodeID(self.browser.GetProxyNode(self._poses).GetID())

    def restart_with(self, frame: Frame) -> None:
        """Lets go of all the frames held, and begins another part with this one."""
        self.commit()
        self.browser.SetPlaybackActive(False)
        self.seek(0)
        self._batch = [(sequence, sequence.StartModify()) for sequence in self._sequences()]
        for sequence in self._sequences():
            sequence.RemoveAllDataNodes()
        self.numbers, self.times_s, self._is_tracked, self._is_doppler = [], [], [], []
        self.append(frame)
        self.commit()

    def remove(self) -> None:
        """Takes the recording out of the scene."""
        proxies = [self.browser.GetProxyNode(sequence) for sequence in self._sequences()] if self.present else []
        remove_nodes(self.browser, *proxies, *self._sequences(), self.record)

    def _sequences(self) -> list[Any]:
        return [self.sequence] if self._poses is None else [self.sequence, self._poses]

    def _frame(self, item: int) -> Frame:
        pose = None
        if self._is_tracked[item] and self._poses is not None:
            pose = to_parent(self._poses.GetNthDataNode(item))
        return Frame(self.numbers[item], self.times_s[item], self._pixels(item), pose, bool(self._is_doppler[item]))
