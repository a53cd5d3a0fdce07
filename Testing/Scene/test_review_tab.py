import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.exams import audit_of_stills
from support.pictures import centre_of, marked_image, white
from support.reviews import audit_of, rate, windows, write_scan, write_simulated_archive

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTabWidget

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Stated
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.review.actions import Answer, Verdict
from USQualityGuidanceLib.review.ratings import ratings_by_clip
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.slice_view.review_player import ClipPlayer
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording

ACCEPT, REJECT, UNSURE, WRONG_PLANE = Verdict


class Person:
    """Works the Review tab with the keyboard. Keys go to whatever has the focus, as real ones do."""

    def __init__(self, panel, wait_until):
        self.tab, self.wait_until = panel.show_tab("Review"), wait_until
        self.page, self.viewing = self.tab.page, self.tab.page.viewing

    def press(self, *keys):
        for key in keys:
            if isinstance(key, str):
                QTest.keyClicks(QApplication.focusWidget(), key)
            else:
                QTest.keyClick(QApplication.focusWidget(), key)
            self.wait_until(self.has_whole_clip)

    def has_whole_clip(self):
        return not self.page.sitting or self.viewing.error or (self.viewing.ready and self.viewing.player.complete)

    def push(self, button):
        """Tabs to the button, presses it, and waits for its job."""
        for _ in range(60):
            if not button.hasFocus():
                self.press(Qt.Key_Tab)
        assert button.hasFocus()
        self.press(Qt.Key_Space)
        self.wait_until(lambda: not self.tab.bar.running and not self.tab.results.bar.running)

    def open(self, folder):
        self.tab.source.edit.setFocus()
        self.press(str(folder), Qt.Key_Return)
        self.wait_until(lambda: not self.tab.bar.running)
        assert self.tab.folder, self.tab.bar.notice.text

    def sit(self, name):
        self.press(name, Qt.Key_Return)

    @property
    def ratings(self):
        return ratings_by_clip(self.tab.folder.log().actions)


@pytest.fixture
def person(panel, wait_until):
    return Person(panel, wait_until)


@pytest.fixture
def audit(tmp_path):
    return audit_of(
        tmp_path / "audit", {tmp_path / f"{name}.mha": flags for name, flags in zip("abc", "xx.", strict=True)}
    )


def answer_dialogs(monkeypatch, path):
    for module in ("review.results", "review.tab"):
        monkeypatch.setattr(f"USQualityGuidanceLib.ui.{module}.choose_path", lambda *_: str(path))


def test_two_raters_walk_the_whole_loop_by_keyboard(panel, person, tmp_path, monkeypatch):
    usqg.audit([write_simulated_archive(tmp_path / "scans")], tmp_path / "audit", jobs=1)
    person.open(tmp_path / "audit")
    tab, locations = person.tab, person.tab.folder.locations()
    keys = [clip.key for clip in tab.folder.queue().clips]
    right = ["r" if locations.find(key.recording).stem == "abdomen" else "a" for key in keys]

    person.sit("First")
    person.press("1", "2", "2", "c", "a shadow; 1 rib", Qt.Key_Return, "u", "z", *right, "q")
    person.sit("Second")
    assert person.page.comment.text() == "", "a rater sees nothing of the other's"
    person.press({"a": "r", "r": "a"}[right[0]], "u", *right[2:], "q")
    first = person.ratings[keys[0]].ratings["first"]
    assert (first.comment, list(first.criteria.values())) == ("a shadow; 1 rib", [Answer.MET, Answer.NOT_MET])

    person.push(tab.adjudicate_button)
    assert person.page.sitting.clips == keys[:2]
    assert "a shadow; 1 rib" in person.page.originals.text()
    person.press(*right[:2], "q")
    assert [person.ratings[key].final[0] for key in keys] == right
    assert person.ratings[keys[1]].verdicts["second"] == UNSURE

    person.push(tab.results.agreement_button)
    assert f"first and second: the same verdict on {len(keys) - 2} of {len(keys)} clips" in tab.results.report.text()
    answer_dialogs(monkeypatch, tmp_path / "export")
    person.push(tab.results.export_button)
    exported = (tmp_path / "export" / "review.json").read_text()
    assert len(json.loads(exported)["ratings"]) == 2 * len(keys) + 2
    assert "shadow" not in exported
    person.push(tab.results.retrain_button)
    assert "5 subjects that neither model saw" in tab.results.report.text(), tab.results.bar.notice.text
    outcome = json.loads((tab.folder.path / "models" / "retrained-1" / "comparison.json").read_text())["outcome"]
    assert outcome in ("no_worse", "better")
    person.push(tab.results.use_button)
    assert Path(panel.workspace.model) == tab.folder.path / "models" / "retrained-1"


def test_rating_is_blind_unless_asked_otherwise_and_gives_the_view_back(panel, person, stage, audit, tmp_path):
    workspace, display, pages = panel.workspace, panel.workspace.display, panel.widget.findChild(QTabWidget)
    workspace.open(tmp_path / "a.mha")
    person.wait_until(lambda: workspace.recording and not workspace.busy)
    workspace.set_scores(windows("x"))
    person.open(audit)
    person.sit("a")
    workspace.show_recording()  # As a recording that finishes loading would.
    person.wait_until(lambda: person.viewing.player.has_view)
    assert (display.badge.text, display.gaze_label.text, person.page.clip_notice.text) == (
        "Judge as transventricular",
        "",
        "",
    )
    assert [pages.tabText(n) for n in range(pages.count()) if pages.isTabEnabled(n)] == ["Review"]
    assert not panel.picker.widget.isVisible()
    display.show_status("")  # Its letters are white too.
    assert max(centre_of(white(stage.slice_view.capture()))) < 0.25
    person.press("a", "q")
    assert workspace.showing and all(map(pages.isTabEnabled, range(pages.count())))

    person.tab.blind.setChecked(False)
    person.press(Qt.Key_Return)
    assert display.badge.text.startswith("Quality") and person.page.clip_notice.text.endswith(".mha")
    person.press("a")
    assert [clip.ratings["a"].blind for clip in person.ratings.values()] == [True, False]
    panel.show_tab("Quality")
    person.press("r")
    assert person.page.sitting is None and len(person.ratings) == 2


def test_the_loop_follows_the_clock_with_uneven_frame_times(stage):
    now_s = [50.0]
    player = ClipPlayer(stage, SliceDisplay(stage), lambda: now_s[0])
    player.play([Frame(n, 7 + time_s, marked_image(10 * n)) for n, time_s in enumerate((0, 0.1, 0.7, 0.9))])

    def level_at(time_s):
        now_s[0] = 50 + time_s
        player.tick()
        return player.volume.GetImageData().GetScalarComponentAsDouble(60, 60, 0, 0)

    assert list(map(level_at, (0.05, 0.15, 0.69, 1.15, 1.25, 12.75))) == [0, 10, 10, 30, 0, 20]
    player.set_playing(False)
    assert level_at(20) == 20
    player.set_playing(True)
    assert (level_at(20.1), level_at(20.25)) == (20, 30)


def test_a_clip_of_wide_pixels_is_shown_in_its_true_shape(stage):
    player = ClipPlayer(stage, SliceDisplay(stage))
    for aspect in (1.5, 1.0):
        player.play([Frame(0, None, marked_image(), stated=Stated(pixel_aspect=aspect))])
        across, down, _ = player.volume.GetSpacing()
        assert across / down == pytest.approx(aspect)


def test_a_clip_that_is_still_arriving_waits_for_its_frames_and_skips_none(stage):
    now_s, frames = [0.0], [Frame(n, n / 10, marked_image()) for n in range(6)]
    player, arrived = ClipPlayer(stage, SliceDisplay(stage), lambda: now_s[0]), frames[:2]
    player.play(arrived, complete=False)
    now_s[0] = 5.0
    player.tick()
    assert player.position == 1
    arrived += frames[2:]
    player.complete, now_s[0] = True, 5.15
    player.tick()
    assert player.position == 2


def test_the_next_clip_is_there_before_the_key_is_pressed(panel, person, audit):
    person.open(audit)
    person.sit("a")
    person.wait_until(lambda: person.viewing.player.position > 0 and not panel.workspace.busy)
    before = person.viewing.player.frames
    QTest.keyClick(person.page.widget, Qt.Key_A)
    assert person.viewing.ready and person.viewing.player.frames is not before
    assert [frame.index for frame in person.viewing.player.frames] == list(range(20))


def test_keys_pressed_before_their_clips_appear_are_all_saved_in_order(person, audit):
    person.open(audit)
    keys = [clip.key for clip in person.tab.folder.queue().clips]
    person.tab.rater.setText("a")
    person.tab.start()
    for key in ("a", "1", "1", "r", "z", "u", "c", "a rib", "\r", "r", "q"):  # No clip can arrive between these.
        QTest.keyClicks(QApplication.focusWidget(), key)
    assert person.ratings == {}
    person.wait_until(lambda: person.page.sitting is None)
    first, second, third = (person.ratings[key].ratings["a"] for key in keys)
    assert [first.verdict, second.verdict, third.verdict] == [ACCEPT, UNSURE, REJECT]
    assert list(second.criteria.values()) == [Answer.NOT_MET]
    assert [first.comment, second.comment, third.comment] == ["", "", "a rib"]


def test_each_clip_shows_its_own_plane_and_checklist_and_one_key_says_it_is_another(panel, person, tmp_path):
    person.open(audit_of_stills(tmp_path, {"one": ["femur!size"], "two": ["abdomen"]}))
    person.tab.checklist.planes.setCurrentIndex(1)
    person.tab.checklist.text.setPlainText("Shaft straight")
    person.tab.checklist.planes.setCurrentIndex(0)
    person.sit("a")
    shown = {}
    for _ in range(2):
        plane = person.page.sitting.clip.plane
        assert person.page.plane.text() == f"Judge as: {plane}"
        assert panel.workspace.display.badge.text == f"Judge as {plane}"
        shown[plane] = person.page.checklist.criteria[:2]
        person.press("w" if plane == "femur" else "a")
    assert shown == {"femur": ("Shaft straight",), "abdomen": ("Symmetrical and circular", "Stomach seen")}
    assert {key.plane: clip.final for key, clip in person.ratings.items()} == {"femur": WRONG_PLANE, "abdomen": ACCEPT}


def test_stopping_twice_does_not_wait_for_the_clip_and_says_what_was_not_saved(person, audit):
    person.open(audit)
    person.tab.rater.setText("a")
    person.tab.start()
    QTest.keyClicks(QApplication.focusWidget(), "aqq")
    assert person.page.sitting is None
    assert "not saved" in person.tab.notice.text


def test_a_clip_that_is_not_on_show_cannot_be_rated_until_its_file_is_found(
    person, stage, audit, tmp_path, monkeypatch
):
    person.open(audit)
    second = person.tab.folder.locations().find(person.tab.folder.queue().clips[1].key.recording)
    second.rename(tmp_path / "moved.mha")
    person.sit("a")
    person.press("a", "a", "1")
    assert "moved" in person.page.clip_notice.text and len(person.ratings) == 1
    assert not person.viewing.player.frames
    person.press("q")
    answer_dialogs(monkeypatch, tmp_path)
    person.push(person.tab.find_button)
    person.push(person.tab.start_button)
    person.press("r")
    assert [clip.final for clip in person.ratings.values()] == [ACCEPT, REJECT]


def test_a_rating_that_cannot_be_saved_says_so_and_stays_on_its_clip(person, audit):
    person.open(audit)
    person.sit("a")
    person.tab.folder.ratings_path.write_text("in the way")
    person.press("a")
    assert person.page.notice.text.startswith("Not saved") and person.page.sitting.position == 0
    assert not person.page.verdict_buttons[ACCEPT].isChecked()


def test_an_edited_checklist_is_used_and_a_half_typed_comment_outlives_the_scene(person, stage, audit):
    person.open(audit)
    folder = person.tab.folder
    person.tab.checklist.text.setPlainText("Spine seen\n\n<b>Own</b>")
    person.sit("a")
    person.press("2", "2", "2", "3", "c", "half")
    stage.scene.Clear(0)
    (clip,) = ratings_by_clip(folder.log().actions).values()
    assert (clip.ratings["a"].criteria, clip.ratings["a"].comment) == ({"<b>Own</b>": Answer.NOT_APPLICABLE}, "half")
    assert not person.tab.workspace.blind and not person.tab.workspace.busy


def test_a_point_is_placed_dragged_and_undone_on_its_own_frame(window, wait_until, audit):
    window.resize(800, 500)
    person, canvas = Person(window.panel, wait_until), window.slice_canvas
    person.open(audit)
    person.sit("a")
    person.viewing.player.pause_at(0)
    person.press(".", ".", "m")

    def drag(start, end):
        canvas.grab()
        QTest.mousePress(canvas, Qt.LeftButton, pos=start)
        QTest.mouseMove(canvas, end)
        QTest.mouseRelease(canvas, Qt.LeftButton, pos=end)
        return next(iter(person.ratings.values())).ratings["a"].markups

    spot = canvas.rect().center() - QPoint(canvas.width() // 4, 0)
    placed = drag(spot, spot)
    assert placed[2][0] == pytest.approx((29, 44.5), abs=1.5)
    assert drag(spot, spot + QPoint(0, 40))[2][0][1] > 50
    person.press(".")
    assert person.viewing.marks.points == []
    person.press("n", "z")
    assert person.viewing.marks.points == list(placed[2])
    person.press("x")
    assert person.page.sitting.rating.markups == {}


def test_score_rate_save_restart_and_load_brings_everything_back(panel, person, stage, tmp_path):
    (tmp_path / "v1.2").mkdir()
    for number in (6, 5):
        path = write_scan(tmp_path / "v1.2" / f"1.2.840.{number}.mha", 45, level=number)
        panel.workspace.open(path)
        person.wait_until(lambda: not panel.workspace.busy)
        panel.workspace.set_scores(windows("x....."))
        person.tab.recording_button.click()
        person.wait_until(lambda: not person.tab.bar.running)
        assert person.tab.folder.path == Path(f"{path}.review")
    person.sit("a")
    person.press("r")
    stage.save(tmp_path / "scene.mrb")
    stage.scene.Clear(0)
    assert person.tab.folder is None
    stage.load(tmp_path / "scene.mrb")
    assert not stage.scene.GetFirstNodeByName("Clip under review")
    person.sit("a")
    assert (person.page.sitting.done, len(person.page.sitting.clips), len(panel.workspace.scores)) == (1, 2, 6)


def test_a_sequence_with_no_file_is_copied_into_its_review(panel, person, stage, tmp_path, monkeypatch):
    loaded = LoadedRecording.add(stage, ArrayRecording([marked_image(n) for n in range(30)], fps=10))
    panel.workspace.choose(loaded.sequence)
    panel.workspace.set_scores(windows("--x"))
    answer_dialogs(monkeypatch, tmp_path / "review")
    person.tab.recording_button.click()
    person.wait_until(lambda: not person.tab.bar.running)
    person.sit("a")
    assert [frame.pixels[-1, -1] for frame in person.viewing.player.frames] == list(range(10, 30))


def test_ratings_from_another_computer_are_merged_in_the_panel(person, audit, tmp_path, monkeypatch):
    rate(usqg.review_queue(audit, tmp_path / "laptop"), "b", REJECT)
    person.open(audit)
    answer_dialogs(monkeypatch, tmp_path / "laptop")
    person.push(person.tab.results.merge_button)
    assert [clip.verdicts for clip in person.ratings.values()] == [{"b": REJECT}]


WITHOUT_MODELS = """
import sys, time
from PySide6.QtWidgets import QApplication
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.ui.panel import Panel
from USQualityGuidanceLib.ui.hosts.viewer import ViewerHost

application = QApplication([])
panel = Panel(ViewerHost(OffscreenStage((64, 64))))
tab = panel.show_tab("Review")

def finish():
    while panel.workspace.busy:
        application.processEvents()
        time.sleep(0.01)

tab.open(sys.argv[1])
finish()
tab.rater.setText("a")
tab.start()
finish()
tab.page.verdict_buttons["accept"].click()
tab.stop()
tab.results.agreement_button.click()
finish()
print(tab.bar.notice.text, tab.results.report.text(), flush=True)
panel.close()
"""


def test_review_works_with_no_torch_monai_opencv_or_onnx_runtime(audit, tmp_path):
    absent = tmp_path / "absent"
    absent.mkdir()
    for name in ("torch", "monai", "cv2", "onnxruntime", "faiss", "av", "nrrd", "safetensors", "tqdm", "sklearn"):
        (absent / f"{name}.py").write_text(f"raise ModuleNotFoundError({name!r}, name={name!r})")
    environment = os.environ | {"PYTHONPATH": str(absent)}
    command = [sys.executable, "-c", WITHOUT_MODELS, audit]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert "Rated: 1 of 3" in result.stdout, result.stderr
