import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.guidance.building import choose_landmarks, moved_in_plane
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.filtering import BeliefFilter, MotionFilter
from USQualityGuidanceLib.guidance.fusion import TrackerFusion
from USQualityGuidanceLib.guidance.landmarks import fit_placement
from USQualityGuidanceLib.guidance.operator import moved
from USQualityGuidanceLib.guidance.planes import half_size_mm, plane_of, pose_of
from USQualityGuidanceLib.guidance.search import Candidates
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.simulation.paths import random_poses, wandering_path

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


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (geometry.rigid(np.eye(3), (12, 0, 0)), "Slide 12 mm towards the marker"),
        (geometry.rigid(np.eye(3), (0, 0, -8)), "Slide 8 mm back"),
        (geometry.rigid(np.eye(3), (0, 5, 0)), "Press 5 mm deeper"),
        (geometry.rotation_about((1, 0, 0), 20), "Fan the beam 20° forward"),
        (geometry.rotation_about((0, 1, 0), 30), "Rotate 30° clockwise"),
        (geometry.rotation_about((0, 0, 1), -15), "Rock the beam 15° towards the marker"),
        (geometry.rotation_about((0, 1, 0), 160), "Rotate 20° anticlockwise"),
        (geometry.rigid(np.eye(3), (1, 0, 1)), "On the mid plane: hold still"),
    ],
)
def test_each_motion_has_its_words_wherever_the_probe_is(change, words):
    anywhere = some_transform(np.random.default_rng(0))
    assert directions_to(Target("mid", anywhere @ change @ UPRIGHT, SHAPE), anywhere @ UPRIGHT, SHAPE).words == words


@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 0, 1)])
def test_the_arrow_of_a_tilt_points_where_the_beam_goes(axis):
    goal = geometry.rotation_about(axis, 20) @ UPRIGHT
    (move,) = directions_to(Target("", goal, SHAPE), UPRIGHT, SHAPE).moves
    beam = geometry.image_centre(goal, SHAPE) - geometry.image_centre(UPRIGHT, SHAPE)
    assert (move.arrow_mm[-1] - move.arrow_mm[0]) @ beam > 0.95 * np.linalg.norm(beam) * 17


@given(SEEDS)
def test_making_the_first_move_again_and_again_reaches_the_target(seed):
    (pose,) = random_poses(UPRIGHT, SHAPE, 1, np.random.default_rng(seed))
    for _ in range(15):
        for move in directions_to(Target("", UPRIGHT, SHAPE), pose, SHAPE).moves[:1]:
            pose = moved(pose, SHAPE, move, move.amount)
    assert geometry.position_error_mm(pose, UPRIGHT, SHAPE) <= 3
    assert geometry.angle_deg(pose, UPRIGHT) <= 5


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


def test_the_motion_filter_calms_noise_without_lag_and_follows_a_jump():
    truth = np.outer(np.arange(200) / 30, np.full(11, 5.0))
    noisy = truth + np.random.default_rng(3).normal(0, 2, truth.shape)
    motion = MotionFilter(noisy[0], width_mm=100)
    errors = (np.array([motion.update(pose, 1 / 30) for pose in noisy[1:]]) - truth[1:])[60:]
    assert errors.std() < 1.2
    assert abs(errors.mean()) < 0.3
    assert motion.update(truth[-1] + 40, 1 / 30) == pytest.approx(truth[-1] + 40)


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
