"""The real panel, on a real scene, with its real worker, against real sockets."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
from support.pictures import centre_of, marked_image, warm, white
from support.streams import (
    IMAGE_TO_PROBE,
    REFERENCE_TO_TRACKER,
    Frames,
    Peer,
    free_port,
    image_to_reference,
    plus_frame,
    probe_to_tracker,
    speckle,
)

from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.results import ClipScore, GazeMap, PoseEstimate
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.io.igtl.content import image_message
from USQualityGuidanceLib.io.live_summary import read_summary
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.live import board as live_board
from USQualityGuidanceLib.pipeline.live.board import LiveBoard
from USQualityGuidanceLib.pipeline.live.replay import replaying
from USQualityGuidanceLib.pipeline.live.types import LinkState, LiveClip, LiveImage, LivePose, LiveStatus
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

slicer = pytest.importorskip("slicer", reason='needs the "viewer" extra')

from USQualityGuidanceLib.scene import nodes
from USQualityGuidanceLib.scene.live_nodes import NodeFeed
from USQualityGuidanceLib.scene.live_words import mend_words, quality_words


@pytest.fixture(scope="module")
def scan():
    return Frames(simulated_scan(ScanSettings(motion="wander", duration_s=4, fps=15, width=160, height=120)))


@pytest.fixture
def tab(panel, tmp_path):
    tab = panel.show_tab("Live")
    tab.source.runs.set(tmp_path / "runs")
    return tab


@pytest.fixture
def port(scan, tab):
    with replaying(scan, loop=True) as port:
        tab.source.port.setValue(port)
        yield port


def start(tab):
    tab.setup.sets.setCurrentIndex(1)  # The phantom's.
    tab.setup.sets.activated.emit(1)
    tab.start_button.click()
    return tab.session


def stop(tab, wait_until):
    tab.stop_button.click()
    wait_until(lambda: not tab.session.busy)


def test_a_scan_is_checked_guided_examined_recorded_and_debriefed(tab, port, wait_until):
    tab.check_button.click()
    wait_until(lambda: "TRANSFORM ProbeToReference" in tab.preflight.text())
    assert "Pose: ImageToReference" in tab.preflight.text()

    tab.setup.trainee.setText("T07")
    tab.setup.picture.flip.setCurrentIndex(1)
    tab.setup.picture.crop.setText("2,0,156,120")
    tab.source.serve.click()
    tab.source.serve_port.setValue(results_port := free_port())
    session = start(tab)
    view = session.view
    wait_until(lambda: view.headline.text.startswith("Quality") and view.guidance.directions_label.text)
    with closing(IgtlClient(LOOPBACK, results_port)) as client:
        wait_until(lambda: "ImageToModel" in [getattr(item, "device", "") for item in client.receive(0.01)])
    assert "s ago" in view.verdict.text
    assert tab.workspace.display.simulated_label.text == "SIMULATED"
    wait_until(lambda: tab.workspace.display.gaze_label.text and view.guidance.is_shown("tracked probe"))
    wait_until(lambda: tab.state.text() == "Live" and tab.readout.words.text() and "at " in tab.best_words.text())

    tab.targets.setCurrentIndex(tab.targets.findText("abdomen"))
    tab.targets.activated.emit(0)
    wait_until(lambda: (live := session.board.pose) and live.directions and live.directions.target == "abdomen")

    tab.exam_box.click()
    frames = session.board.status.frames_received
    wait_until(lambda: session.board.status.frames_received > frames + 5)
    assert not any(view.guidance.is_shown(part) for part in ("probe", "tracked probe", "target", "arrows", "image"))
    assert not view.guidance.directions_label.text
    assert not tab.readout.widget.isVisible()
    assert view.headline.text

    stop(tab, wait_until)
    summary = read_summary(session.folder)
    assert (summary.finished, summary.trainee, summary.landmarks) == (True, "T07", "phantom")
    assert "2,0,156,120" in summary.picture
    assert (session.folder / "debrief.html").is_file()
    assert not nodes.find_nodes(tab.workspace.stage.scene, "vtkMRMLScalarVolumeNode", "live")
    assert not (view.headline.text or view.state.text or tab.workspace.display.gaze_label.text)
    tab.best_button.click()
    wait_until(lambda: tab.workspace.frame == session.board.best.clip.first_frame)


def test_the_image_stays_upright_with_its_gaze_when_the_probe_turns_90_degrees(tab, stage, wait_until, monkeypatch):
    heat = np.zeros((8, 8), np.uint8)
    heat[5:7, 5:7] = 255
    gaze = GazeMap(0, Roi(0, 0, 1, 1), heat, "a map")
    monkeypatch.setattr(LiveBoard, "gaze", lambda board, now_s: gaze if board.image else None)
    places = []
    with Peer() as peer:
        tab.source.port.setValue(peer.port)
        session = start(tab)
        wait_until(lambda: session.overview)
        peer.accept()
        for index, degrees in enumerate((0, 90)):
            pixels = marked_image(60 + index)
            peer.send(
                [
                    image_message(
                        "Image_Reference", 9 + index, pixels, rotation_about([1, 0, 0], degrees) @ image_to_reference(0)
                    )
                ]
            )
            wait_until(lambda sent=pixels: session.board.image and np.array_equal(session.board.image.pixels, sent))
            wait_until(lambda: tab.workspace.display.gaze_label.text)
            for caption in session.view.captions:
                caption.show("")
            tab.workspace.display.gaze_label.actor.VisibilityOff()
            picture = stage.slice_view.capture()
            places.append((*centre_of(white(picture)), *centre_of(warm(picture))))
    assert places[1] == pytest.approx(places[0], abs=0.01)
    assert max(places[1][:2]) < 0.3
    assert min(places[1][2:]) > 0.6


def test_scrubbing_a_recording_while_connected_mixes_nothing(tab, scan, port, tmp_path, wait_until):
    with PlusWriter(tmp_path / "old.mha") as writer:
        for index in range(6):
            writer.append(speckle(index, (120, 160)), index / 10, {})
    workspace, session = tab.workspace, start(tab)
    wait_until(lambda: session.board.image)
    workspace.open(tmp_path / "old.mha")
    wait_until(lambda: workspace.showing and len(workspace.recording.numbers) == 6)
    for index in (4, 1, 5):
        workspace.show_frame(index)
        newest = session.board.image
        wait_until(lambda before=newest: session.board.image is not before)
        assert np.array_equal(slicer.util.arrayFromVolume(workspace.display.volume)[0], speckle(index, (120, 160)))
    assert not session.view.headline.text
    workspace.show_tab("Quality")
    workspace.show_tab("Live")
    assert session.view.showing
    stop(tab, wait_until)
    sent = {frame.pixels.tobytes() for frame in scan.frames()}
    assert all(
        frame.pixels.tobytes() in sent for frame in open_recording(session.folder / "recording.igs.mhd").frames()
    )


def test_a_killed_worker_is_replaced_and_shows_nothing_stale_meanwhile(tab, port, wait_until):
    session = start(tab)
    wait_until(lambda: session.view.guidance.is_shown("probe") and session.view.headline.text.startswith("Quality"))
    folder, worker = session.folder, psutil.Process(session.worker.pid)
    worker.kill()
    wait_until(lambda: session.folder != folder)
    assert (session.view.state.text, session.view.headline.text) == ("Connecting", "No score")
    assert not (session.view.guidance.is_shown("probe") or tab.workspace.display.gaze_label.text)
    assert str(folder) in tab.trouble.text
    assert not worker.is_running()
    wait_until(lambda: session.view.state.text == "Live" and (folder / "debrief.html").exists())
    assert open_recording(folder / "recording.igs.mhd").info.frames >= 15


def test_closing_the_scene_mid_stream_20_times_leaves_no_process_node_or_result(tab, port, stage, wait_until):
    before = set(psutil.Process().children(recursive=True))
    for _ in range(20):
        session = start(tab)
        wait_until(lambda now=session: now.board.pose)
        stage.scene.Clear(0)
        assert set(psutil.Process().children(recursive=True)) <= before
        assert not (session.busy or session.board.pose or session.view.state.text or session.view.headline.text)
        assert not nodes.find_nodes(stage.scene, "vtkMRMLScalarVolumeNode", "live")
        assert open_recording(session.folder / "recording.igs.mhd").info.width == 160
    assert len(list(session.folder.parent.iterdir())) == 20


def test_saving_and_loading_the_scene_mid_stream_keeps_the_settings_and_not_the_stream(
    tab, port, stage, tmp_path, wait_until
):
    session = start(tab)
    wait_until(lambda: session.view.guidance.is_shown("probe"))
    worker = psutil.Process(session.worker.pid)
    stage.save(tmp_path / "scene.mrb")
    tab.source.image.setText("something else")
    stage.load(tmp_path / "scene.mrb")
    assert not (session.busy or worker.is_running() or session.view.guidance.is_shown("probe"))
    assert not nodes.find_nodes(stage.scene, "vtkMRMLScalarVolumeNode", "live")
    assert (tab.source.port.value(), tab.source.image.text()) == (port, "")


def test_a_rehearsal_is_an_exam_whose_planes_the_keys_skip_and_repeat_and_it_can_be_compared(
    tab, tmp_path, wait_until, monkeypatch
):
    from PySide6.QtCore import Qt
    from PySide6.QtTest import QTest

    from USQualityGuidanceLib.pipeline.live.rehearsal import PLANES, PROTOCOL

    # An earlier rehearsal leaves its models here. Fitting one is the demo's job, and is tested with it.
    for plane in PLANES:
        shutil.copytree(resource_path("Models", "transventricular"), tmp_path / "runs" / PROTOCOL / plane)
    session, opened = tab.session, []
    tab.rehearse_button.click()
    wait_until(lambda: session.view.guidance.directions_label.text or not session.busy)
    wait_until(tab.checklist.table.isVisible)
    assert session.board.target == "phantom head"
    QTest.keyClick(tab.stop_button, Qt.Key_Space)
    rows = ["Phantom femur: to do", "Phantom abdomen: now", "Phantom head: skipped"]
    wait_until(lambda: [caption.text for caption in session.view.checklist[:3]] == rows)
    wait_until(lambda: (live := session.board.pose) and live.directions and live.directions.target == "phantom abdomen")
    QTest.keyClick(tab.stop_button, Qt.Key_PageUp)
    wait_until(lambda: session.board.target == "phantom head")
    stop(tab, wait_until)
    assert tab.trouble.text == ""
    assert (session.summary.simulated, session.summary.landmarks) == (True, "phantom")
    assert [record.repeats for record in session.summary.planes.values()] == [1, 0, 0]
    assert session.folder.name.startswith("rehearsal")

    monkeypatch.setattr(tab.workspace.host, "open_file", opened.append)
    tab.comparer.compare_button.click()
    wait_until(lambda: not tab.comparer.bar.running)
    assert opened == [tmp_path / "runs" / "comparison" / "report.html"]
    assert "Phantom femur" in opened[0].read_text(encoding="utf-8")


def test_a_wrong_configuration_is_named_and_nothing_is_left_running(tab, port, tmp_path, wait_until):
    tab.source.config.set(tmp_path / "absent.xml")
    session = start(tab)
    wait_until(lambda: not session.busy)
    assert "absent.xml" in tab.trouble.text
    assert not (session.running or session.folder.exists())


class Connector:
    """Fills real nodes in the order in which SlicerOpenIGTLink's connector does."""

    def __init__(self, scene):
        self.image = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Image_Image")
        names = ("ImageToProbe", "ProbeToTracker", "ReferenceToTracker")
        self.tools = [scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name) for name in names]
        self.tools[0].SetMatrixTransformToParent(nodes.to_vtk(IMAGE_TO_PROBE))
        self.receive(99)

    def receive(self, index, status="OK"):
        nodes.set_pixels(self.image, speckle(index))
        self.image.SetAttribute("OpenIGTLink.Timestamp", f"{plus_frame(index)[0].timestamp_s:.6f}")
        for node, matrix in zip(self.tools[1:], (probe_to_tracker(index), REFERENCE_TO_TRACKER), strict=True):
            node.SetMatrixTransformToParent(nodes.to_vtk(matrix))
            node.Modified()
        self.tools[1].SetAttribute("TransformStatus", status)


def test_nodes_that_a_connector_fills_go_through_the_same_pipeline(tab, stage, wait_until):
    tab.source.way.setCurrentIndex(1)
    tab.start_button.click()
    assert "no 2D image" in tab.trouble.text
    connector = Connector(stage.scene)
    session = start(tab)
    wait_until(lambda: session.overview)
    for index in range(10):
        connector.receive(index, "OK" if index < 5 else "OUT_OF_VIEW")
        wait_until(lambda now=index: session.board.pose and session.board.pose.pose.frame == now)
    assert "inverse(ReferenceToTracker) x ProbeToTracker x ImageToProbe" in session.board.preflight.chain
    assert session.view.volume is not connector.image
    stage.scene.RemoveNode(connector.image)
    wait_until(lambda: not session.busy)
    assert "has been removed" in tab.trouble.text
    frames = list(open_recording(session.folder / "recording.igs.mhd").frames())
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(10) / 30, abs=1e-4)
    assert all(np.array_equal(frame.pixels, speckle(frame.index)) for frame in frames)
    assert all(np.allclose(frame.image_to_reference, image_to_reference(frame.index)) for frame in frames[:5])
    assert all(frame.image_to_reference is None for frame in frames[5:])


def test_frames_that_a_browser_plays_back_into_the_followed_node_are_not_taken_for_live_ones(stage):
    connector = Connector(stage.scene)
    sequence = stage.scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    for index in range(3):
        connector.receive(index)
        sequence.SetDataNodeAtValue(connector.image, str(index))
    browser = stage.scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.AddProxyNode(connector.image, sequence, False)
    feed = NodeFeed(stage.scene, connector.image)
    assert [arrival.device for arrival in feed.poll()] == ["ImageToProbe"]
    browser.SetSelectedItemNumber(1)
    assert np.array_equal(slicer.util.arrayFromVolume(connector.image)[0], speckle(1))
    assert feed.poll() == []
    connector.receive(7)
    assert np.array_equal(feed.poll()[-1].pixels, speckle(7))


def test_results_age_by_the_clock_of_the_panel_whatever_the_worker_last_said():
    gaze = GazeMap(0, Roi(0, 0, 1, 1), speckle(0), "a map")
    clip = ClipScore("a", 0, 59, 0.0, 2.0, State.OK, "m", 0.1, 87.0, False, gaze=(gaze,))
    status = LiveStatus(LinkState.LIVE, now_s=100.0)
    pose = LivePose(PoseEstimate(59, 2.0, State.OK), (48, 64), 100.0)
    board = LiveBoard(status, None, LiveImage(speckle(0), 100.0), pose, LiveClip(clip, (48, 64), 100.0))
    assert quality_words(board, 100.2)[:2] == ("Quality 87", "Not flagged, 0.2 s ago")
    assert (board.fresh_pose(100.2), board.gaze(100.2)) == (pose, gaze)

    later_s = 100.1 + live_board.STATUS_FRESH_S
    assert board.state(later_s) == (LinkState.SILENT, "the background process is not answering")
    assert (quality_words(board, later_s)[0], board.fresh_pose(later_s), board.gaze(later_s)) == (
        "Last: 87",
        None,
        None,
    )
    for state in (LinkState.FROZEN, LinkState.SILENT, LinkState.DISCONNECTED):
        board.take(replace(status, state=state))
        assert (quality_words(board, 100.2)[0], board.fresh_pose(100.2), board.gaze(100.2)) == ("Last: 87", None, None)
    board.take(replace(status, now_s=103.0))
    assert quality_words(board, 103.0)[:2] == ("Last: 87", "Not flagged, 3.0 s ago")


def test_only_the_first_fault_of_a_fresh_clip_is_to_be_mended():
    advice = "Zoom in: the head fills 12% of the image. Hold the probe still."
    clip = ClipScore("a", 0, 59, 0.0, 2.0, State.OK, "m", 9.0, 1.0, True, failed=("size", "motion"), advice=advice)
    board = LiveBoard(LiveStatus(LinkState.LIVE, now_s=100.0), clip=LiveClip(clip, (48, 64), 100.0))
    assert (mend_words(board, 100.2), mend_words(board, 102.0)) == ("Zoom in: the head fills 12% of the image", "")


def test_the_tab_imports_nothing_that_slicer_lacks():
    code = (
        "import sys, USQualityGuidanceLib.ui.live.tab; print(*{'cv2', 'faiss', 'pyigtl', 'fastcrc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
