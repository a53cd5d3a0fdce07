"""What a job sees of its host."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from USQualityGuidanceLib.core.errors import Cancelled
from USQualityGuidanceLib.pipeline.worker.channel import WINDOW, Kind, Message

Post = Callable[[Kind, Any, str | None], None]

_PROGRESS_KEY = "\0progress"
_LATEST_WINDOW = 2


class JobContext:
    """The first argument of every job. Any of the job's threads may use it."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._changed = threading.Condition()
        self._cancelled = False
        self._inbox: deque[Message] = deque()
        self._under_way: Counter[str | None] = Counter()
        self._waiting: dict[str | None, tuple[Kind, Any]] = {}

    @property
    def cancelled(self) -> bool:
        """Whether the user has cancelled, or the host has gone."""
        return self._cancelled

    def progress(self, fraction: float, message: str) -> None:
        """A `Progress`. Raises `Cancelled`."""
        self._stop_if_cancelled()
        self._offer(Kind.PROGRESS, _PROGRESS_KEY, (float(fraction), message))

    def emit(self, item: Any) -> None:
        """Sends an item that must arrive, in order. Waits while the host is behind. Raises `Cancelled`."""
        with self._changed:
            self._changed.wait_for(lambda: self._cancelled or self._under_way[None] < WINDOW)
            self._stop_if_cancelled()
            self._post(Kind.ITEM, item, None)
            self._under_way[None] += 1

    def emit_latest(self, key: str, item: Any) -> None:
        """Sends an item that a newer one of the same `key` may replace. Never waits. Do not alter `item` later."""
        self._offer(Kind.LATEST, key, item)

    def receive(self, timeout_s: float | None = None) -> Any:
        """The host's next message, or None after `timeout_s`. Raises `Cancelled`."""
        with self._changed:
            self._changed.wait_for(lambda: self._cancelled or self._inbox, timeout_s)
            self._stop_if_cancelled()
            if not self._inbox:
                return None
            message = self._inbox.popleft()
            self._post(Kind.TAKEN, None, None)
        return message.value()

    def deliver(self, message: Message) -> None:
        """For the worker: takes in what the host said to this job."""
        with self._changed:
            if message.kind is Kind.ITEM:
                self._inbox.append(message)
            elif message.kind is Kind.CANCEL:
                self._cancelled = True
            else:
                self._under_way[message.key] -= 1
                if message.key is not None and message.key in self._waiting:
                    kind, item = self._waiting.pop(message.key)
                    self._offer(kind, message.key, item)
            self._changed.notify_all()

    def cancel(self) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.notify_all()

    def finish(self, kind: Kind, value: Any) -> None:
        """For the worker: sends what still waits, then the job's outcome."""
        with self._changed:
            while self._waiting:
                key, (waiting_kind, item) = self._waiting.popitem()
                self._post(waiting_kind, item, key)
            self._post(kind, value, None)

    def _offer(self, kind: Kind, key: str, item: Any) -> None:
        with self._changed:
            if self._under_way[key] < _LATEST_WINDOW:
                self._post(kind, item, key)
                self._under_way[key] += 1
            else:
                self._waiting[key] = (kind, item)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise Cancelled("Cancelled.")
