import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.pictures import coloured

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.io.poses import read_poses
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.scene.palette import BLUE, ORANGE, PURPLE, SKY

WITHOUT_TORCH = (
    "import sys; from USQualityGuidanceLib.cli.main import main;assert main() == 0; assert 'torch' not in sys.modules"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "v1.2"
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "demo", "--out", folder], check=True, timeout=900)
    return folder


def test_the_score_rises_as_the_probe_settles(folder):
    clips = list(read_scores(folder / "scores.csv"))
    assert all(clip.simulated for clip in clips) and clips[-1].state == "frozen"
    searching, settled = [clip for clip in clips if clip.end_s < 6], clips[-6:-1]
    assert all(clip.flagged for clip in searching) and not any(clip.flagged for clip in settled)
    assert np.median([clip.quality for clip in settled]) > 60


def test_the_probe_is_located_and_the_tracker_registered(folder):
    poses = list(read_poses(folder / "poses.csv"))
    assert np.mean([pose.state == "ok" for pose in poses]) > 0.9
    assert poses[0].tracked_image_to_model is None and poses[-1].disagreement_mm < 10
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert "All of this is simulated" in report
    assert "not eye tracking" in report
    assert report.count('<img alt="The probe&#x27;s path, from') == 2


def test_the_views_are_pictured_and_the_scene_opens_in_the_panel(folder, panel, stage, wait_until):
    for name, colours in (("slice_view.png", (BLUE, PURPLE)), ("3d_view.png", (SKY, ORANGE, PURPLE))):
        assert all(coloured(np.asarray(Image.open(folder / name)), colour).any() for colour in colours)
    stage.load(folder / "scene.mrb")
    wait_until(lambda: not panel.workspace.busy)
    tab = panel.show_tab("Guidance")
    assert len(panel.workspace.scores) == len(list(read_scores(folder / "scores.csv")))
    assert "disagree by" in tab.readout.tracker.text()


def test_a_folder_of_other_results_is_left_alone(tmp_path, capsys):
    (tmp_path / "scores.csv").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "holds other files (scores.csv)" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
