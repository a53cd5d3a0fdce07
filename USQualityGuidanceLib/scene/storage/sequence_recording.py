"""A `Recording` over any sequence of images in the scene."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import NOTHING_STATED, Stated
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.pixels import Window, frame_of, window_of
from USQualityGuidanceLib.io.problems import ProblemKind
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import Timeline, make_timeline, without_unset
from USQualityGuidanceLib.scene.nodes import ijk_to_ras, in_scene, nodes_of_class
from USQualityGuidanceLib.scene.storage.sequence_transforms import Track, index_times_s, matrix_of


def image_sequences(scene: Any) -> list[Any]:
    """The sequence nodes that hold single-slice images."""
    sequences = nodes_of_class(scene, "vtkMRMLSequenceNode")
    return [one for one in sequences if one.GetNumberOfDataNodes() and _is_image(one.GetNthDataNode(0))]


def _is_image(node: Any) -> bool:
    if node is None or not node.IsA("vtkMRMLScalarVolumeNode") or node.IsA("vtkMRMLLabelMapVolumeNode"):
        return False
    return node.GetImageData() is not None and node.GetImageData().GetDimensions()[2] == 1


class SequenceRecording(Recording):
    """Frame numbers are item numbers. Poses come from the images' geometry and the transforms above their proxy."""

    numbers: Sequence[int]
    """The frame number of each item."""
    times_s: Sequence[float | None]
    stated: Stated = NOTHING_STATED
    _left_out: Container[int] = ()
    """Items whose own time is wild. `times_s` gives them a neighbour's."""

    def __init__(self, sequence: Any, browser: Any, fps: float | None = None) -> None:
        self.sequence, self.browser = sequence, browser
        count = sequence.GetNumberOfDataNodes()
        self.numbers = range(count)
        timeline = _timeline(sequence, fps)
        kept = timeline.indices.tolist()
        self._left_out = set(self.numbers) - set(kept)
        self.times_s = (
            [None] * count if timeline.times_s is None else np.interp(self.numbers, kept, timeline.times_s).tolist()
        )
        self._tracks: dict[str, Track] = {}
        first, last = sequence.GetNthDataNode(0), sequence.GetNthDataNode(count - 1)
        moves = not np.array_equal(ijk_to_ras(first), ijk_to_ras(last))
        self._tracked = moves or any(items is not None for _, items in self._transforms())
        tracked = sum(self._pose(item) is not None for item in kept) if self._tracked else 0
        width, height, _ = first.GetImageData().GetDimensions()
        self.info = RecordingInfo(
            sequence.GetName(), len(kept), width, height, timeline.duration_s, tracked, timeline.problems
        )

    @property
    def volume(self) -> Any:
        """The proxy node, which shows the current frame."""
        return self.browser.GetProxyNode(self.sequence)

    @property
    def present(self) -> bool:
        return in_scene(self.sequence) and in_scene(self.browser)

    @property
    def current(self) -> int | None:
        """The number of the frame that the proxy shows."""
        item, master = self.browser.GetSelectedItemNumber(), self.browser.GetMasterSequenceNode()
        if master is not self.sequence and master is not None and item >= 0:
            item = self.sequence.GetItemNumberFromIndexValue(master.GetNthIndexValue(item), False)
        return self.numbers[item] if 0 <= item < len(self.numbers) else None

    def holds(self, frame: int) -> bool:
        return bool(self.numbers) and self.numbers[0] <= frame <= self.numbers[-1]

    def time_of(self, frame: int) -> float | None:
        """Of a frame that the scene holds."""
        return self.times_s[min(bisect_left(self.numbers, frame), len(self.numbers) - 1)]

    def seek(self, frame: int) -> None:
        """Shows that frame, or the nearest that the scene holds."""
        item, master = (
            min(bisect_left(self.numbers, frame), len(self.numbers) - 1),
            self.browser.GetMasterSequenceNode(),
        )
        if master is not self.sequence:
            item = master.GetItemNumberFromIndexValue(self.sequence.GetNthIndexValue(item), False)
        self.browser.SetSelectedItemNumber(item)

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        numbers = self.numbers
        for item in range(bisect_left(numbers, start), len(numbers) if stop is None else bisect_left(numbers, stop)):
            if not self.present or numbers is not self.numbers or self.sequence.GetNumberOfDataNodes() != len(numbers):
                raise InputError(self.info.source, "the sequence changed while it was being read")
            if item not in self._left_out:
                yield replace(self._frame(item), stated=self.stated)

    @cached_property
    def _window(self) -> Window:
        return window_of(map(self._pixels, range(len(self.numbers))))

    def _pixels(self, item: int) -> Any:
        # `slicer.util.arrayFromVolume` refuses the streaming volumes that SlicerIGSIO loads videos into.
        image = self.sequence.GetNthDataNode(item).GetImageData()
        if image is None or image.GetPointData().GetScalars() is None or image.GetDimensions()[2] != 1:
            raise InputError(self.info.source, f"item {item} of the sequence is not one 2D image")
        values = vtk_to_numpy(image.GetPointData().GetScalars())
        return values.reshape(*image.GetDimensions()[1::-1], *values.shape[1:]).copy()

    def _frame(self, item: int) -> Frame:
        pose = self._pose(item) if self._tracked else None
        return frame_of(item, self.times_s[item], self._pixels(item), lambda: self._window, pose)

    def _transforms(self) -> Iterator[tuple[Any, Any]]:
        """Each transform above the image, nearest first, with the sequence that drives it or None."""
        node = self.volume.GetParentTransformNode() if self.volume is not None else None
        while node is not None:
            yield node, self.browser.GetSequenceNode(node)
            node = node.GetParentTransformNode()

    def _pose(self, item: int) -> Matrix | None:
        pose = ijk_to_ras(self.sequence.GetNthDataNode(item))
        for fixed, items in self._transforms():
            matrix = matrix_of(fixed) if items is None else self._track(items).at(self.sequence.GetNthIndexValue(item))
            if matrix is None:
                return None
            pose = matrix @ pose
        return pose

    def _track(self, transforms: Any) -> Track:
        """Read again whenever the sequence has changed."""
        track = self._tracks.get(transforms.GetID())
        if track is None or track.version != transforms.GetMTime():
            track = self._tracks[transforms.GetID()] = Track(transforms)
        return track


def _timeline(sequence: Any, fps: float | None) -> Timeline:
    count = sequence.GetNumberOfDataNodes()
    # Slicer's DICOM loader indexes a cine that has no timing by frame, with no unit.
    stamps_s = index_times_s(sequence)
    timeline = make_timeline(count, None if stamps_s is None else without_unset(stamps_s), fps)
    if stamps_s is None and timeline.times_s is None and count > 1:
        return replace(timeline, problems=(ProblemKind.NO_TIMING.saying("the sequence is not indexed in seconds"),))
    return timeline
