import subprocess
import sys

import numpy as np
import pytest
from support.panel_scans import write_cine
from support.pictures import marked_image

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.scene.stage import Layout
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.marked_clips import add_mark, marks_of
from USQualityGuidanceLib.scene.storage.stored_scores import store_scores


def drag(canvas, start, end, button=Qt.LeftButton):
    QTest.mouseMove(canvas, start)
    QTest.mousePress(canvas, button, pos=start)
    for step in (0.5, 1):
        QTest.mouseMove(canvas, start + (end - start) * step)
    QTest.mouseRelease(canvas, button, pos=end)


@pytest.fixture
def scan(window, stage, qt_application):
    window.resize(800, 680)
    loaded = LoadedRecording.add(stage, ArrayRecording([marked_image(20 + n) for n in range(30)], fps=30))
    window.panel.workspace.choose(loaded.sequence)
    qt_application.processEvents()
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
    QTest.mouseClick(window.slice_canvas, Qt.LeftButton, pos=middle)
    assert points.GetNthControlPointPosition(0)[:2] == pytest.approx((-59.5, -44.5), abs=1)
    window.slice_canvas.grab()
    drag(window.slice_canvas, middle, middle + QPoint(60, 0))
    assert points.GetNumberOfControlPoints() == 1 and points.GetNthControlPointPosition(0)[0] < -70


def test_a_scene_with_unsaved_marks_is_not_replaced_without_asking(window, stage, scan, monkeypatch, tmp_path):
    stage.save(tmp_path / "other.mrb")
    add_mark(scan.sequence, 2, 25)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.Cancel)
    window.open(tmp_path / "other.mrb")
    assert marks_of(window.panel.workspace.recording.sequence) == [[2, 25]]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.Discard)
    window.open(tmp_path / "other.mrb")
    assert marks_of(window.panel.workspace.recording.sequence) == []


def test_a_damaged_scene_file_is_named_and_the_open_scene_stays(window, scan, tmp_path):
    (tmp_path / "cut.mrb").write_bytes(b"PK\x03\x04")
    window.open(tmp_path / "cut.mrb")
    assert "cut.mrb" in window.panel.workspace.loader.bar.notice.text and scan.present


@pytest.mark.parametrize(("name", "printed"), [("scan.mha", "10 abdomen []"), ("scene.mrb", "10 abdomen [42.0]")])
def test_the_command_opens_a_recording_or_a_saved_scene_in_a_new_process(stage, tmp_path, name, printed):
    loaded = LoadedRecording.add(stage, open_recording(write_cine(tmp_path / "scan.mha", 1)))
    store_scores(loaded.sequence, [ClipScore("scan", 0, 9, 0.0, 0.9, State.OK, "model", 1.0, 42.0, False)])
    stage.save(tmp_path / "scene.mrb")
    script = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from USQualityGuidanceLib.cli.main import main

def look():
    for window in QApplication.topLevelWidgets():
        if hasattr(window, "panel") and window.panel.workspace.recording and window.isVisible():
            workspace = window.panel.workspace
            print(workspace.recording.info.frames, workspace.model, [clip.quality for clip in workspace.scores])
            window.close()

application, timer = QApplication([]), QTimer(interval=50)
timer.timeout.connect(look)
timer.start()
sys.exit(main(sys.argv[1:]))
"""
    command = [sys.executable, "-c", script, "view", tmp_path / name, "--model", "abdomen"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout.strip()) == (0, printed) and "Traceback" not in result.stderr
