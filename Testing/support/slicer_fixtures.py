"""A real MRML scene and the real panel, under the rules of PythonQt."""

import sys
import time

import pytest

from support import strict_qt

strict_qt.install()


@pytest.fixture
def swallowed(monkeypatch):
    """VTK and Qt print the exceptions of observers and slots, and go on. Here they fail the test."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error.with_traceback(trace)))
    yield errors
    if errors:
        raise errors[0]


@pytest.fixture(scope="session")
def _shared_stage():
    pytest.importorskip("slicer", reason='needs the "viewer" extra')
    from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage

    stage = OffscreenStage()
    yield stage
    stage.close()


@pytest.fixture
def stage(_shared_stage, swallowed):
    """An empty scene with a 320 x 240 slice view and 3D view. No Qt."""
    from USQualityGuidanceLib.scene.stage import Layout

    _shared_stage.set_layout(Layout.SLICE)
    views = (_shared_stage.slice_view, _shared_stage.three_d_view)
    for view in views:
        view.resize(320, 240)
    yield _shared_stage
    _shared_stage.scene.Clear(0)
    for view in views:
        for actor in list(view.renderer.GetViewProps()):
            if actor.IsA("vtkTextActor") and actor.GetPositionCoordinate().GetReferenceCoordinate():
                view.renderer.RemoveViewProp(actor)  # captions are no part of the scene


@pytest.fixture(scope="session")
def qt_application():
    widgets = pytest.importorskip("PySide6.QtWidgets", reason='needs the "viewer" extra')
    return widgets.QApplication.instance() or widgets.QApplication([])


@pytest.fixture
def wait_until(qt_application, swallowed):
    """Runs the event loop until `condition()` holds."""

    def wait(condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while True:
            qt_application.processEvents()
            if swallowed:
                raise swallowed.pop(0)
            if condition():
                return
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.005)

    return wait


def _dispose(widget):
    from PySide6.QtCore import QCoreApplication, QEvent

    widget.close()
    widget.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.DeferredDelete)


@pytest.fixture
def panel(qt_application, stage):
    """The panel, shown and active. Its views are drawn only by `stage.slice_view.capture()`."""
    from USQualityGuidanceLib.ui.hosts.viewer import ViewerHost
    from USQualityGuidanceLib.ui.panel import Panel

    panel = Panel(ViewerHost(stage))
    panel.widget.resize(450, 800)
    panel.widget.show()
    panel.widget.activateWindow()
    qt_application.processEvents()
    yield panel
    panel.close()
    _dispose(panel.widget)


@pytest.fixture
def window(qt_application, stage):
    """All of `usqg view`, with `window.panel`. It draws its views as the scene changes, so it is slower."""
    from USQualityGuidanceLib.ui.viewer.window import ViewerWindow

    window = ViewerWindow(stage)
    window.show()
    window.activateWindow()
    qt_application.processEvents()
    yield window
    _dispose(window)
