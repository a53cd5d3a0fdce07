import shutil

import numpy as np
import pytest
from support.pictures import coloured

slicer = pytest.importorskip("slicer")

import vtk

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.io.poses import read_poses
from USQualityGuidanceLib.pipeline.simulating import SimulatedFiles, write_scan
from USQualityGuidanceLib.scene.nodes import pixel_to_world
from USQualityGuidanceLib.scene.palette import ORANGE, SKY
from USQualityGuidanceLib.scene.three_d.fetal_model import moved_mesh, phantom_mesh
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

SHAPE, SEARCHING, SETTLED = (120, 160), 30, 70


@pytest.fixture(scope="module")
def scan():
    return simulated_scan(ScanSettings(width=160, height=120, fps=10, duration_s=8, unknown_reference=True))


@pytest.fixture(scope="module")
def scan_file(scan, tmp_path_factory):
    files = SimulatedFiles.at(tmp_path_factory.mktemp("scan"))
    list(write_scan(scan, files))
    return files.recording


@pytest.fixture
def press(panel, wait_until):
    def press_and_wait(button):
        button.click()
        wait_until(lambda: not panel.workspace.busy)

    return press_and_wait


@pytest.fixture
def tab(panel, wait_until, scan_file):
    panel.workspace.open(scan_file)
    wait_until(lambda: not panel.workspace.busy)
    tab = panel.show_tab("Guidance")
    wait_until(lambda: not panel.workspace.busy)
    return tab


def choose(box, text):
    box.setCurrentIndex(box.findText(text))
    box.activated.emit(box.currentIndex())


def click(view, x, y):
    view.capture()
    view.interactor.SetEventInformation(round(x), round(y))
    for event in ("EnterEvent", "MouseMoveEvent", "LeftButtonPressEvent", "LeftButtonReleaseEvent"):
        view.interactor.InvokeEvent(event)


def click_in_3d(stage, point_mm, from_mm):
    stage.camera_node.SetFocalPoint(*point_mm)
    stage.camera_node.SetPosition(*from_mm)
    stage.camera_node.SetViewUp(0.3, 0.5, 0.8)
    click(stage.three_d_view, 160, 120)


def probe_pose(tab):
    return slicer.util.arrayFromTransformMatrix(tab.display.node("probe").GetParentTransformNode())


def test_a_located_scan_is_followed_frame_by_frame_and_returns_from_a_saved_scene(
    tab, scan, stage, press, wait_until, tmp_path
):
    workspace = tab.workspace
    assert "phantom" in tab.sets.currentText() and tab.targets.currentText() == "transventricular"
    assert tab.display.is_shown("fetus") and not tab.display.is_shown("probe")
    press(tab.locate_button)
    assert "of 80 frames have a pose" in tab.summary.text()
    assert "not yet registered" in tab.readout.tracker.text()
    assert not coloured(stage.three_d_view.capture(), ORANGE).any()

    workspace.show_frame(SETTLED)
    truth_mm = geometry.probe_position(scan.path.image_to_model[SETTLED], SHAPE)
    assert np.linalg.norm(probe_pose(tab)[:3, 3] - truth_mm) < 15
    assert "disagree by" in tab.readout.tracker.text()
    assert all(not thumbnail.pixmap().isNull() for thumbnail in tab.readout.thumbnails)
    choose(tab.targets, "abdomen")
    assert tab.readout.words.text().startswith("Slide")
    tab.export(tmp_path / "poses.csv")
    assert list(read_poses(tmp_path / "poses.csv"))[SETTLED].landmarks == tab.session.estimate.landmarks

    words, before = tab.readout.words.text(), stage.three_d_view.capture()
    assert coloured(before, ORANGE).any() and coloured(before, SKY).any()
    stage.save(tmp_path / "scene.mrb")
    stage.scene.Clear(0)
    assert tab.readout.words.text() == tab.display.probe_label.text == ""
    stage.load(tmp_path / "scene.mrb")
    wait_until(lambda: not workspace.busy)
    assert (tab.targets.currentText(), tab.readout.words.text()) == ("abdomen", words)
    assert np.abs(stage.three_d_view.capture().astype(int) - before).mean() < 0.5

    workspace.set_blind(True)
    assert not coloured(stage.three_d_view.capture(), SKY).any()
    workspace.set_blind(False)
    choose(tab.sets, "Real fetal heads (shipped)")
    wait_until(lambda: not workspace.busy)
    assert "another set" in tab.summary.text() and not tab.display.is_shown("probe")


def test_a_user_makes_a_set_names_a_plane_and_places_the_set_on_the_model(
    tab, scan, stage, press, wait_until, tmp_path
):
    workspace, folder = tab.workspace, tmp_path / "my <b>set"
    tab.own_button.click()
    tab.maker.folder.set(folder)
    press(tab.maker.make_button)
    assert tab.sets.currentText() == folder.name and "Not yet placed" in tab.about_set.text()
    tab.maker.folder.set(tmp_path)
    press(tab.maker.make_button)
    assert "holds other files" in tab.maker.bar.notice.text
    press(tab.locate_button)
    workspace.show_frame(SETTLED)
    assert tab.display.is_shown("probe") and not tab.display.is_shown("fetus")
    tab.maker.name.setText("my plane")
    press(tab.maker.name_button)
    assert tab.readout.words.text() == "On the my plane plane: hold still"

    true_pose, structures_mm = scan.path.image_to_model[SETTLED], Fetus().structures_mm
    model_to_world = pixel_to_world(workspace.display.volume) @ np.linalg.inv(true_pose)
    world_to_view = np.linalg.inv(slicer.util.arrayFromVTKMatrix(stage.slice_view.node.GetXYToRAS()))
    for count, name in enumerate(("cavum", "left ventricle", "right ventricle"), start=1):
        choose(tab.placer.structure, name)
        tab.placer.mark_button.click()
        click(
            stage.slice_view, *geometry.transform_points(world_to_view @ model_to_world, [structures_mm[name]])[0, :2]
        )
        wait_until(lambda count=count: len(tab.placer.pairs) == count, 20)
    choose(tab.placer.structure, "a point that I click on the model")
    tab.placer.mark_button.click()
    scalp_mm = np.array([-30.7, 0, 4])
    click(stage.slice_view, *geometry.transform_points(world_to_view @ model_to_world, [scalp_mm])[0, :2])
    wait_until(lambda: tab.display.is_shown("fetus"), 20)
    assert not tab.display.is_shown("tracked probe"), "it is not in the model's frame yet"
    click_in_3d(stage, scalp_mm, (-300, 0, 4))
    wait_until(lambda: len(tab.placer.pairs) == 4, 20)
    assert tab.placer.pairs[-1][2] == pytest.approx(scalp_mm, abs=2) and not tab.display.is_shown("fetus")
    press(tab.placer.place_button)
    assert tab.sets.currentText() == f"{folder.name}-placed" and not load_set(folder).placed
    assert tab.display.is_shown("fetus") and tab.display.is_shown("probe")
    assert geometry.corner_error_mm(tab.session.target.image_to_model, true_pose, SHAPE) < 10

    stage.save(tmp_path / "scene.mrb")
    stage.scene.Clear(0)
    shutil.rmtree(f"{folder}-placed")
    stage.load(tmp_path / "scene.mrb")
    wait_until(lambda: not workspace.busy)
    assert "neither a landmark set" in tab.session.bar.notice.text
    assert tab.display.is_shown("fetus") and tab.display.is_shown("probe")


def test_a_users_mesh_is_aligned_by_four_clicks(panel, stage, wait_until, tmp_path):
    tab, writer = panel.show_tab("Guidance"), vtk.vtkSTLWriter()
    elsewhere = geometry.rotation_about((1, 2, 3), 100, (40, 0, 9)) @ np.diag([2.0, 2.0, 2.0, 1])
    writer.SetInputData(moved_mesh(phantom_mesh(), np.diag([-1.0, -1, 1, 1]) @ elsewhere))
    writer.SetFileTypeToBinary()
    writer.SetFileName(str(tmp_path / "fetus.stl"))
    writer.Write()
    tab.mesh.file.set(tmp_path / "fetus.stl")
    tab.mesh.file.edit.returnPressed.emit()
    wait_until(lambda: not panel.workspace.busy)
    tab.mesh.align_button.click()
    for name, point_mm in Fetus().skin_points_mm.items():
        wait_until(lambda name=name: name in tab.mesh.notice.text, 20)
        click_in_3d(
            stage, *geometry.transform_points(elsewhere, [point_mm, 6 * point_mm - (0, 0, 5 * min(point_mm[2], 0))])
        )
    wait_until(lambda: "Click" not in tab.mesh.notice.text, 20)
    assert tab.mesh.notice.text.startswith("Aligned")
    assert tab.display.node("fetus").GetPolyData().GetBounds() == pytest.approx(phantom_mesh().GetBounds(), abs=6)
    assert tab.display.is_shown("target")
