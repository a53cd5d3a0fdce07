import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry

SHAPE = (61, 81)
SEEDS = st.integers(0, 10**6)


def some_pose(seed, spacing=(0.5, 0.8)):
    rng = np.random.default_rng(seed)
    return geometry.image_pose(rng.normal(0, 50, 3), Rotation.random(rng=rng).as_matrix(), spacing, SHAPE)


def test_the_probe_is_at_the_top_centre():
    pose = geometry.image_pose([1, 2, 3], np.eye(3), 0.5, SHAPE)
    assert geometry.probe_position(pose, SHAPE) == pytest.approx([1, 2, 3])
    assert geometry.corners(pose, SHAPE).tolist() == [[-19, 2, 3], [21, 2, 3], [21, 32, 3], [-19, 32, 3]]


def test_a_turn_is_right_handed():
    turned = geometry.transform_points(geometry.rotation_about([0, 0, 2], 90, [1, 0, 0]), [[2, 0, 0]])
    assert turned[0] == pytest.approx([1, 1, 0])


@given(SEEDS, st.floats(0, 179))
def test_turning_about_the_probe_changes_the_angle_alone(seed, degrees):
    pose = some_pose(seed)
    turned = geometry.rotation_about([1, 2, 3], degrees, geometry.probe_position(pose, SHAPE)) @ pose
    assert geometry.angle_deg(pose, turned) == pytest.approx(degrees, abs=1e-6)
    assert geometry.position_error_mm(pose, turned, SHAPE) == pytest.approx(0, abs=1e-9)


@given(SEEDS, st.integers(2, 900), st.integers(2, 900))
def test_resizing_keeps_the_centre_and_can_be_undone(seed, rows, columns):
    pose = some_pose(seed)
    resized = geometry.resized_pose(pose, SHAPE, (rows, columns))
    assert geometry.image_centre(resized, (rows, columns)) == pytest.approx(geometry.image_centre(pose, SHAPE))
    assert geometry.corner_error_mm(geometry.resized_pose(resized, (rows, columns), SHAPE), pose, SHAPE) < 1e-9


@given(SEEDS, st.floats(0.5, 2))
def test_a_fit_recovers_the_transform_of_three_points(seed, scale):
    rng = np.random.default_rng(seed)
    truth = geometry.rigid(scale * Rotation.random(rng=rng).as_matrix(), rng.normal(0, 50, 3))
    points = rng.normal(0, 30, (3, 3))
    fitted = geometry.fit_rigid(points, geometry.transform_points(truth, points), scaled=True)
    np.testing.assert_allclose(fitted, truth, atol=1e-6)


@given(SEEDS)
def test_blending_two_turns_gives_the_pose_between(seed):
    pose = some_pose(seed)
    centre = geometry.image_centre(pose, SHAPE)
    turned = np.stack([geometry.rotation_about([1, 0, 1], degrees, centre) @ pose for degrees in (-30, 30)])
    np.testing.assert_allclose(geometry.blend_poses(turned, np.ones(2), SHAPE), pose, atol=1e-9)
    np.testing.assert_allclose(geometry.straightened(pose, SHAPE), pose, atol=1e-9)
