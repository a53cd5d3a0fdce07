"""A thread that keeps up with a stream by dropping what has waited too long."""

import threading
import time
from collections import deque
from collections.abc import Callable

MAX_WAITING_BYTES = 64 * 2**20


class Lane[Item]:
    """Works through its items in order. Once one has waited longer than `patience_s`, the newest wins."""

    def __init__(self, work: Callable[[Item], None], dropped: Callable[[Item], None], patience_s: float) -> None:
        self._work, self._dropped, self._patience_s = work, dropped, patience_s
        self._waiting: deque[tuple[float, Item]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, item: Item, size_bytes: int) -> None:
        with self._changed:
            self._waiting.append((time.perf_counter(), item))
            self._shed(full=len(self._waiting) * size_bytes > MAX_WAITING_BYTES)
            self._changed.notify()

    def close(self) -> None:
        """Returns once what still waits is done."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _shed(self, full: bool = False) -> None:
        if full or time.perf_counter() - self._waiting[0][0] > self._patience_s:
            while len(self._waiting) > 1:
                self._dropped(self._waiting.popleft()[1])

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                self._shed()
                _, item = self._waiting.popleft()
            self._work(item)
