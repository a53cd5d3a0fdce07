"""A widget that shows an off-screen view, and passes the mouse and keys on to it. PySide6 only."""

import time
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QWidget

from USQualityGuidanceLib.scene.offscreen_views import OffscreenView

_BUTTONS = {Qt.LeftButton: "LeftButton", Qt.MiddleButton: "MiddleButton", Qt.RightButton: "RightButton"}
_KEY_SYMBOLS = {Qt.Key_Escape: "Escape", Qt.Key_Delete: "Delete", Qt.Key_Backspace: "BackSpace"}
_SHORTEST_PAUSE_MS = 10
_WHEEL_NOTCH = 120


class ViewCanvas(QWidget):
    """However often the scene changes, it draws at most once a pause, and only while it can be seen."""

    def __init__(self, view: OffscreenView, on_wheel: Callable[[int], None] | None = None) -> None:
        """`on_wheel` gets the notches of a plain wheel turn, in place of the view."""
        super().__init__()
        self._view, self._on_wheel = view, on_wheel
        self._image = QImage()
        self._stale = True
        self._drawing = False
        self._turned = 0
        self._pause = QTimer(self, singleShot=True, interval=_SHORTEST_PAUSE_MS)
        self._pause.timeout.connect(self.update)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.ClickFocus)
        self.setAttribute(Qt.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 160)
        view.needs_render.connect(self._schedule)

    def detach(self) -> None:
        self._view.needs_render.disconnect(self._schedule)
        self._pause.stop()

    def _schedule(self) -> None:
        if self._drawing:
            return
        self._stale = True
        if not self._pause.isActive():
            self._pause.start()

    def paintEvent(self, event: Any) -> None:
        if self._stale:
            started, self._stale, self._drawing = time.perf_counter(), False, True
            try:
                pixels = self._view.capture()
            finally:
                self._drawing = False
            rows, columns, _ = pixels.shape
            self._image = QImage(pixels.data, columns, rows, 3 * columns, QImage.Format_RGB888).copy()
            # Software rendering is slow. Resting for half as long as it took leaves time for clicks and results.
            self._pause.setInterval(min(max(_SHORTEST_PAUSE_MS, round(500 * (time.perf_counter() - started))), 100))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.SmoothPixmapTransform)
            painter.drawImage(self.rect(), self._image)

    def resizeEvent(self, event: Any) -> None:
        self._view.resize(self.width(), self.height())

    def mousePressEvent(self, event: Any) -> None:
        self._send(event, "MouseMoveEvent")  # Slicer grabs what was last hovered over, and a touch does not hover
        self._button(event, "Press")

    def mouseReleaseEvent(self, event: Any) -> None:
        self._button(event, "Release")

    def mouseMoveEvent(self, event: Any) -> None:
        self._send(event, "MouseMoveEvent")

    def enterEvent(self, event: Any) -> None:
        self._view.interactor.InvokeEvent("EnterEvent")

    def leaveEvent(self, event: Any) -> None:
        self._view.interactor.InvokeEvent("LeaveEvent")

    def wheelEvent(self, event: Any) -> None:
        self._turned += event.angleDelta().y()  # a touchpad turns by fractions of a notch
        notches = int(self._turned / _WHEEL_NOTCH)
        self._turned -= notches * _WHEEL_NOTCH
        if notches and self._on_wheel is not None and not event.modifiers():
            self._on_wheel(notches)
        elif notches:
            self._send(event, "MouseWheelForwardEvent" if notches > 0 else "MouseWheelBackwardEvent")

    def keyPressEvent(self, event: Any) -> None:
        if event.key() in _KEY_SYMBOLS:
            self._view.interactor.SetKeyEventInformation(0, 0, "\0", 1, _KEY_SYMBOLS[event.key()])
            self._view.interactor.InvokeEvent("KeyPressEvent")
        else:
            event.ignore()

    def _button(self, event: Any, action: str) -> None:
        if event.button() in _BUTTONS:
            self._send(event, f"{_BUTTONS[event.button()]}{action}Event")

    def _send(self, event: Any, name: str) -> None:
        point, keys, interactor = event.position().toPoint(), event.modifiers(), self._view.interactor
        control, shift = bool(keys & Qt.ControlModifier), bool(keys & Qt.ShiftModifier)
        interactor.SetEventInformationFlipY(point.x(), point.y(), control, shift)
        interactor.SetAltKey(bool(keys & Qt.AltModifier))
        interactor.InvokeEvent(name)
