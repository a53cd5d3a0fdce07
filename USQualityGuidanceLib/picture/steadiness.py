"""Holds a finding through a recording, so that one odd frame does not change it."""

from collections.abc import Callable

LOOKS_TO_CHANGE = 3


class Steady[T]:
    """Takes the first finding at once, and another only when `LOOKS_TO_CHANGE` looks in a row agree on it."""

    def __init__(self, default: T, is_same: Callable[[T, T], bool]) -> None:
        self.value, self._is_same = default, is_same
        self._found = False
        self._dissent: list[T] = []

    @property
    def in_doubt(self) -> bool:
        return bool(self._dissent)

    def see(self, finding: T, at_once: bool = False) -> None:
        if self._found and not at_once:
            if self._is_same(self.value, finding):
                self._dissent = []
                return
            self._dissent = [*(earlier for earlier in self._dissent if self._is_same(earlier, finding)), finding]
            if len(self._dissent) < LOOKS_TO_CHANGE:
                return
        self.value, self._found, self._dissent = finding, True, []
