"""Keeps a rater's key presses, in order, while the clip that they are for is still being read."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class _Press:
    act: Callable[[], bool]
    needs_clip: bool


class TypeAhead:
    """The same keys give the same ratings, however fast the computer is."""

    def __init__(self, is_loading: Callable[[], bool]) -> None:
        self._is_loading = is_loading
        self._waiting: deque[_Press] = deque()
        self._running = False

    def __len__(self) -> int:
        return len(self._waiting)

    def press(self, act: Callable[[], bool], *, needs_clip: bool = False) -> None:
        """`act` returns whether it worked."""
        self._waiting.append(_Press(act, needs_clip))
        self.run()

    def run(self) -> None:
        """Call when a clip has arrived, or has failed to."""
        if self._running:  # A press moves on to the next clip, which announces itself at once if it is there.
            return
        self._running = True
        try:
            while self._waiting and not (self._waiting[0].needs_clip and self._is_loading()):
                if not self._waiting.popleft().act():
                    self.clear()  # The later keys were meant for later clips.
        finally:
            self._running = False

    def clear(self) -> None:
        self._waiting.clear()
