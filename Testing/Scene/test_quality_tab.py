import numpy as np
import psutil
import pytest
from PIL import Image
from support.panel_scans import SHAPE, finish, head, open_and_score, write_cine
from support.pictures import centre_of, coloured, warm, white

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from USQualityGuidanceLib import score
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.quality.corrections import NOTE
from USQualityGuidanceLib.scene import palette
from USQualityGuidanceLib.scene.nodes import ROLE, ensure_node, set_pixels
from USQualityGuidanceLib.scene.storage.catalogue import record_of
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.score_index import ScoreIndex


def anomalies(clips):
    return [clip.anomaly for clip in clips]


def clip(first, last, state=State.OK, **fields):
    return ClipScore("scan", first, last, first / 10, last / 10, state, "model", **fields)


def gaze_pixels(stage):
    import slicer.util

    return slicer.util.arrayFromVolume(ensure_node(stage.scene, "vtkMRMLScalarVolumeNode", "gaze", ""))[0].copy()


def test_a_recording_is_scored_as_the_api_scores_it_and_each_view_shows_it(panel, stage, wait_until, tmp_path):
    path = write_cine(tmp_path / "scan.mha", simulated=True)
    tab, workspace = open_and_score(panel, wait_until, path), panel.workspace
    expected = score(path)
    assert anomalies(workspace.scores) == pytest.approx(anomalies(expected), rel=1e-4)
    assert tab.table.widget.rowCount() == 3 and "Simulated" in tab.summary.text()

    QTest.mouseClick(tab.timeline, Qt.LeftButton, pos=QPoint(tab.timeline.x_of(24.5), 40))
    assert workspace.frame == 24 and tab.table.widget.currentRow() == 1
    assert workspace.display.badge.text.startswith(f"Quality {expected[1].quality:.0f}\n")
    assert workspace.display.gaze_label.text == "attention from anatomy, not eye tracking"
    assert np.abs(gaze_pixels(stage).astype(int) - expected[1].gaze[-1].heat).max() <= 1
    picture = stage.slice_view.capture()
    assert coloured(picture[:70, :130], palette.colour_of(expected[1])).sum() > 2000
    assert coloured(picture[:40, 190:], palette.PURPLE).sum() > 500
    roi = expected[1].gaze[-1].roi
    assert np.mean(tab.results.outline.points(), axis=0) == pytest.approx((roi.centre_x, roi.centre_y), abs=0.1)

    workspace.display.show_status("")
    picture = stage.slice_view.capture()
    assert centre_of(white(picture[:60, :160]))[0] < 0.2
    rows, columns = np.nonzero(gaze_pixels(stage) > 200)
    peak = (np.array([rows[0], columns[0]]) + 0.5) / gaze_pixels(stage).shape
    y, x = ((0.5 + (peak - 0.5) / 1.02) * (240, 320)).astype(int)
    assert warm(picture)[y - 3 : y + 4, x - 3 : x + 4].any()

    tab.table.widget.selectRow(2)
    assert workspace.frame == 29
    tab.save_scores(tmp_path / "scores.csv")
    assert [row.last_frame for row in read_scores(tmp_path / "scores.csv") if row.simulated] == [19, 24, 29]


def test_a_frame_shows_no_map_but_its_own(panel, stage, wait_until, tmp_path):
    tab, workspace = open_and_score(panel, wait_until, write_cine(tmp_path / "scan.mha")), panel.workspace
    workspace.show_frame(19)
    neighbours = gaze_pixels(stage)
    workspace.show_frame(20)
    assert workspace.display.gaze_label.text == "" and not gaze_pixels(stage).any()
    finish(panel, wait_until)
    assert workspace.display.gaze_label.text and not np.array_equal(gaze_pixels(stage), neighbours)

    workspace.set_blind(True)
    workspace.show_frame(19)
    picture = stage.slice_view.capture()
    assert (picture[..., 0] == picture[..., 2]).all()
    workspace.set_blind(False)
    tab.gaze_box.click()
    assert stage.slice_logic.GetSliceCompositeNode().GetForegroundVolumeID() is None
    assert workspace.display.badge.text and not workspace.display.gaze_label.text


def test_a_dragged_outline_rescores_its_clip_and_all_survives_a_saved_scene(window, stage, wait_until, tmp_path):
    window.resize(860, 620)
    panel, workspace, path = window.panel, window.panel.workspace, write_cine(tmp_path / "v1.2" / "1.2.840.5.mha")
    tab = open_and_score(panel, wait_until, path)
    workspace.show_frame(24)
    automatic, canvas = anomalies(workspace.scores), window.slice_canvas
    canvas.grab()
    before = tab.results.outline.points()
    zoom = min(canvas.width() / SHAPE[1], canvas.height() / SHAPE[0]) / 1.02
    grip = canvas.rect().center() + QPoint(*((np.array(before[2]) - (79.5, 59.5)) * zoom).round().astype(int).tolist())
    QTest.mousePress(canvas, Qt.LeftButton, pos=grip)
    QTest.mouseMove(canvas, grip - QPoint(0, round(12 * zoom)))
    QTest.mouseRelease(canvas, Qt.LeftButton, pos=grip - QPoint(0, round(12 * zoom)))
    assert np.subtract(tab.results.outline.points()[2], before[2]) == pytest.approx((0, -12), abs=1)
    assert tab.clip_button.isVisible()
    tab.clip_button.click()
    finish(panel, wait_until)
    corrected = anomalies(workspace.scores)
    assert corrected[::2] == automatic[::2] and corrected[1] != automatic[1] and NOTE in workspace.scores[1].detail

    picture = stage.slice_view.capture()
    stage.save(tmp_path / "scene.mrb")
    stage.scene.Clear(0)
    assert tab.table.widget.rowCount() == 0 and workspace.display.badge.text == ""
    path.unlink()
    stage.load(tmp_path / "scene.mrb")
    assert anomalies(workspace.scores) == corrected and tab.table.widget.currentRow() == 1
    assert np.abs(stage.slice_view.capture().astype(int) - picture).mean() < 0.5
    table = record_of(workspace.recording.sequence).GetNodeReference("table").GetTable()
    assert table.GetColumnByName("anomaly").GetValue(1) == pytest.approx(corrected[1], rel=1e-4)
    assert len([node for node in stage.scene.GetNodes() if node.GetAttribute(ROLE) == "roi"]) == 1

    tab.undo_button.click()  # the file is gone, so the frames come from the scene
    finish(panel, wait_until)
    assert anomalies(workspace.scores) == pytest.approx(automatic, rel=1e-4)


def test_an_outline_for_all_frames_is_kept_when_scoring_again_and_a_flat_one_is_refused(panel, wait_until, tmp_path):
    tab, workspace = open_and_score(panel, wait_until, write_cine(tmp_path / "scan.mha")), panel.workspace
    workspace.show_frame(19)
    node, earlier = tab.results.outline.node, workspace.scores
    count = node.GetNumberOfControlPoints()

    def redraw(half_height):
        node.InvokeEvent(node.PointStartInteractionEvent)
        for n in range(count):
            turn = 2 * np.pi * (n + 0.5) / count
            node.SetNthControlPointPosition(n, 70 + 40 * np.cos(turn), 50 + half_height * np.sin(turn), 0)
        tab.all_button.click()
        finish(panel, wait_until)

    redraw(0)
    assert "do not go round an area" in tab.bar.notice.text and workspace.scores is earlier
    redraw(30)
    tab.score_button.click()
    finish(panel, wait_until)
    centres = [(gaze.roi.centre_x, gaze.roi.centre_y) for row in workspace.scores for gaze in row.gaze]
    assert len(workspace.scores) == 3 and np.allclose(centres, (70, 50), atol=0.1)


def test_a_colour_sequence_of_the_scene_scores_as_its_grey_frames_do(panel, stage, wait_until):
    import slicer

    frames = [head(n) for n in range(20)]
    sequence, image = stage.scene.AddNewNodeByClass("vtkMRMLSequenceNode"), slicer.vtkMRMLVectorVolumeNode()
    for n, frame in enumerate(frames):
        set_pixels(image, np.dstack([frame] * 3))
        sequence.SetDataNodeAtValue(image, f"{n / 10:.1f}")
    panel.workspace.choose(sequence)
    panel.show_tab("Quality").score_button.click()
    finish(panel, wait_until)
    assert anomalies(panel.workspace.scores) == pytest.approx(anomalies(score(frames, fps=10)), rel=1e-4)


def test_a_plain_volume_file_is_scored_once_it_is_given_a_rate(panel, wait_until, tmp_path):
    header = "ObjectType = Image\nNDims = 3\nDimSize = 160 120 20\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    (tmp_path / "plain.mha").write_bytes(header.encode() + np.stack([head(n) for n in range(20)]).tobytes())
    tab = open_and_score(panel, wait_until, tmp_path / "plain.mha")
    assert panel.workspace.display.badge.text == "No score\nUntimed" and panel.picker.fps.isVisible()
    panel.picker.fps.setValue(10)
    panel.picker.apply_button.click()
    finish(panel, wait_until)
    tab.score_button.click()
    finish(panel, wait_until)
    assert [row.state for row in panel.workspace.scores] == [State.OK]
    wait_until(lambda: panel.picker.choices.count() == 1, timeout_s=10)  # The list follows the scene after a moment.
    assert "assumed" in panel.picker.problems.text


def test_a_still_is_scored_and_comes_back_from_a_saved_scene(panel, stage, wait_until, tmp_path):
    Image.fromarray(head(0)).save(tmp_path / "still.png")
    open_and_score(panel, wait_until, tmp_path / "still.png")
    picture = stage.slice_view.capture()
    stage.save(tmp_path / "scene.mrb")
    stage.load(tmp_path / "scene.mrb")
    assert panel.workspace.display.gaze_label.text
    assert np.abs(stage.slice_view.capture().astype(int) - picture).mean() < 0.1


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_scoring_that_is_stopped_says_so_and_leaves_the_earlier_scores(panel, stage, wait_until, ending):
    loaded = LoadedRecording.add(stage, ArrayRecording([head(n % 50) for n in range(400)], fps=10))
    workspace, tab = panel.workspace, panel.show_tab("Quality")
    workspace.choose(loaded.sequence)
    workspace.set_scores([clip(0, 19, quality=50.0, flagged=False)])
    tab.score_button.click()
    wait_until(lambda: tab.table.widget.item(0, 1).text() != "50" or tab.table.widget.rowCount() > 1)
    (tab.bar.cancel_button.click if ending == "cancel" else psutil.Process(workspace.worker.pid).kill)()
    finish(panel, wait_until)
    assert ("Cancelled" if ending == "cancel" else "ended unexpectedly") in tab.bar.notice.text
    assert tab.table.widget.rowCount() == 1 and workspace.display.badge.text.startswith("Quality 50")
    assert tab.score_button.isEnabled()


def test_a_frozen_picture_keeps_the_score_of_the_clip_before_it(panel, stage):
    loaded = LoadedRecording.add(stage, ArrayRecording([head(0)] * 40, fps=10))
    panel.workspace.choose(loaded.sequence, frame=35)
    leading = clip(3, 22, quality=88.0, flagged=False, before_freeze=True)
    panel.workspace.set_scores([clip(0, 19, quality=1.0, flagged=True), leading, clip(22, 39, State.FROZEN)])
    assert panel.workspace.display.badge.text == "Quality 88\nNot flagged\nFrozen: the score is of the 2 s before"


def test_frames_between_clips_belong_to_none():
    first, second, late = clip(0, 19), clip(5, 24), clip(40, 59)
    index = ScoreIndex([first, second, late])
    assert [index.at(n) for n in (0, 19, 20, 30, 40, 60)] == [first, first, second, None, late, None]
    assert [span[:2] for span in index.spans()] == [(0, 19), (20, 24), (40, 59)]


def test_one_flag_among_thousands_of_clips_shows_in_the_timeline(panel):
    timeline = panel.show_tab("Quality").timeline
    clips = [clip(5 * n, 5 * n + 19, quality=70.0, flagged=n == 2700) for n in range(3600)]
    timeline.show_scores(RecordingInfo("long", 18015, 8, 8, 1800.0), clips)
    image = timeline.grab().toImage()
    strip = [image.pixelColor(x, timeline.height() - 23).getRgb()[:3] for x in range(image.width())]
    assert strip.count(palette.ORANGE) == 1 and strip.index(palette.ORANGE) == pytest.approx(
        timeline.x_of(13515), abs=1
    )


def test_recorded_gaze_is_a_labelled_dot_that_follows_its_offset_and_returns_with_the_scene(
    panel, stage, wait_until, tmp_path
):
    (tmp_path / "gaze.csv").write_text("time_s,x,y\n5.0,120,90\n5.1,40,90\n5.2,,\n5.3,40,30\n")
    workspace, section = panel.workspace, panel.show_tab("Quality").recorded
    workspace.open(write_cine(tmp_path / "scan.mha", 1), frame=1)
    finish(panel, wait_until)
    section.box.click()
    section.export.set(tmp_path / "gaze.csv")
    section.apply_button.click()
    finish(panel, wait_until)
    assert "Set the offset" in section.bar.notice.text
    section.offset.setValue(5)
    section.apply_button.click()
    stage.save(tmp_path / "scene.mrb")
    stage.load(tmp_path / "scene.mrb")
    finish(panel, wait_until)
    picture = stage.slice_view.capture().astype(int)[:, :160]
    assert centre_of(picture[..., 1] - picture[..., 0] > 60) == pytest.approx((0.516, 0.749), abs=0.02)
    assert "recorded gaze" in section.dot.caption.text
    workspace.show_frame(2)
    assert not coloured(stage.slice_view.capture(), palette.GREEN).any()
