"""Callbacks that can all be let go at once."""

from collections.abc import Callable
from typing import Any


class Signal:
    """Calls its listeners, with no arguments, in the order they came."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[], Any]] = []

    def connect(self, listener: Callable[[], Any]) -> None:
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[[], Any]) -> None:
        self._listeners.remove(listener)

    def emit(self) -> None:
        for listener in list(self._listeners):
            listener()


class Observers:
    """A set of VTK observations."""

    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: int | str, callback: Callable[[], Any]) -> None:
        self._tags.append((subject, subject.AddObserver(event, lambda *_: callback())))

    def clear(self) -> None:
        while self._tags:
            subject, tag = self._tags.pop()
            subject.RemoveObserver(tag)
