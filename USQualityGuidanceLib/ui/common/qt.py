"""One way to write Qt that means the same under Slicer's PythonQt and under PySide6.

Pass arguments by position, change things with setters, read every property with `get`, and connect every signal
with `connect`.
"""

import importlib
import io
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


class _PySide:
    """PySide6's classes under one name, as Slicer's `qt` module has them."""

    def __getattr__(self, name: str) -> Any:
        for part in ("QtWidgets", "QtGui", "QtCore"):
            if found := getattr(importlib.import_module(f"PySide6.{part}"), name, None):
                setattr(self, name, found)
                return found
        raise AttributeError(name)


# Slicer has imported its `qt` before any module loads.
qt: Any = sys.modules.get("qt") or _PySide()


def get(thing: Any, name: str) -> Any:
    """A Qt property, such as "text", "count", "value" or "width": a value in PythonQt, and a method in PySide6."""
    return thing.property(name)


def connect(signal: Any, slot: Callable[[], Any]) -> None:
    """`slot` gets no arguments, since the bindings disagree on which to pass. It reads what it needs with `get`."""
    signal.connect(lambda *_: slot())


def pointer_x(event: Any) -> float:
    """Qt 5 has only `pos`, which Qt 6 deprecates."""
    return float((event.position() if hasattr(event, "position") else event.pos()).x())


def timer(interval_ms: int, slot: Callable[[], Any], *, once: bool = False) -> Any:
    """Not yet started. Keep a reference to it."""
    result = qt.QTimer()
    result.setInterval(interval_ms)
    result.setSingleShot(once)
    connect(result.timeout, slot)
    return result


def pixmap(pixels: NDArray[np.uint8]) -> Any:
    """Of a small grey or RGB image. An encoded image is the one form that both bindings take."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=0)
    result = qt.QPixmap()
    result.loadFromData(qt.QByteArray(encoded.getvalue()))
    return result


def choose_path(parent: Any, title: str, kind: str = "file", pattern: str = "", start: str = "") -> str:
    """Asks for a "file" to read, a file to "save" or a "folder". Empty if the user cancels."""
    if kind == "folder":
        return str(qt.QFileDialog.getExistingDirectory(parent, title, start))
    ask = qt.QFileDialog.getSaveFileName if kind == "save" else qt.QFileDialog.getOpenFileName
    answer = ask(parent, title, start, pattern)
    return str(answer if isinstance(answer, str) else answer[0])
