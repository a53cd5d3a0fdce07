"""Keeps the slice view on a sitting's current clip, with its marks, and with its score unless the sitting is blind."""

import bisect
from dataclasses import replace

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.ratings import Rating
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.slice_view.review_marks import FrameMarks
from USQualityGuidanceLib.scene.slice_view.review_player import ClipPlayer
from USQualityGuidanceLib.scene.stage import Layout
from USQualityGuidanceLib.ui.common.qt import qt, timer
from USQualityGuidanceLib.ui.common.widgets import label
from USQualityGuidanceLib.ui.review.prefetch import Prefetcher
from USQualityGuidanceLib.ui.workspace import Workspace

_TICK_MS = 8
_OWN_COLOUR, _OTHERS_COLOUR = (240, 228, 66), (86, 180, 233)


class ClipViewing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._worker = workspace.new_worker()  # An audit in the shared one must not hold up the next clip.
        self.player = ClipPlayer(workspace.stage, workspace.display)
        self.player.changed.connect(self._show_frame)
        self.marks = FrameMarks(workspace.stage, workspace.display, "Review marks", _OWN_COLOUR)
        self.others_marks = FrameMarks(workspace.stage, workspace.display, "Raters' marks", _OTHERS_COLOUR)
        self.frame_label = label()
        self.changed = Signal()
        self.prefetcher: Prefetcher | None = None
        self.ready = False
        """Whether the current clip is on show."""
        self.error = self.source = ""
        self._sitting: Sitting | None = None
        self._key: ClipKey | None = None
        self._timer = timer(_TICK_MS, self._tick)
        self._timer.setTimerType(qt.Qt.PreciseTimer)

    def begin(self, sitting: Sitting) -> None:
        self._sitting, self._key = sitting, None
        self.prefetcher = Prefetcher(self._worker, sitting)
        self.prefetcher.arrived.connect(self._show_if_arrived)
        self._workspace.stage.set_layout(Layout.SLICE)
        if self._workspace.recording is not None:
            self._workspace.recording.browser.SetPlaybackActive(False)
        self._timer.start()

    def end(self) -> None:
        self._timer.stop()
        if self.prefetcher is not None:
            self.prefetcher.want(())
        self._sitting, self.prefetcher, self.ready = None, None, False
        for part in (self.marks, self.others_marks, self.player):
            part.close()

    def follow(self) -> None:
        """Call after any change to the sitting."""
        sitting = self._sitting
        if sitting is None or self.prefetcher is None:
            return
        if sitting.clip == self._key:
            self._show_frame()
            return
        # Kept for undo, unless it would still have to be read.
        previous = [self._key] if self._key and self.prefetcher.clips[self._key].settled else []
        self._key, self.ready = sitting.clip, False
        after = sitting.clips[sitting.position + 1 : sitting.position + 2]
        self.prefetcher.want(list(dict.fromkeys([sitting.clip, sitting.clips[sitting.upcoming], *after, *previous])))
        self._show_if_arrived()

    def toggle_pause(self) -> None:
        self.player.set_playing(not self.player.playing)

    def step(self, count: int) -> None:
        self.player.pause_at(self.player.position + count)

    def start_marking(self) -> None:
        if self.ready:
            self.player.set_playing(False)
            self.marks.start_placing()
            self.frame_label.setText("Click in the slice view to place the point.")

    def go_to_next_mark(self) -> None:
        if positions := self._marked_positions():
            self.player.pause_at(positions[bisect.bisect_right(positions, self.player.position) % len(positions)])

    def describe_frame(self) -> None:
        text = ""
        if self.player.frames:
            state = "a still" if len(self.player.frames) == 1 else "playing" if self.player.playing else "paused"
            text = f"{self.player.position + 1} of {len(self.player.frames)}, {state}"
            if marked := self._marked_positions():
                text += f". Marks on {', '.join(str(position + 1) for position in marked)}"
        self.frame_label.setText(text)

    def _tick(self) -> None:
        if self.ready and not self.player.has_view:
            self.ready = False
            self._show_if_arrived()
        self.player.tick()

    def _show_if_arrived(self) -> None:
        """The clip starts with its first frame, and the rest arrive while it plays."""
        sitting = self._sitting
        if sitting is None or self.prefetcher is None:
            return
        clip, recording = self.prefetcher.clips[sitting.clip], sitting.queue.recordings.get(sitting.clip.recording)
        was_ready, self.ready = self.ready, bool(clip.frames) and not clip.error
        self.error, self.source = clip.error, "" if sitting.blind else clip.path
        if not self.ready:
            self.player.play(())
            self._workspace.display.show_status("No clip" if clip.error else "Loading…")
        elif was_ready:
            self.player.complete = clip.settled
            self.describe_frame()
        else:
            self.player.play(clip.frames, simulated=bool(recording and recording.simulated), complete=clip.settled)
            if not sitting.blind:
                self._workspace.display.show_score(_score_of(sitting))
            elif sitting.clip.plane:  # The rater's eyes are on the picture, and the plane changes with each clip.
                self._workspace.display.show_status(f"Judge as {sitting.clip.plane}")
        self.changed.emit()

    def _others(self) -> list[Rating]:
        originals = self._sitting.originals.get(self._sitting.clip) if self._sitting else None
        return list(originals.ratings.values()) if originals else []

    def _marked_positions(self) -> list[int]:
        ratings = [self._sitting.rating, *self._others()] if self._sitting else []
        marked = {frame for rating in ratings for frame in rating.markups}
        return [position for position, frame in enumerate(self.player.frames) if frame.index in marked]

    def _show_frame(self) -> None:
        if self._sitting is None:
            return
        index = self.player.frame.index if self.player.frame else -1
        self.marks.show(self._sitting.rating.markups.get(index, ()), locked=self.player.playing)
        self.others_marks.show([point for own in self._others() for point in own.markups.get(index, ())], locked=True)
        self.describe_frame()


def _score_of(sitting: Sitting) -> ClipScore | None:
    part = next((clip.segment for clip in sitting.queue.clips if clip.key == sitting.clip), None)
    if part is None:
        return None
    place = (part.first_frame, part.last_frame, part.start_s, part.end_s)
    score = ClipScore("", *place, State.OK, sitting.queue.model, part.anomaly, part.quality, part.flagged)
    return replace(score, plane=sitting.clip.plane, failed=part.failed)
