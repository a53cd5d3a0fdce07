import numpy as np
import pytest
from support.pictures import marked_image

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.scene.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.stage import Layout


def drag(canvas, start, end, button=Qt.LeftButton):
    QTest.mouseMove(canvas, start)
    QTest.mousePress(canvas, button, pos=start)
    for step in (0.5, 1):
        QTest.mouseMove(canvas, start + (end - start) * step)
    QTest.mouseRelease(canvas, button, pos=end)


@pytest.fixture
def scan(window, stage):
    window.resize(800, 500)
    loaded = LoadedRecording.add(stage, ArrayRecording([marked_image(20 + n) for n in range(30)], fps=30))
    window.panel.workspace.choose(loaded.sequence)
    return loaded


def test_the_slider_and_the_play_button_move_the_picture_in_the_window(window, scan, wait_until):
    def level():
        return window.slice_canvas.grab().toImage().pixelColor(window.slice_canvas.rect().center()).red()

    window.playback.slider.setValue(7)
    assert level() == 27
    window.playback.play_button.click()
    wait_until(lambda: window.panel.workspace.frame != 7)
    window.playback.play_button.click()
    assert not scan.browser.GetPlaybackActive() and level() == 20 + window.playback.slider.value()


def test_dragging_with_the_right_button_zooms_the_slice_view(window, stage, scan):
    before = stage.slice_view.node.GetFieldOfView()[0]
    drag(window.slice_canvas, QPoint(100, 100), QPoint(100, 160), Qt.RightButton)
    assert stage.slice_view.node.GetFieldOfView()[0] != pytest.approx(before, rel=0.05)


def test_dragging_turns_the_3d_view(window, stage, wait_until):
    stage.set_layout(Layout.SLICE_AND_3D)
    wait_until(window.three_d_canvas.isVisible)
    before = np.array(stage.camera_node.GetPosition())
    drag(window.three_d_canvas, QPoint(60, 100), QPoint(120, 100))
    after = np.array(stage.camera_node.GetPosition())
    assert np.linalg.norm(after - before) > 50 and np.linalg.norm(after) == pytest.approx(np.linalg.norm(before))


def test_a_click_places_a_markup_point_and_a_drag_moves_it(window, stage, scan):
    points = stage.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.CreateDefaultDisplayNodes()
    stage.place_points(points)
    middle = window.slice_canvas.rect().center()
    window.slice_canvas.grab()
    drag(window.slice_canvas, middle, middle)
    assert points.GetNthControlPointPosition(0)[:2] == pytest.approx((-59.5, -44.5), abs=1)
    window.slice_canvas.grab()
    drag(window.slice_canvas, middle, middle + QPoint(60, 0))
    assert points.GetNumberOfControlPoints() == 1 and points.GetNthControlPointPosition(0)[0] < -70
