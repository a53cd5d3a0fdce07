"""Draws the results of the open recording's current frame in the slice view."""

from collections.abc import Sequence
from typing import Any

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.pipeline.quality.corrections import Correction, correction_of
from USQualityGuidanceLib.pipeline.worker.client import Job
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.slice_view.roi_outline import RoiOutline
from USQualityGuidanceLib.scene.storage.score_index import ScoreIndex
from USQualityGuidanceLib.scene.storage.stored_scores import Provenance
from USQualityGuidanceLib.ui.workspace import Workspace

_AHEAD = range(2, 14)
_MOST_MAPS = 6000

_Key = tuple[int, Correction | None]


class FrameResults:
    """A clip brings the gaze map of one frame every half second. Those between are asked of the worker as needed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.outline = RoiOutline(workspace.stage)
        self.with_gaze = self.with_outline = True
        self.editing = False
        """Whether the outline is the user's, and so stays as the frames change."""
        self.clip: ClipScore | None = None
        self.changed = Signal()
        """`clip` or `editing` has."""
        self._index = ScoreIndex()
        self._provenance: Provenance | None = None
        self._maps: dict[_Key, GazeMap | None] = {}
        self._job: Job | None = None
        self._worker_can_help = True
        for signal in (workspace.frame_changed, workspace.display.changed, workspace.blind_changed):
            signal.connect(self.draw)
        self.outline.grabbed.connect(lambda: self.set_editing(True))

    def show(self, clips: Sequence[ClipScore], provenance: Provenance | None) -> None:
        """With no `provenance`, only the maps that the clips bring are shown."""
        if self._job is not None:
            self._job.abandon()
        self._index, self._provenance, self._job = ScoreIndex(clips), provenance, None
        self._maps, self._worker_can_help, self.editing = {}, True, False
        self.draw()
        self.changed.emit()

    def set_editing(self, editing: bool) -> None:
        self.editing = editing
        if editing and self._workspace.recording is not None:
            self._workspace.recording.browser.SetPlaybackActive(False)
        self.draw()
        self.changed.emit()

    def draw(self) -> None:
        workspace, display = self._workspace, self._workspace.display
        if (clip := self._index.at(workspace.frame)) is not self.clip:
            self.clip = clip
            self.changed.emit()
        if not workspace.showing or workspace.blind or workspace.frame is None:
            self.outline.hide()
            return
        leading = self._index.before(clip) if clip is not None and clip.state is State.FROZEN else None
        display.show_score(leading or clip, "Frozen: the score is of the 2 s before" if leading else "")
        gaze = self._map_of(workspace.frame)
        if self.with_gaze:
            display.show_gaze(gaze)
        else:
            display.hide_gaze()
        if self.editing and self.with_outline and self.outline.node is not None:
            self.outline.node.SetDisplayVisibility(True)
        elif gaze is not None and self.with_outline:
            self.outline.show(gaze.roi, display.follower.pixel_frame)
        else:
            self.outline.hide()
        if self.with_gaze or self.with_outline:
            self._ask(workspace.frame)

    def _key(self, frame: int) -> _Key:
        return frame, correction_of(self._index.at(frame), self._provenance.corrections if self._provenance else ())

    def _map_of(self, frame: int) -> GazeMap | None:
        clip = self._index.at(frame)
        own = (gaze for gaze in (clip.gaze if clip else ()) if gaze.frame == frame)
        return next(own, None) or self._maps.get(self._key(frame))

    def _ask(self, current: int) -> None:
        recording, provenance = self._workspace.recording, self._provenance
        if self._job is not None or not self._worker_can_help or recording is None or provenance is None:
            return
        # By the time a map came back for the frame now playing, that frame would be gone.
        numbers = [current + step for step in _AHEAD] if recording.browser.GetPlaybackActive() else [current]
        lacking = [n for n in numbers if self._index.at(n) and self._key(n) not in self._maps and not self._map_of(n)]
        frames = [(frame, self._key(n)[1]) for n in lacking for frame in recording.frames(n, n + 1)]
        if frames:
            arguments = {"frames": frames, "model": provenance.model, "digest": provenance.digest}
            self._job = self._workspace.worker.start(
                "gaze", arguments, on_item=self._take, on_done=self._done, on_failed=self._failed
            )

    def _take(self, item: tuple[_Key, GazeMap | None]) -> None:
        key, self._maps[key] = item
        if len(self._maps) > _MOST_MAPS:
            del self._maps[next(iter(self._maps))]
        if key[0] == self._workspace.frame:
            self.draw()

    def _done(self, _: Any) -> None:
        self._job = None
        self.draw()

    def _failed(self, error: UsqgError) -> None:
        """A scene from another computer may name a model that is not here. Its stored maps still show."""
        self._job, self._worker_can_help = None, False
