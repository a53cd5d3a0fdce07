"""A scene that release 0.1.0 saved."""

import numpy as np
import pytest

pytest.importorskip("slicer", reason='needs the "viewer" extra')

from support.old_release import OLD

from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.scene.storage.marked_clips import marks_of, subject_of
from USQualityGuidanceLib.scene.storage.stored_poses import load_poses


def test_it_opens_in_the_panel_with_its_frames_scores_poses_and_marks(panel, stage, wait_until):
    stage.load(OLD / "scene.mrb")
    wait_until(lambda: not panel.workspace.busy)
    recording, scores = panel.workspace.recording, panel.workspace.scores
    recorded = open_recording(OLD / "run" / "recording.igs.mhd")
    for held, frame in zip(recording.frames(), recorded.frames(), strict=True):
        assert np.array_equal(held.pixels, frame.pixels)
        assert held.image_to_reference == pytest.approx(frame.image_to_reference, abs=1e-2)
    given = [clip.anomaly for clip in read_scores(OLD / "run" / "scores.csv")][::3]  # Live, clips are 3x as frequent.
    assert [clip.anomaly for clip in scores] == pytest.approx(given, abs=1e-3)
    assert all(clip.gaze for clip in scores)
    assert [pose.state for pose in load_poses(recording.sequence).poses] == ["ok"] * 24
    assert (marks_of(recording.sequence), subject_of(recording.sequence)) == ([[2, 20]], "phantom 0")
    assert panel.show_tab("Guidance").session.poses.located == 24
