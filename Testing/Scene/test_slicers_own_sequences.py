"""Tracked sequences that Slicer's own reader has loaded."""

import numpy as np
import pytest

slicer = pytest.importorskip("slicer")

from support.recordings import frame_fields, moving_frames, write_mha
from support.streams import probe_to_tracker

from USQualityGuidanceLib.scene.nodes import set_pixels
from USQualityGuidanceLib.scene.storage.sequence_recording import SequenceRecording

FRAMES = moving_frames(8)


def loaded(stage, folder, fields):
    """Slicer reads the transforms, and the images are put under them as a user would."""
    scene = stage.scene
    poses, images = (scene.AddNewNodeByClass("vtkMRMLSequenceNode") for _ in range(2))
    storage = scene.AddNode(slicer.vtkMRMLLinearTransformSequenceStorageNode())
    storage.SetFileName(str(write_mha(folder / "scan.seq.mha", FRAMES, fields)))
    assert storage.ReadData(poses)
    volume = slicer.vtkMRMLScalarVolumeNode()
    for index, pixels in enumerate(FRAMES):
        set_pixels(volume, pixels)
        images.SetDataNodeAtValue(volume, f"{fields[f'Seq_Frame{index:04d}_Timestamp']:.3f}")
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    for sequence in (images, poses):
        stage.logic("Sequences").AddSynchronizedNode(sequence, None, browser)
    browser.GetProxyNode(images).SetAndObserveTransformNodeID(browser.GetProxyNode(poses).GetID())
    return SequenceRecording(images, browser)


@pytest.mark.parametrize("lost", [[0, 3, 4], list(range(8))])
def test_frames_of_a_lost_tool_are_untracked_though_slicer_drops_their_status(stage, tmp_path, lost):
    probe = [None if index in lost else probe_to_tracker(index) for index in range(8)]
    recording = loaded(stage, tmp_path, frame_fields(8, ProbeToTracker=probe))
    assert recording.info.tracked_frames == 8 - len(lost)
    for frame in recording.frames():
        if frame.index in lost:
            assert frame.image_to_reference is None
        else:
            assert np.allclose(frame.image_to_reference, probe[frame.index])


def test_a_pose_is_not_carried_on_through_a_gap_in_tracking(stage, tmp_path):
    fields = frame_fields(8, rate=5, ProbeToTracker=[probe_to_tracker(index) for index in range(8)])
    for index in (4, 5):
        del fields[f"Seq_Frame{index:04d}_ProbeToTrackerTransform"]
    recording = loaded(stage, tmp_path, fields)
    assert [frame.index for frame in recording.frames() if frame.image_to_reference is None] == [4, 5]


def test_wild_timestamps_are_left_out_and_listed(stage, tmp_path):
    wild = {"Seq_Frame0000_Timestamp": 0, "Seq_Frame0007_Timestamp": 1.79769e308}
    recording = loaded(stage, tmp_path, frame_fields(8, ProbeToTracker=probe_to_tracker(0)) | wild)
    assert [frame.index for frame in recording.frames()] == [1, 2, 3, 4, 5, 6]
    assert recording.info.duration_s == pytest.approx(0.5)
    assert recording.info.problems == ("frames 0, 7 left out: no timestamp",)
