import shutil

import pytest
from support.panel_scans import finish, open_and_score, write_cine, write_stills

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from USQualityGuidanceLib.scene.storage.marked_clips import marks_of


def sweep(timeline, first, last):
    QTest.mousePress(timeline, Qt.LeftButton, pos=QPoint(timeline.x_of(first + 0.5), 40))
    QTest.mouseMove(timeline, QPoint(timeline.x_of(last + 0.5), 40))
    QTest.mouseRelease(timeline, Qt.LeftButton, pos=QPoint(timeline.x_of(last + 0.5), 40))


def test_a_model_trained_on_a_folder_is_chosen_and_its_flags_show_the_nearest_good_example(panel, wait_until, tmp_path):
    tab = panel.show_tab("Train")
    tab.good.set(write_stills(tmp_path / "good"))
    tab.out.set(tmp_path / "mine")
    tab.train_button.click()
    finish(panel, wait_until)
    assert "24 good clips of 4 subjects" in tab.bar.notice.text
    tab.rate.setValue(6)
    tab.train_button.click()
    finish(panel, wait_until)
    assert "what differs: false-flag rate" in tab.bar.notice.text
    tab.bar.replace_button.click()
    finish(panel, wait_until)
    assert "flags 6% of good clips" in tab.bar.notice.text

    quality = open_and_score(panel, wait_until, write_cine(tmp_path / "bad.mha", 2, shadowed=True))
    assert quality.model.widget.currentText() == "mine (your own)" and panel.workspace.scores[0].flagged
    assert quality.example.picture.isVisible() and "unlike the good clips" in quality.example.text.text()
    assert quality.example.picture.pixmap().toImage().pixelColor(2, 2).red() == 255

    shutil.rmtree(tmp_path / "good")
    quality.score_button.click()
    finish(panel, wait_until)
    assert not quality.example.picture.isVisible() and "not on this computer" in quality.example.text.text()


def test_stretches_marked_in_two_recordings_survive_saving_and_train_a_model(panel, stage, wait_until, tmp_path):
    tab, workspace = panel.show_tab("Train"), panel.workspace
    tab.origin.setCurrentIndex(1)
    tab.out.set(tmp_path / "mine")
    tab.rate.setValue(20)
    for seed, name in enumerate(("first", "second")):
        workspace.open(write_cine(tmp_path / f"{name}.mha", 4, seed))
        finish(panel, wait_until)
        sweep(tab.timeline, 5, 20)
        sweep(tab.timeline, 34, 15)
        assert marks_of(workspace.recording.sequence) == [[5, 34]]
        QTest.keyClicks(tab.subject, "P1")
    tab.train_button.click()
    finish(panel, wait_until)
    assert "at least 2 subjects, and there are 6 from 1" in tab.bar.notice.text

    QTest.keyClicks(tab.subject, "b")
    stage.save(tmp_path / "scene.mrb")
    (tmp_path / "first.mha").unlink()
    stage.load(tmp_path / "scene.mrb")
    assert [tab.marks.item(row, 2).text() for row in range(tab.marks.rowCount())] == ["P1", "P1b"]
    tab.train_button.click()
    finish(panel, wait_until)
    assert "6 good clips of 2 subjects" in tab.bar.notice.text and workspace.model == str(tmp_path / "mine")
    tab.marks.selectRow(1)
    tab.remove_button.click()
    assert marks_of(workspace.recording.sequence) == [] and tab.marks.rowCount() == 1
