"""The host's side of the worker. It uses no threads: a timer calls `poll`, and `poll` calls back."""

import itertools
import logging
import selectors
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from USQualityGuidanceLib.core.errors import Cancelled, UsqgError
from USQualityGuidanceLib.core.output import NeedsOverwrite
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.jobs.registry import JOBS
from USQualityGuidanceLib.pipeline.worker.channel import WINDOW, Kind, Message
from USQualityGuidanceLib.pipeline.worker.process import WorkerProcess
from USQualityGuidanceLib.pipeline.worker.source import FramesWanted

_log = logging.getLogger(__name__)

POLL_BUDGET_S = 0.004
CANCEL_PATIENCE_S = 10.0


class WorkerDied(UsqgError):
    """The worker process ended under a job. The next job starts a new one."""


def _ignore(*_: Any) -> None:
    """The callback of a caller that gave none."""


@dataclass(eq=False)
class Job:
    """A job under way. It ends in exactly one call, of `on_done` or of `on_failed`."""

    _process: WorkerProcess | None
    number: int
    on_item: Callable[[Any], None]
    on_progress: Progress
    on_done: Callable[[Any], None]
    on_failed: Callable[[UsqgError], None]
    lent: Sequence[Recording] = ()
    cancelled_at: float | None = None
    _room: int = WINDOW
    _feed: Iterator[Any] = field(default_factory=lambda: iter(()))

    @property
    def running(self) -> bool:
        return self._process is not None

    def send(self, message: Any) -> bool:
        """Sends anything but None to the job's `receive`. False, and nothing is sent, while the job is behind."""
        if self._process is None or self._room == 0:
            return False
        self._process.send(Kind.ITEM, self.number, message)
        self._room -= 1
        return True

    def feed(self, messages: Iterable[Any]) -> None:
        """Sends `messages` as the job makes room for them, in place of any earlier feed."""
        self._feed = iter(messages)

    def cancel(self) -> None:
        """No item or progress is delivered after this."""
        if self._process is not None and self.cancelled_at is None:
            self.cancelled_at = time.monotonic()
            self.feed(())
            self._process.send(Kind.CANCEL, self.number)

    def abandon(self) -> None:
        """Cancels, and never calls back again."""
        self.on_done = self.on_failed = _ignore
        self.cancel()

    def _pump(self, deadline: float) -> None:
        while self._room and (message := next(self._feed, None)) is not None:
            self.send(message)
            if time.perf_counter() > deadline:
                return


class WorkerClient:
    """Runs jobs, several at once if need be, in one process that starts with the first of them."""

    def __init__(
        self,
        python: str = sys.executable,
        *,
        jobs: Mapping[str, str] = JOBS,
        on_busy: Callable[[], None] = _ignore,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`on_busy` is called when a job starts: `poll` must then be called for as long as `busy` holds.

        `environment` adds to the variables that the process inherits.
        """
        self._environment = environment or {}
        self._python = python
        self._functions = jobs
        self._on_busy = on_busy
        self._process: WorkerProcess | None = None
        self._numbers = itertools.count()
        self._jobs: dict[int, Job] = {}
        self._arrived: deque[Message] = deque()
        self._newest: dict[tuple[int, str], Message] = {}

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        lent: Sequence[Recording] = (),
        on_item: Callable[[Any], None] = _ignore,
        on_progress: Progress = _ignore,
        on_done: Callable[[Any], None] = _ignore,
        on_failed: Callable[[UsqgError], None] = _ignore,
    ) -> Job:
        """`on_failed` gets `Cancelled`, `WorkerDied`, `NeedsOverwrite`, or an error whose text is written for the user.

        `lent` holds the recordings that the `LentSource`s among the arguments stand for.
        """
        if self._process is not None and not self._process.alive:
            self._bury()
        if self._process is None:
            self._process = WorkerProcess(self._python, self._environment)
        job = Job(self._process, next(self._numbers), on_item, on_progress, on_done, on_failed, lent)
        self._process.send(Kind.START, job.number, (self._functions[name], dict(arguments or {})))
        self._jobs[job.number] = job
        self._on_busy()
        return job

    def poll(self) -> None:
        """Delivers what has arrived, for a few milliseconds at most, and never waits."""
        process = self._process
        if process is None:
            return
        deadline = time.perf_counter() + POLL_BUDGET_S
        alive = process.alive
        for message in process.receive():
            self._arrived.append(message)
            if message.key is not None:
                self._newest[message.job, message.key] = message
        while self._arrived:
            self._deliver(process, self._arrived.popleft())
            if time.perf_counter() > deadline:
                break
        if process is not self._process:  # a callback has stopped it
            return
        for job in list(self._jobs.values()):
            job._pump(deadline)
        if not alive and not self._arrived:
            self._bury()
        elif self._jobs and all(map(_ignores_cancel, self._jobs.values())):
            self.stop()

    def stop(self, *, gently: bool = True) -> None:
        """Ends the process, `gently` giving its jobs time to close their files. A later `start` begins a new one."""
        if self._process is not None:
            self._process.stop(gently=gently)
            self._end_all(Cancelled("Cancelled."))

    def _deliver(self, process: WorkerProcess, message: Message) -> None:
        replaced = message.key is not None and self._newest[message.job, message.key] is not message
        if message.key is not None and not replaced:
            del self._newest[message.job, message.key]
        job = self._jobs.get(message.job)
        if job is None:
            return
        if message.kind is Kind.TAKEN:
            job._room += 1
        elif message.kind in (Kind.ITEM, Kind.LATEST, Kind.PROGRESS):
            process.send(Kind.TAKEN, job.number, key=message.key)
            if replaced or job.cancelled_at is not None:
                return
            if message.kind is Kind.PROGRESS:
                job.on_progress(*message.value())
            elif isinstance(item := message.value(), FramesWanted):
                job.feed(item.answer(job.lent))
            else:
                job.on_item(item)
        else:
            self._jobs.pop(job.number)._process = None
            _conclude(job, message)

    def _bury(self) -> None:
        if self._process is not None:
            printed = self._process.stop(gently=False)
            _log.warning("The worker process ended. It last printed: %s", printed or "nothing")
            self._end_all(WorkerDied("The background process ended unexpectedly, perhaps for lack of memory."))

    def _end_all(self, error: UsqgError) -> None:
        jobs, self._jobs, self._process = list(self._jobs.values()), {}, None
        self._arrived.clear()
        self._newest.clear()
        for job in jobs:
            job._process = None
        for job in jobs:
            job.on_failed(error)


def wait_for_any(clients: Iterable[WorkerClient], timeout_s: float) -> None:
    """For a host with no timer: sleeps until one of these clients has something for `poll` to do."""
    with selectors.DefaultSelector() as selector:
        for client in clients:
            if client._process is None or client._arrived:
                return
            for connection in client._process.sockets:
                selector.register(connection, selectors.EVENT_READ)
        selector.select(timeout_s)


def _ignores_cancel(job: Job) -> bool:
    return job.cancelled_at is not None and time.monotonic() - job.cancelled_at > CANCEL_PATIENCE_S


def _conclude(job: Job, message: Message) -> None:
    if message.kind is Kind.DONE:
        job.on_done(message.value())
    elif message.kind is Kind.CANCELLED:
        job.on_failed(Cancelled("Cancelled."))
    elif message.kind is Kind.NEEDS_OVERWRITE:
        job.on_failed(NeedsOverwrite(message.value()))
    else:
        text, trace = message.value()
        if trace:
            _log.error("A job failed in the worker:\n%s", trace)
        job.on_failed(UsqgError(text))
