import os
import sys

import pytest
from support.exams import audit_of_stills
from support.panel_scans import finish, write_cine

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest


def test_an_audit_is_cancelled_and_resumed_and_leads_to_its_report_and_recordings(
    panel, stage, wait_until, tmp_path, monkeypatch
):
    for seed in range(3):
        write_cine(tmp_path / "scans" / f"v1.{seed}" / "1.2.840.5.mha", 2, seed)
    (tmp_path / "scans" / "&amp;cut.mha").write_text("ObjectType = Image\n")
    tab, workspace, opened = panel.show_tab("Audit"), panel.workspace, []
    tab.start_button.click()
    assert "Choose the recordings" in tab.bar.notice.text
    tab.folder.set(f'"{tmp_path / "scans"}"')
    tab.out.set(tmp_path / "results")
    tab.start_button.click()
    tab.bar.cancel_button.click()
    finish(panel, wait_until)
    assert tab.start_button.text() == "Resume" and not tab.report_button.isEnabled()

    tab.start_button.click()
    finish(panel, wait_until)
    assert "files: 4, unreadable: 1, clips scored: 3" in tab.summary.text()
    assert tab.table.item(0, 0).text() == "scans/&amp;cut.mha" and tab.table.item(0, 3).text()
    monkeypatch.setattr(workspace.host, "open_file", opened.append)
    tab.report_button.click()
    assert opened == [tmp_path / "results" / "report.html"] and opened[0].is_file()

    tab.lists.setCurrentIndex(1)
    tab.table.selectRow(2)
    name, quality = tab.table.item(2, 0).text(), tab.table.item(2, 2).text()
    tab.open_button.click()
    finish(panel, wait_until)
    assert workspace.file.path == str(tmp_path / "scans" / name) and panel.tabs["Quality"].widget.isVisible()
    assert workspace.display.badge.text.startswith(f"Quality {quality}\n")

    stage.save(tmp_path / "scene.mrb")
    tab.out.set("")
    tab.out.edit.returnPressed.emit()
    assert tab.table.rowCount() == 0
    stage.load(tmp_path / "scene.mrb")
    assert tab.table.rowCount() == 4


def test_the_checklist_puts_gaps_first_and_a_click_shows_the_best_capture(panel, wait_until, tmp_path):
    exams = {"whole": ["abdomen", "femur"], "gap": ["femur!size:2", "femur!gain:4"]}
    tab = panel.show_tab("Audit")
    tab.out.set(audit_of_stills(tmp_path, exams, planes=("abdomen", "femur"), model="transventricular"))
    tab.out.edit.returnPressed.emit()
    table = tab.checklist.table
    cells = [[table.item(row, place).text() for place in range(3)] for row in range(2)]
    assert cells == [["gap", "\N{MULTIPLICATION SIGN}", "? 4"], ["whole", "\N{CHECK MARK} 60", "\N{CHECK MARK} 60"]]
    QTest.mouseClick(table.viewport(), Qt.LeftButton, pos=table.visualItemRect(table.item(0, 2)).center())
    finish(panel, wait_until)
    assert panel.workspace.file.path == str(tmp_path / "scans" / "gap" / "1.png")
    assert panel.workspace.showing
    assert table.isVisible()
    assert "too dark or too bright" in tab.checklist.about.text()
    QTest.keyClick(table, Qt.Key_Left)
    table.cellClicked.emit(0, 1)
    assert not panel.workspace.showing
    assert tab.checklist.about.text() == "gap, abdomen: missing."


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_whose_name_is_not_utf_8_opens(panel, wait_until, tmp_path):
    path = write_cine(tmp_path / "new.mha", 1).rename(tmp_path / os.fsdecode(b"caf\xe9.mha"))
    panel.workspace.open(path)
    finish(panel, wait_until)
    assert (panel.workspace.file.path, panel.workspace.recording.sequence.GetName()) == (str(path), "caf_.mha")
