"""Loops a clip in the slice view, at the speed at which it was recorded."""

import bisect
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.nodes import in_scene, remove_nodes, set_pixels, show_as_grey, to_vtk, upright
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.stage import Stage


class ClipPlayer:
    """The clock picks the frame, so slow drawing skips frames and never slows the clip. A timer calls `tick`."""

    def __init__(self, stage: Stage, display: SliceDisplay, clock_s: Callable[[], float] = time.perf_counter) -> None:
        self._stage, self._display, self._clock_s = stage, display, clock_s
        self.volume: Any = None
        self.frames: Sequence[Frame] = ()
        self.position = 0
        self.playing = False
        self.changed = Signal()
        """Another frame is shown, or the loop has paused or resumed."""
        self.complete = True
        """While False, `frames` is still growing, and the clip waits at its last frame instead of looping."""
        self._began_s = 0.0

    @property
    def frame(self) -> Frame | None:
        return self.frames[self.position] if self.frames else None

    @property
    def has_view(self) -> bool:
        """False once the user has deleted the node, or something else has taken the slice view."""
        return in_scene(self.volume) and self._display.volume is self.volume

    def play(self, frames: Sequence[Frame], *, simulated: bool = False, complete: bool = True) -> None:
        """With no frames the view goes black, so that the last clip is never taken for the next."""
        self.frames, self.position, self.complete = frames, 0, complete
        if not in_scene(self.volume):
            self._add_volume()
        self.volume.SetIJKToRASMatrix(to_vtk(upright(frames[0].stated.pixel_aspect if frames else 1.0)))
        set_pixels(self.volume, frames[0].pixels if frames else np.zeros((2, 2), np.uint8))
        self._display.show(self.volume, simulated=simulated)
        self.set_playing(True)

    def set_playing(self, playing: bool) -> None:
        self.playing = playing and (len(self.frames) > 1 or not self.complete)
        if self.playing:
            self._began_s = self._clock_s() - self._offset_s(self.frames[self.position])
        self.changed.emit()

    def pause_at(self, position: int) -> None:
        """Wraps round at the clip's ends."""
        if self.frames:
            self.playing = False
            self._show(position % len(self.frames))

    def tick(self) -> None:
        if not self.playing:
            return
        count, last_s = len(self.frames), self._offset_s(self.frames[-1])
        elapsed_s = self._clock_s() - self._began_s
        if not self.complete:
            self._began_s += max(0.0, elapsed_s - last_s)
        elif last_s > 0:
            elapsed_s %= last_s * count / (count - 1)  # The last frame stays for as long as the others do on average.
        position = bisect.bisect_right(self.frames, elapsed_s, key=self._offset_s) - 1
        if position != self.position:
            self._show(position)

    def close(self) -> None:
        self.frames, self.playing = (), False
        if self._display.volume is self.volume:
            self._display.show(None)
        remove_nodes(self.volume)
        self.volume = None

    def _offset_s(self, frame: Frame) -> float:
        return (frame.time_s or 0.0) - (self.frames[0].time_s or 0.0)

    def _show(self, position: int) -> None:
        self.position = position
        set_pixels(self.volume, self.frames[position].pixels)
        self.changed.emit()

    def _add_volume(self) -> None:
        self.volume = self._stage.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Clip under review")
        show_as_grey(self.volume)
        for node in (self.volume, self.volume.GetDisplayNode()):
            node.SetSaveWithScene(False)
