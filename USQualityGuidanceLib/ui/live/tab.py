"""Quality, gaze and guidance on a stream."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.live_summary import DEBRIEF, HeldClip
from USQualityGuidanceLib.io.pages.html import clock
from USQualityGuidanceLib.pipeline.live.types import BestClip, LiveRequest, Steering, Way
from USQualityGuidanceLib.scene.live_words import STATE_COLOURS, mend_words, quality_words
from USQualityGuidanceLib.scene.palette import Colour, ink_on, plane_of
from USQualityGuidanceLib.ui.common.qt import connect, get, pixmap, qt, timer
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import Notice, button, check_box, column, combo, form, group, label, row
from USQualityGuidanceLib.ui.guidance.readout import GuidanceReadout
from USQualityGuidanceLib.ui.live.checklist import ChecklistPanel
from USQualityGuidanceLib.ui.live.compare import RunComparer
from USQualityGuidanceLib.ui.live.session import LiveSession
from USQualityGuidanceLib.ui.live.setup import LiveSetup
from USQualityGuidanceLib.ui.live.source import LiveSource
from USQualityGuidanceLib.ui.workspace import Workspace

_REFRESH_MS = 100
_AIMS = {"The next missing plane": None, "None": ""}
"""The first choices of a target, and what each is in `Steering`."""


class LiveTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.session, self.source = LiveSession(workspace), LiveSource(workspace)
        self.setup, self.comparer = LiveSetup(workspace), RunComparer(workspace, self.source.runs)
        self.checklist = ChecklistPanel(self.session.step, self._open_held)
        self.start_button = button("Start", self._start, "Connects, scores, guides and records", primary=True)
        self.stop_button = button("Stop", self.session.stop, "Finishes the recording and the debrief", primary=True)
        self.check_button = button("Check", self._check, "Lists the devices and the transform chain; records nothing")
        self.rehearse_button = button("Rehearse", self._rehearse, "Plays a simulated exam, with no scanner")
        self.exam_box = check_box("Exam mode", False, self._steer)
        self.exam_box.setToolTip("Hides the guidance. It is still recorded.")
        self.gaze_box = check_box("Gaze", True, self._choose_gaze)
        self.targets = combo()
        self._aims = dict(_AIMS)
        connect(self.targets.activated, self._choose_target)
        self.activity, self.trouble = Notice(), Notice()

        self.state, self.quality, self.detail, self.counts = label(), label(), label(), label(quiet=True)
        # Fixed room for the banners and for two lines, so that nothing jumps when the state changes.
        banners = row(self.state, self.quality)
        banners.setFixedHeight(44)
        self.detail.setMinimumHeight(36)
        self.mend, self.about = label(), label(quiet=True)
        self.mend.setStyleSheet("font-size: 16px; font-weight: bold;")
        self.mend.setMinimumHeight(46)
        self.readout = GuidanceReadout()
        self._guidance = column(form(("Target", self.targets)), self.readout.widget)
        self._results = column(banners, self.detail, self.mend, self._guidance, self.counts, self.about)

        self.best_picture, self.best_words = qt.QLabel(), label()
        self.best_button = button("Open", self._open_best, "Opens the recording at this clip")
        self._best = group("Best clip", row(self.best_picture, column(self.best_words, self.best_button, None)))
        self._best_shown: BestClip | None = None
        self.outcome = label()
        self.debrief_button = button("Debrief", lambda: self._open(DEBRIEF))
        self._outcome = column(self.outcome, row(self.debrief_button, button("Folder", self._open), None))
        self.preflight = label()
        self._preflight = group("Devices and transform chain", self.preflight)

        actions = row(self.start_button, self.stop_button, self.check_button, self.rehearse_button, None)
        self.widget = column(
            self.setup.widget,
            self.source.widget,
            actions,
            row(self.exam_box, self.gaze_box, None),
            self.activity.widget,
            self.trouble.widget,
            self.checklist.widget,
            self._results,
            self._outcome,
            self._best,
            self._preflight,
            self.comparer.widget,
            None,
        )
        self._timer = timer(_REFRESH_MS, self._refresh)
        self.session.ticked.connect(self.checklist.sound)
        self.session.changed.connect(self._arrange)
        self._arrange()

    def enter(self) -> None:
        self._timer.start()
        self.setup.refresh()
        self.session.show()
        self._refresh()

    def leave(self) -> None:
        """The run goes on."""
        self._timer.stop()

    def reset(self) -> None:
        self.session.reset()
        self.comparer.bar.abandon()

    def restore(self) -> None:
        if not self.session.busy:
            self.source.restore()

    def _start(self) -> None:
        self._attempt(lambda: self._run(self._request()))

    def _rehearse(self) -> None:
        self._attempt(lambda: self._run(self.source.served(LiveRequest(Way.REHEARSAL))))

    def _check(self) -> None:
        self._attempt(lambda: self.session.check(self._request(), self.source.volume))

    def _request(self) -> LiveRequest:
        return self.setup.applied_to(self.source.request())

    def _run(self, request: LiveRequest) -> None:
        # The first picture loads an encoder and a decoder, which must not happen mid-scan.
        self.best_picture.setPixmap(pixmap(np.zeros((1, 1), np.uint8)))
        self.session.steering = Steering(None, self.exam_box.isChecked())
        self.session.start(request, self.source.folder(), self.source.volume)

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (UsageError, OSError) as error:
            self.session.trouble = str(error)
            self._refresh()

    def _steer(self) -> None:
        self.session.steer(Steering(self.session.steering.target, self.exam_box.isChecked()))
        self._arrange()

    def _choose_target(self) -> None:
        name = self._aims[get(self.targets, "currentText")]
        self.session.steer(Steering(name, self.exam_box.isChecked()))

    def _choose_gaze(self) -> None:
        self.session.show_gaze = self.gaze_box.isChecked()

    def _open(self, name: str = "") -> None:
        if self.session.folder is not None:
            self.workspace.host.open_file(self.session.folder / name)

    def _open_best(self) -> None:
        if (best := self.session.board.best) is not None:
            self.workspace.open(Path(best.clip.source), frame=best.clip.first_frame or 0)

    def _open_held(self, clip: HeldClip) -> None:
        if self.session.folder is not None and not self.session.busy:
            self.workspace.open(self.session.folder / clip.file, frame=clip.first_frame)

    def _arrange(self) -> None:
        """Shows what belongs to the session's stage."""
        session, summary = self.session, self.session.summary
        fields = (self.setup.widget, self.source.widget, self.comparer.widget)
        for widget in (*fields, self.start_button, self.check_button, self.rehearse_button):
            widget.setVisible(not session.running)
            widget.setEnabled(not session.busy)
        self.stop_button.setVisible(session.running)
        self.best_button.setVisible(not session.busy)
        self._results.setVisible(session.running)
        self._guidance.setVisible(session.overview is not None and not session.steering.exam)
        self._aims = _AIMS | {name: name for name in (session.overview.targets if session.overview else ())}
        self.targets.clear()
        for words in self._aims:
            self.targets.addItem(words)
        aims = list(self._aims.values())
        self.targets.setCurrentIndex(aims.index(session.steering.target) if session.steering.target in aims else 0)
        self.about.setText(session.about)
        self._outcome.setVisible(summary is not None)
        if summary is not None:
            self.outcome.setText(f"{summary.frames_recorded:,} frames are recorded in {session.folder}")
        self._refresh()

    def _refresh(self) -> None:
        session, board, now_s = self.session, self.session.board, time.perf_counter()
        status = board.status
        self.activity.say(session.activity)
        self.trouble.warn(" ".join(filter(None, [session.trouble, status.problem if status else ""])))
        self._preflight.setVisible(board.preflight is not None)
        self.preflight.setText("\n".join(board.preflight.lines()) if board.preflight else "")
        self._show_best(board.best)
        self.checklist.show(board.checklist, running=session.running)
        if not session.running:
            self.source.refresh()
            return
        state, cause = board.state(now_s)
        headline, verdict, colour = quality_words(board, now_s)
        _banner(self.state, state.words, STATE_COLOURS[state])
        _banner(self.quality, headline, colour)
        fresh = board.fresh_clip(now_s)
        self.detail.setText("\n".join(filter(None, [cause, verdict, plane_of(fresh.clip) if fresh else ""])))
        self.mend.setText("" if session.steering.exam else mend_words(board, now_s))
        counts = [f"{status.frames_received:,} frames", f"{status.frames_dropped:,} dropped"] if status else []
        if status and status.latency_ms_p99 is not None:
            counts.append(f"99% of results within {status.latency_ms_p99:.0f} ms")
        self.counts.setText(", ".join(counts))
        live = None if session.steering.exam else board.fresh_pose(now_s)
        tracked = board.preflight is not None and bool(board.preflight.chain)
        if live is None:
            self.readout.show(None)
        else:
            # Without the overview it draws no thumbnails, which would flicker at this rate.
            self.readout.show(live.pose, None, live.directions, tracked=tracked)

    def _show_best(self, best: BestClip | None) -> None:
        self._best.setVisible(best is not None)
        if best is not None and best is not self._best_shown:
            clip = best.clip
            self.best_picture.setPixmap(pixmap(best.thumbnail))
            facts = [f"Quality {clip.quality:.0f}"]
            facts += [word for word, holds in (("flagged", clip.flagged), ("simulated", clip.simulated)) if holds]
            self.best_words.setText(f"{', '.join(facts)}\nat {clock(best.time_s)}")
        self._best_shown = best


def _banner(widget: Any, text: str, colour: Colour) -> None:
    style = f"background: rgb{colour}; color: rgb{ink_on(colour)}; font-size: 22px; font-weight: bold; padding: 8px;"
    if style != get(widget, "styleSheet"):
        widget.setStyleSheet(style)
    widget.setText(text)
