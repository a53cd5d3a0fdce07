import numpy as np
import psutil
import pytest
from support.pictures import centre_of, marked_image, turned_pose, white

slicer = pytest.importorskip("slicer")

from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.pipeline.jobs.reading import Budget
from USQualityGuidanceLib.scene.nodes import nodes_of_class, set_pixels, to_vtk


def write_scan(path, count=12, lost=(), simulated=False):
    """Frame n has grey level 20 + n, and a probe turned by 9 n degrees."""
    path.parent.mkdir(exist_ok=True)
    with PlusWriter(path, simulated=simulated) as writer:
        for n in range(count):
            writer.append(marked_image(20 + n), n / 10, {"ImageToReference": None if n in lost else turned_pose(9 * n)})
    return path


def opened(panel, wait_until, path, **options):
    panel.workspace.open(path, **options)
    wait_until(lambda: not panel.workspace.busy)
    return panel.workspace.recording


def level_shown(stage):
    return int(stage.slice_view.capture()[120, 160, 0])


def users_sequence(scene, name, unit="s"):
    sequence, image = scene.AddNewNodeByClass("vtkMRMLSequenceNode", name), slicer.vtkMRMLScalarVolumeNode()
    sequence.SetIndexUnit(unit)
    for n in range(5):
        set_pixels(image, marked_image(20 + n))
        sequence.SetDataNodeAtValue(image, str(100 + 2 * n))
    return sequence


def test_a_tracked_file_comes_into_the_scene_and_back_from_a_saved_one(panel, stage, wait_until, tmp_path):
    path = write_scan(tmp_path / "v1.2" / "1.2.840 <b>é&.mha", lost={3}, simulated=True)
    before = list(opened(panel, wait_until, path).frames())
    panel.workspace.show_frame(10)
    stage.save(tmp_path / "v1.2" / "my.scene.mrb")
    stage.scene.Clear(0)
    assert panel.workspace.recording is None and panel.workspace.display.simulated_label.text == ""
    stage.load(tmp_path / "v1.2" / "my.scene.mrb")

    recording = panel.workspace.recording
    assert (panel.workspace.frame, level_shown(stage), panel.workspace.file.path) == (10, 30, str(path))
    assert panel.workspace.display.simulated_label.text == "SIMULATED" and "Simulated" in panel.picker.summary.text()
    assert centre_of(white(stage.slice_view.capture()[:, :160]))[1] < 0.12
    for old, new in zip(before, recording.frames(), strict=True):
        assert (old.index, old.time_s) == (new.index, new.time_s) and np.array_equal(old.pixels, new.pixels)
        if new.index == 3:
            assert new.image_to_reference is None
        else:
            assert np.allclose(
                new.image_to_reference[:, [0, 1, 3]], turned_pose(9 * new.index)[:, [0, 1, 3]], atol=1e-3
            )


def test_a_file_that_cannot_be_read_is_named_and_the_open_recording_stays(panel, wait_until, tmp_path):
    recording = opened(panel, wait_until, write_scan(tmp_path / "good.mha"))
    (tmp_path / "bad.mha").write_text("not an image")
    assert opened(panel, wait_until, tmp_path / "bad.mha") is recording
    assert "bad.mha" in panel.workspace.loader.bar.notice.text


def test_a_long_recording_is_held_in_parts_and_says_so(panel, stage, wait_until, tmp_path):
    panel.workspace.loader.budget = Budget(bytes=16 * marked_image().size)
    recording = opened(panel, wait_until, write_scan(tmp_path / "long.mha", 100))
    assert recording.numbers == list(range(16)) and "frames 0 to 15 of 100" in panel.picker.problems.text
    panel.workspace.show_frame(70)
    wait_until(lambda: not panel.workspace.busy)
    assert (panel.workspace.frame, level_shown(stage), recording.sequence.GetNumberOfDataNodes()) == (70, 90, 16)

    opened(panel, wait_until, write_scan(tmp_path / "next.mha"))
    assert recording.sequence.GetNumberOfDataNodes() == 1
    opened(panel, wait_until, tmp_path / "long.mha", frame=40)
    assert panel.workspace.recording.sequence is recording.sequence and level_shown(stage) == 60


def test_a_sequence_of_the_scene_is_picked_with_its_times_and_poses(panel, stage, wait_until):
    images = users_sequence(stage.scene, "Mine", "ms")
    poses, pose = stage.scene.AddNewNodeByClass("vtkMRMLSequenceNode"), slicer.vtkMRMLLinearTransformNode()
    poses.SetIndexUnit("ms")
    for n in range(5):
        pose.SetMatrixTransformToParent(to_vtk(np.diag([1.0 + n, 1, 1, 1])))
        poses.SetDataNodeAtValue(pose, str(100 + 2 * n)).SetAttribute("TransformStatus", "INVALID" if n == 1 else "OK")
    browser = stage.scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    for sequence in (images, poses):
        stage.logic("Sequences").AddSynchronizedNode(sequence, None, browser)
    browser.GetProxyNode(images).SetAndObserveTransformNodeID(browser.GetProxyNode(poses).GetID())
    wait_until(lambda: panel.picker.choices.itemText(0) == "Mine")
    panel.picker.choices.setCurrentIndex(0)
    panel.picker.choices.activated.emit(0)

    frames = list(panel.workspace.recording.frames(1, 4))
    assert [frame.time_s for frame in frames] == pytest.approx([0.002, 0.004, 0.006])
    assert frames[0].image_to_reference is None and frames[2].image_to_reference[0, 0] == 4
    browser.SetSelectedItemNumber(4)
    assert panel.workspace.frame == 4


def test_a_sequence_indexed_by_frame_asks_for_a_rate_and_records_that_it_was_assumed(panel, stage):
    panel.workspace.choose(users_sequence(stage.scene, "Cine", ""))
    assert panel.workspace.recording.info.duration_s is None and "Give its frame rate" in panel.picker.problems.text
    panel.picker.fps.setValue(8)
    panel.picker.apply_button.click()
    assert panel.workspace.recording.info.duration_s == 0.5 and "assumed" in panel.picker.problems.text


def test_deleting_the_open_sequence_closes_it(panel, stage):
    panel.workspace.choose(users_sequence(stage.scene, "Mine"))
    stage.scene.RemoveNode(panel.workspace.recording.sequence)
    assert panel.workspace.recording is None


def test_closing_the_scene_while_a_file_is_read_leaves_no_worker_and_no_nodes(panel, stage, wait_until, tmp_path):
    panel.workspace.open(write_scan(tmp_path / "scan.mha", 200))
    wait_until(lambda: panel.workspace.recording is not None)
    pid = panel.workspace.worker.pid
    stage.scene.Clear(0)
    assert not psutil.pid_exists(pid) and not panel.workspace.busy
    assert nodes_of_class(stage.scene, "vtkMRMLSequenceNode") == []


def test_a_frame_that_is_asked_for_while_the_file_is_read_is_shown_when_it_comes(panel, stage, wait_until, tmp_path):
    workspace = panel.workspace
    workspace.open(write_scan(tmp_path / "scan.mha", 200), then=lambda: workspace.show_frame(180))
    job = workspace.loader.bar.job
    wait_until(lambda: workspace.frame == 180)
    assert workspace.loader.bar.job in (job, None) and level_shown(stage) == 200


def test_a_plus_configuration_gives_the_poses_that_the_file_alone_lacks(panel, wait_until, tmp_path):
    with PlusWriter(tmp_path / "scan.mha") as writer:
        for n in range(3):
            writer.append(marked_image(), n / 10, {"ProbeToTracker": np.eye(4), "ReferenceToTracker": np.eye(4)})
    (tmp_path / "config.xml").write_text(
        '<PlusConfiguration><CoordinateDefinitions><Transform From="Image" To="Probe" '
        'Matrix="0.2 0 0 1 0 0.2 0 2 0 0 0.2 3 0 0 0 1"/></CoordinateDefinitions></PlusConfiguration>'
    )
    assert opened(panel, wait_until, tmp_path / "scan.mha").info.tracked_frames == 0
    assert "ImageToProbe" in panel.picker.problems.text
    panel.picker.config.set(tmp_path / "config.xml")
    panel.picker.apply_button.click()
    wait_until(lambda: not panel.workspace.busy)
    assert next(panel.workspace.recording.frames()).image_to_reference[:3, 3] == pytest.approx((1, 2, 3))
