"""Runs one worker job at a time, and shows its progress, a Cancel button and how it ended."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from USQualityGuidanceLib.core.errors import Cancelled, UsqgError
from USQualityGuidanceLib.core.output import NeedsOverwrite
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.worker.client import Job, WorkerClient
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.ui.common.qt import qt
from USQualityGuidanceLib.ui.common.widgets import Notice, button, column, row

_STEPS = 1000


class JobBar:
    def __init__(self, worker: WorkerClient) -> None:
        self._worker = worker
        self.job: Job | None = None
        self.changed = Signal()
        """A job has started or ended."""
        self.notice = Notice()
        self._bar = qt.QProgressBar()
        self.cancel_button = button("Cancel", self.cancel)
        self._controls = row(self._bar, self.cancel_button)
        self._controls.setVisible(False)
        self._again: Callable[[], object] | None = None
        self.replace_button = button("Replace it", self._replace, "Ratings and your own files there are kept")
        self._offer = row(None, self.replace_button)
        self._offer.setVisible(False)
        self.widget = column(self._controls, self.notice.widget, self._offer)

    @property
    def running(self) -> bool:
        return self.job is not None

    def start(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        lent: Sequence[Recording] = (),
        on_item: Callable[[Any], None] = lambda _: None,
        on_done: Callable[[Any], None] = lambda _: None,
        on_failed: Callable[[UsqgError], None] = lambda _: None,
    ) -> Job:
        """Takes the place of the job before it, which is not heard from again.

        A job that finds its own earlier result in its way can be started again by the user, with `overwrite=True`.
        """
        callbacks: dict[str, Any] = {"lent": lent, "on_item": on_item, "on_done": on_done, "on_failed": on_failed}

        def done(result: Any) -> None:
            self._show(None)
            on_done(result)

        def failed(error: UsqgError) -> None:
            self._show(None)
            if isinstance(error, NeedsOverwrite):
                self.notice.warn(f"{error.what_is_there}. Choose another folder, or replace it.")
                self._again = partial(self.start, name, {**arguments, "overwrite": True}, **callbacks)
                self._offer.setVisible(True)
            elif isinstance(error, Cancelled):
                self.notice.say(str(error))
            else:
                self.notice.warn(str(error))
            on_failed(error)

        if self.job is not None:
            self.job.abandon()
        job = self._worker.start(
            name, arguments, lent=lent, on_item=on_item, on_progress=self._progress, on_done=done, on_failed=failed
        )
        self._bar.setRange(0, 0)  # busy, until the first word of progress
        self._show(job)
        return job

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.notice.say("Cancelling…")

    def abandon(self) -> None:
        """Stops the job and clears the bar, with no callback."""
        if self.job is not None:
            self.job.abandon()
        self._show(None)

    def _replace(self) -> None:
        if self._again is not None:
            self._again()

    def _progress(self, fraction: float, message: str) -> None:
        self._bar.setRange(0, _STEPS)
        self._bar.setValue(round(_STEPS * min(max(fraction, 0.0), 1.0)))
        self.notice.say(message[:1].upper() + message[1:])

    def _show(self, job: Job | None) -> None:
        self.job, self._again = job, None
        self._offer.setVisible(False)
        self._controls.setVisible(job is not None)
        self.notice.say("")
        self.changed.emit()
