import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.layout import Box, Layout
from USQualityGuidanceLib.core.results import Bearing, PoseEstimate, Speaker, TrackerProblem
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.building import choose_landmarks, moved_in_plane
from USQualityGuidanceLib.guidance.directions import directions_from
from USQualityGuidanceLib.guidance.filtering import BeliefFilter, MotionFilter, MotionWatch
from USQualityGuidanceLib.guidance.fusion import TrackerFusion
from USQualityGuidanceLib.guidance.landmarks import fit_placement
from USQualityGuidanceLib.guidance.operator import moved
from USQualityGuidanceLib.guidance.planes import find_wild, half_size_mm, plane_of, pose_of
from USQualityGuidanceLib.guidance.search import Candidates
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.simulation.paths import offset_poses, random_poses, wandering_path

SHAPE = (60, 80)
UPRIGHT = geometry.image_pose((0, 0, 0), np.eye(3), 1.0, SHAPE)
SEEDS = st.integers(0, 10**6)


def some_transform(rng):
    return geometry.rigid(Rotation.random(rng=rng).as_matrix(), rng.normal(0, 100, 3))


@given(SEEDS, st.integers(2, 900), st.integers(2, 900))
def test_a_plane_is_the_same_at_any_resolution(seed, rows, columns):
    pose = some_transform(np.random.default_rng(seed)) @ UPRIGHT
    plane, resized = plane_of(pose, SHAPE), geometry.resized_pose(pose, SHAPE, (rows, columns))
    np.testing.assert_allclose(plane_of(resized, (rows, columns)), plane, atol=1e-9)
    assert (
        geometry.corner_error_mm(pose_of(plane, half_size_mm(plane), (rows, columns)), resized, (rows, columns)) < 1e-6
    )


def test_landmarks_spread_over_orientation_and_not_where_the_probe_lingered():
    lingering = [geometry.rigid(np.eye(3), (0, 0, 0.001 * step)) @ UPRIGHT for step in range(200)]
    turned = [geometry.rotation_about((0, 1, 0), degrees) @ UPRIGHT for degrees in (-40, 40)]
    planes = plane_of(np.array(lingering + turned), SHAPE)
    assert choose_landmarks(planes)[1:] == choose_landmarks(planes, 3)[1:] == [200, 201]
    assert len(set(choose_landmarks(planes, 150))) == 150


@given(SEEDS)
def test_an_image_moved_in_its_plane_shows_each_point_where_its_pose_says(seed):
    rows, columns = np.indices(SHAPE)
    spot = (250 * np.exp(-((rows - 26) ** 2 + (columns - 45) ** 2) / 8)).astype(np.uint8)
    pose = geometry.image_pose((0, 0, 0), np.eye(3), (0.5, 0.9), SHAPE)
    plane = plane_of(pose, SHAPE)
    image, move = moved_in_plane(spot, half_size_mm(plane), np.random.default_rng(seed))
    seen = [np.average(axis, weights=image) for axis in (columns, rows)]
    after = pose_of(move @ plane, half_size_mm(plane), SHAPE)
    assert after @ [*seen, 0, 1] == pytest.approx(pose @ [45, 26, 0, 1], abs=0.1)


def bearing_at(pose, **facts):
    return Bearing(geometry.probe_to_model(pose, SHAPE), **{"speaker": Speaker.IMAGE, "confidence": 0.9} | facts)


def words_for(offset, name="mid", **facts):
    """To a target at this offset, with the probe anywhere."""
    pose = some_transform(np.random.default_rng(0)) @ UPRIGHT
    return directions_from(bearing_at(pose, **facts), Target(name, offset_poses(pose, SHAPE, offset), SHAPE)).words


@pytest.mark.parametrize(
    ("offset", "words"),
    [
        ((0, 0, -8, 0, 0, 0), "Slide 8 mm back"),
        ((0, 0, 0, 20, 0, 0), "Fan the beam 20° forward"),
        ((0, 0, 3, 0, 30, 0), "Rotate 30° clockwise"),
        ((0, 0, 0, 0, 160, 0), "Rotate 20° anticlockwise"),
        ((60, 0, 0, 0, 0, 0), "Slide 60 mm towards the marker"),
        ((20, 15, 1, 0, 0, 40), "On the mid plane: hold still"),
    ],
)
def test_one_move_is_given_and_any_window_or_turn_within_the_plane_will_do(offset, words):
    assert words_for(offset) == words


@pytest.mark.parametrize(
    ("offset_mm", "facts", "holds"),
    [
        (3, {"planes": ("transthalamic", "transventricular")}, True),
        (5, {"planes": ("transthalamic",), "exacting": True}, False),
        (2, {"planes": ("transthalamic",), "exacting": True}, True),
        (9, {"planes": ("transthalamic",)}, False),
        (0, {"planes": ("transcerebellar",)}, False),
        (0, {"planes": ()}, False),
        (0, {"planes": ("transthalamic",), "confidence": 0.4}, False),
        (0, {"speaker": Speaker.TRACKER}, False),
    ],
)
def test_hold_still_needs_the_geometry_and_the_named_plane_to_agree(offset_mm, facts, holds):
    assert ("hold still" in words_for((0, 0, offset_mm, 0, 0, 0), "transthalamic", **facts)) == holds


def test_directions_say_who_speaks_what_is_open_and_nothing_when_unsure():
    ahead = (0, 0, 9, 0, 0, 0)
    assert words_for(ahead, speaker=Speaker.TRACKER) == "By the tracker: Slide 9 mm forward"
    assert words_for(ahead, crown=-1) == "Slide 9 mm forward, towards the neck"
    assert "towards the crown (side open" in words_for(ahead, crown=1, side_open=True)
    assert words_for(ahead, confidence=0.3).startswith("No direction")


def test_the_words_for_a_turn_say_where_the_marker_goes():
    target = Target("", offset_poses(UPRIGHT, SHAPE, (0, 0, 0, 0, -30, 0)), SHAPE)
    assert geometry.corners(target.image_to_model, SHAPE)[1, 2] > 0
    assert directions_from(bearing_at(UPRIGHT, crown=1), target).words.endswith("the marker towards the crown")


def test_the_arrow_of_a_fan_points_where_the_beam_goes():
    goal = offset_poses(UPRIGHT, SHAPE, (0, 0, 0, 20, 0, 0))
    arrow_mm = directions_from(bearing_at(UPRIGHT), Target("", goal, SHAPE)).move.arrow_mm
    assert (arrow_mm[-1] - arrow_mm[0])[2] > 15


@given(SEEDS)
def test_making_each_move_in_turn_reaches_the_plane_without_pressing(seed):
    (pose,) = random_poses(UPRIGHT, SHAPE, 1, np.random.default_rng(seed))
    for _ in range(12):
        way = directions_from(bearing_at(pose), Target("", UPRIGHT, SHAPE))
        if way.move is not None:
            assert (way.move.motion, way.move.axis) != ("slide", 1)
            pose = moved(pose, SHAPE, way.move, way.move.amount)
    assert way.on_target
    assert np.abs(geometry.image_axes(pose)[2, 2]) > np.cos(np.radians(4))


def test_a_stored_table_keeps_what_directions_and_the_view_go_by():
    layout = Layout((90, 120), Box(3, 4, 80, 60), 1.25, True, "ud", 16, 235, True)
    bearing = bearing_at(
        UPRIGHT, speaker=Speaker.TRACKER, planes=("transthalamic",), crown=-1, side_open=True, exacting=True
    )
    estimate = PoseEstimate(4, 0.1, State.COARSE, layout=layout, plane="femur", bearing=bearing)
    table = PoseTable.of([replace(estimate, tracker_problem=TrackerProblem.MIRRORED)])
    (read,) = table
    assert (read.layout, read.plane, read.tracker_problem) == (layout, "femur", TrackerProblem.MIRRORED)
    np.testing.assert_equal(asdict(read.bearing), asdict(bearing))
    assert PoseTable(table.rows[:, :48], table.states).at(4).bearing is None


@pytest.mark.parametrize("wild", [[0, 50, 119], [60, 61, 62]])
@pytest.mark.parametrize("jump_mm", [150, 1e6])
def test_wild_poses_are_found_but_not_a_probe_that_was_put_down_elsewhere(wild, jump_mm):
    planes = plane_of(wandering_path(UPRIGHT, SHAPE, 12, np.random.default_rng(0), fps=10).image_to_model, SHAPE)
    planes[80:, 0] += 100
    planes[wild, 0, 0] += jump_mm
    assert np.flatnonzero(find_wild(planes)).tolist() == wild


def test_directions_load_no_library_that_could_clash_in_slicer():
    code = "import sys, USQualityGuidanceLib.guidance.directions; assert not {'faiss', 'cv2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_registration_ignores_wrong_poses_and_follows_the_fetus():
    rng, fusion = np.random.default_rng(1), TrackerFusion()
    path, model_to_reference = wandering_path(UPRIGHT, SHAPE, 20, rng, fps=10), some_transform(rng)
    for index, (time_s, pose) in enumerate(zip(path.times_s, path.image_to_model, strict=True)):
        assert (fusion.reference_to_model is None) == (index < 12)
        seen = plane_of(pose, SHAPE) + rng.normal(0, 30 if index % 5 == 0 else 2, (3, 3))
        fusion.add(time_s, plane_of(model_to_reference @ pose, SHAPE), seen, 1.0)
        if index % 100 == 99:
            assert geometry.corner_error_mm(fusion.reference_to_model @ model_to_reference @ pose, pose, SHAPE) < 1.5
            model_to_reference[0, 3] += 20


def test_poses_that_agree_on_nothing_give_no_registration():
    rng, fusion = np.random.default_rng(2), TrackerFusion()
    for index in range(60):
        fusion.add(index / 10, *(plane_of(some_transform(rng) @ UPRIGHT, SHAPE) for _ in range(2)), 1.0)
    assert fusion.reference_to_model is None


MIDLINE = geometry.rigid(np.diag([1.0, -1.0, 1.0]), (0, 60, 0))


def fused(seen_from, mirror=None, ranges=(15, 6, 25, 20, 46, 26)):
    """After 6 s in which the images say `seen_from(pose)`, a little wrongly, of each tracked pose."""
    rng, fusion = np.random.default_rng(4), TrackerFusion(mirror)
    path, model_to_reference = wandering_path(UPRIGHT, SHAPE, 6, rng, fps=10, ranges=ranges), some_transform(rng)
    for time_s, pose in zip(path.times_s, path.image_to_model, strict=True):
        seen = plane_of(seen_from(pose), SHAPE) + rng.normal(0, 1.2, (3, 3))
        fusion.add(time_s, plane_of(model_to_reference @ pose, SHAPE), seen, 0.9)
    return fusion


@pytest.mark.parametrize("mirror", [None, MIDLINE])
@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (np.eye(4), None),
        (geometry.rigid(np.diag([-1.0, 1, -1]), (SHAPE[1] - 1, 0, 0)), TrackerProblem.MIRRORED),
        (geometry.rigid(np.eye(3), (25, 0, 15)), TrackerProblem.CALIBRATION),
        (geometry.rotation_about((0, 0, 1), 40, (40, 30, 0)), TrackerProblem.CALIBRATION),
        (np.diag([1.7, 1.7, 1.7, 1]), TrackerProblem.CALIBRATION),
    ],
)
def test_a_mirrored_image_or_a_wrong_calibration_is_reported_and_not_registered(fault, problem, mirror):
    fusion = fused(lambda pose: pose @ fault, mirror)
    assert fusion.problem == problem
    assert (fusion.reference_to_model is None) == (problem is not None)


@pytest.mark.parametrize("side", [np.eye(4), MIDLINE])
def test_motion_out_of_the_plane_settles_the_side_of_a_head_and_motion_within_it_does_not(side):
    fusion = fused(lambda pose: side @ pose, MIDLINE)
    assert (fusion.side_open, fusion.problem) == (False, None)
    assert fusion.side == pytest.approx(side)
    assert fused(lambda pose: side @ pose, MIDLINE, ranges=(15, 6, 0, 0, 0, 26)).side_open


def test_the_motion_filter_calms_noise_without_lag_and_follows_a_jump():
    truth = np.outer(np.arange(200) / 30, np.full(11, 5.0))
    noisy = truth + np.random.default_rng(3).normal(0, 2, truth.shape)
    motion = MotionFilter(noisy[0], width_mm=100)
    errors = (np.array([motion.update(pose, 1 / 30) for pose in noisy[1:]]) - truth[1:])[60:]
    assert errors.std() < 1.2
    assert abs(errors.mean()) < 0.3
    assert motion.update(truth[-1] + 40, 1 / 30) == pytest.approx(truth[-1] + 40)


def test_a_probe_is_moving_while_it_glides_but_not_at_rest_nor_after_a_cut():
    watch, places_mm = MotionWatch(), [*[0] * 6, 2, 4, 6, *[8] * 12, 40]
    moving = [watch.is_moving(np.full((3, 3), mm / 3), index / 10) for index, mm in enumerate(places_mm)]
    assert moving[3:9] == [True, False, False, False, True, True]
    assert moving[-3:] == [False] * 3


def test_the_belief_keeps_to_its_place_against_a_lookalike_but_not_against_clear_evidence():
    def found(places_mm, distances):
        return Candidates(np.arange(2), np.array(distances), np.outer(places_mm, np.eye(11)[0]), None, 1.0)

    belief = BeliefFilter(width_mm=50)
    belief.update(found([0, 2], [0.3, 0.4]))
    assert belief.update(found([80, 1], [0.3, 0.4])).argmax() == 1
    assert belief.update(found([80, 1], [0.1, 1.5])).argmax() == 0


@pytest.mark.parametrize(
    ("points", "cause"), [([[0, 0, 0], [9, 0, 0]], "three or more"), ([[0, 0, 0], [9, 0, 0], [50, 0.1, 0]], "one line")]
)
def test_points_that_leave_the_placement_open_are_refused(points, cause):
    with pytest.raises(UsageError, match=cause):
        fit_placement(points, points)
