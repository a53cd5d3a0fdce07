import numpy as np
import pytest
from PIL import Image
from support.shown_scans import head

slicer = pytest.importorskip("slicer")

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.scene.nodes import set_pixels


def settled(panel, wait_until):
    wait_until(lambda: not panel.workspace.busy)


def test_a_dragged_crop_and_a_flip_are_scored_and_saved_with_the_scene(panel, stage, wait_until, tmp_path):
    path = tmp_path / "two.png"
    Image.fromarray(np.hstack([head()[::-1], head()])).save(path)
    panel.workspace.open(path, crop="0,0,960,360")
    settled(panel, wait_until)
    fields = panel.picker.picture
    fields.drag.setChecked(True)
    fields.outline.node.SetNthControlPointPosition(2, 479.4, 380, 0)
    fields.flip.setCurrentText("upside down")
    panel.picker.apply_button.click()
    settled(panel, wait_until)
    said = "cropped to 0,0,480,360; turned upright (flip ud)"
    assert said in panel.picker.summary.text()

    stage.save(tmp_path / "scene.mrb")
    stage.scene.Clear(0)
    path.unlink()
    stage.load(tmp_path / "scene.mrb")
    assert (fields.crop.text(), fields.flip.currentText()) == ("0,0,480,360", "upside down")
    (clip,) = usqg.score(panel.workspace.recording)
    assert clip.picture == said
    assert clip.anomaly == pytest.approx(usqg.score(head())[0].anomaly)


def test_a_users_own_sequence_takes_a_typed_crop_and_refuses_one_that_does_not_fit(panel, stage):
    sequence, image = stage.scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Mine"), slicer.vtkMRMLScalarVolumeNode()
    set_pixels(image, head())
    sequence.SetDataNodeAtValue(image, "0")
    panel.workspace.choose(sequence)
    for typed in ("10, 20, 400, 300", "100,20,400,300"):
        panel.picker.picture.crop.setText(typed)
        panel.picker.apply_button.click()
    assert "reaches outside its 480x360 pixels" in panel.picker.problems.text
    assert next(panel.workspace.recording.frames()).stated.crop == (10, 20, 400, 300)


def test_pixels_that_are_not_square_are_shown_in_their_true_shape(panel, wait_until, tmp_path):
    Image.fromarray(head()).resize((320, 360)).save(tmp_path / "a.png", dpi=(200, 300))
    panel.workspace.open(tmp_path / "a.png")
    settled(panel, wait_until)
    assert panel.workspace.recording.volume.GetSpacing()[:2] == pytest.approx((1.5, 1), abs=0.01)
    assert "pixels made square" in panel.picker.summary.text()
