"""What the user types while a command runs."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable


def typed_lines() -> Callable[[], list[str]]:
    """Gives a function that returns the lines typed since it was last called, and never waits."""
    typed: deque[str] = deque()

    def read() -> None:
        # Not through `sys.stdin`, whose lock a thread that waits would hold while Python exits.
        while text := os.read(sys.stdin.fileno(), 1024):
            typed.extend(text.decode(errors="replace").splitlines())

    if _has_keyboard():
        threading.Thread(target=read, daemon=True).start()
    return lambda: [typed.popleft() for _ in range(len(typed))]


def _has_keyboard() -> bool:
    """A job in a shell's background would be stopped if it read the terminal."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    if sys.platform == "win32":
        return True
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # The terminal is not this process's own.
        return False
