"""Ctrl+C as the ordinary way to end a command that has no end of its own."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruption() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether the user has asked to stop. A second Ctrl+C stops at once."""
    asked: list[int] = []

    def note(number: int, frame: object) -> None:
        if signal.SIGINT in asked:
            raise KeyboardInterrupt
        asked.append(number)

    in_charge = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in _SIGNALS if in_charge}
    try:
        yield lambda: bool(asked)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
