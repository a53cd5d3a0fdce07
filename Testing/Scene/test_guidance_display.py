from dataclasses import replace

import numpy as np
import pytest
from support.pictures import centre_of, coloured, marked_image, white

slicer = pytest.importorskip("slicer")

import vtk
from vtk.util.numpy_support import vtk_to_numpy

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.scene.palette import GREEN, ORANGE, SKY
from USQualityGuidanceLib.scene.three_d.display import GuidanceDisplay
from USQualityGuidanceLib.scene.three_d.fetal_model import aligned_mesh, moved_mesh, phantom_mesh, read_mesh
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.paths import offset_poses

SHAPE = marked_image().shape
POSE = Fetus().plane("transventricular", SHAPE)
SEEN = PoseEstimate(7, 0.5, State.OK, 0.9, (3, 1), POSE)


def points_of(mesh):
    return vtk_to_numpy(mesh.GetPoints().GetData())


def face_the_image(stage, display):
    """As the scanner's screen shows it: the probe on top, and the last column on the right."""
    display.reset_view()
    (_, depth, elevation), centre = geometry.image_axes(POSE).T, geometry.image_centre(POSE, SHAPE)
    stage.camera_node.SetFocalPoint(*centre)
    stage.camera_node.SetPosition(*(centre - 420 * elevation))
    stage.camera_node.SetViewUp(*-depth)
    return stage.three_d_view.capture()


def test_the_image_hangs_below_the_probe_the_right_way_round(stage):
    display = GuidanceDisplay(stage)
    display.show_pose(SEEN, SHAPE, marked_image())
    picture = face_the_image(stage, display)[:200].astype(int)
    block_x, block_y = centre_of(white(picture))
    probe_x, probe_y = centre_of((picture[..., 2] - picture[..., 0] > 80) & ~coloured(picture, SKY))
    assert 0.3 < block_x < 0.4 and 0.35 < block_y < 0.5
    assert probe_x == pytest.approx(0.5, abs=0.03) and probe_y < block_y


@pytest.mark.parametrize("side", [-1, 1])
def test_the_arrow_points_to_the_target(stage, side):
    display, target = GuidanceDisplay(stage), Target("t", offset_poses(POSE, SHAPE, (70 * side, 0, 0, 0, 0, 0)), SHAPE)
    display.show_target(target)
    display.show_pose(SEEN, SHAPE, None, directions_to(target, SEEN, SHAPE))
    assert display.directions_label.text == f"Slide 70 mm {'towards' if side > 0 else 'away from'} the marker"
    picture = face_the_image(stage, display)[45:200].astype(int)
    yellow = (picture[..., 0] - picture[..., 2] > 80) & (picture[..., 1] - picture[..., 2] > 80)
    for mask in (yellow, coloured(picture, GREEN)):
        assert side * (centre_of(mask)[0] - 0.5) > 0.05


def test_a_probe_is_drawn_only_while_the_estimate_holds_its_pose(stage):
    display = GuidanceDisplay(stage)

    def drawn(estimate):
        display.show_pose(estimate, SHAPE, marked_image())
        picture = face_the_image(stage, display)
        return coloured(picture, SKY).any(), coloured(picture, ORANGE).any(), white(picture[:200]).any()

    tracked = offset_poses(POSE, SHAPE, (8, 5, 0, 0, 0, 0))
    assert drawn(replace(SEEN, tracked_image_to_model=tracked)) == (True, True, True)
    assert drawn(SEEN) == (True, False, True)
    assert drawn(PoseEstimate(8, 0.6, State.UNKNOWN, tracked_image_to_model=tracked)) == (False, True, False)
    assert drawn(None) == (False, False, False)


def test_coverage_colours_sparse_landmarks_and_an_unplaced_set_hides_the_fetus(stage):
    display = GuidanceDisplay(stage)
    positions_mm = geometry.transform_points(POSE, [(0, 40, 0), (119, 40, 0)])
    overview = SetOverview("mine", "d", True, False, positions_mm, np.array([0.0, 25.0]), {}, ())
    display.show_set(overview)
    assert display.is_shown("fetus")
    display.show_set(replace(overview, placed=False), coverage=True)
    picture = face_the_image(stage, display)
    assert not display.is_shown("fetus")
    assert centre_of(coloured(picture, SKY))[0] < 0.4 < 0.6 < centre_of(coloured(picture, ORANGE))[0]


def test_a_part_that_the_user_deleted_comes_back(stage):
    display = GuidanceDisplay(stage)
    display.show_pose(SEEN, SHAPE)
    stage.scene.RemoveNode(display.node("probe").GetParentTransformNode())
    stage.scene.RemoveNode(display.node("outline"))
    display.show_pose(SEEN, SHAPE)
    assert display.is_shown("outline")
    pose = slicer.util.arrayFromTransformMatrix(display.node("probe").GetParentTransformNode())
    assert pose == pytest.approx(geometry.probe_to_model(POSE, SHAPE))


def left_hand_marker():
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(-30, 60, -30)
    sphere.Update()
    return sphere.GetOutput()


@pytest.mark.parametrize("suffix", [".stl", ".obj", ".ply", ".vtk", ".vtp"])
@pytest.mark.parametrize("convention", ["LPS", "RAS"])
def test_a_mesh_that_names_its_convention_lands_in_one_place_whatever_is_assumed(stage, tmp_path, suffix, convention):
    model, storage = stage.scene.AddNewNodeByClass("vtkMRMLModelNode"), slicer.vtkMRMLModelStorageNode()
    model.SetAndObservePolyData(left_hand_marker())
    stage.scene.AddNode(storage)
    storage.SetCoordinateSystem(storage.GetCoordinateSystemFromString(convention))
    storage.SetFileName(str(tmp_path / f"hand{suffix}"))
    assert storage.WriteData(model)
    for assumed in ("LPS", "RAS"):
        assert read_mesh(tmp_path / f"hand{suffix}", assumed).GetCenter() == pytest.approx((-30, 60, -30), abs=0.01)


def test_a_mesh_that_names_no_convention_is_lps_unless_the_user_says(tmp_path):
    writer = vtk.vtkSTLWriter()
    writer.SetInputData(left_hand_marker())
    writer.SetFileName(str(tmp_path / "hand.STL"))
    writer.Write()
    assert read_mesh(tmp_path / "hand.STL").GetCenter() == pytest.approx((30, -60, -30), abs=0.01)
    assert read_mesh(tmp_path / "hand.STL", "RAS").GetCenter() == pytest.approx((-30, 60, -30), abs=0.01)


@pytest.mark.parametrize(("name", "cause"), [("notes.obj", "no surface"), ("notes.txt", "must be one of")])
def test_a_file_that_is_no_mesh_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_text("# nothing here\n")
    with pytest.raises(InputError, match=cause):
        read_mesh(tmp_path / name)


def test_four_points_bring_a_mesh_of_another_size_and_frame_onto_the_phantom():
    elsewhere = geometry.rotation_about((1, 2, 3), 100, (40, 0, 9)) @ np.diag([0.1, 0.1, 0.1, 1])
    original, skin_mm = phantom_mesh(), np.array(list(Fetus().skin_points_mm.values()))
    assert np.linalg.norm(points_of(original)[:, None] - skin_mm, axis=2).min(axis=0).max() < 1.5
    theirs, clicked_mm = moved_mesh(original, elsewhere), geometry.transform_points(elsewhere, skin_mm)
    assert np.abs(points_of(aligned_mesh(theirs, clicked_mm)[0]) - points_of(original)).max() < 0.01
    with pytest.raises(UsageError, match="swapped"):
        aligned_mesh(theirs, clicked_mm[[0, 1, 3, 2]])


def test_a_pose_table_gives_back_what_it_was_given():
    fused = replace(SEEN, frame=9, tracked_image_to_model=2 * POSE, disagreement_mm=0.0, disagreement_deg=2.5)
    given = [PoseEstimate(2, None, State.BLANK), SEEN, fused]
    table = PoseTable.of(given)
    assert (table.located, table.at(3), table.at(10)) == (2, None, None)
    for estimate in given:
        np.testing.assert_equal(vars(table.at(estimate.frame)), vars(estimate))
