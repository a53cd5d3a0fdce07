import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.simulation.gaze import simulate_gaze
from USQualityGuidanceLib.simulation.paths import HEAD_RANGES, Phase, Timing, hand_path, wandering_path

SHAPE = (96, 128)
TARGET = geometry.image_pose((4, 5, 6), geometry.rotation_about((1, 2, 3), 70)[:3, :3], 0.8, SHAPE)
RNGS = st.integers(0, 2**31).map(np.random.default_rng)


@given(RNGS)
def test_a_hand_searches_off_the_plane_then_holds_it_and_freezes(rng):
    path = hand_path(TARGET, SHAPE, rng)
    phases, error_mm = np.array(path.phases), geometry.corner_error_mm(path.image_to_model, TARGET, SHAPE)
    assert [int(np.sum(phases == phase)) for phase in Phase] == [150, 120, 120, 30]
    assert error_mm[phases == Phase.SEARCH].min() > 7
    assert error_mm[phases == Phase.SETTLED].max() < 2.5
    step_mm = geometry.corner_error_mm(path.image_to_model[1:], path.image_to_model[:-1], SHAPE)
    assert step_mm[:389].min() > 0, "a hand is never quite still"
    assert step_mm.max() < 2.5
    assert not step_mm[389:].any()


def test_a_path_may_be_settled_from_its_first_frame():
    path = hand_path(TARGET, SHAPE, np.random.default_rng(0), Timing(0, 0, 2, 0))
    assert set(path.phases) == {Phase.SETTLED}
    assert geometry.corner_error_mm(path.image_to_model, TARGET, SHAPE).max() < 2.5


@given(st.floats(1, 3600))
def test_a_timing_fits_any_duration(duration_s):
    timing = Timing().lasting(duration_s)
    assert sum(vars(timing).values()) == pytest.approx(duration_s)
    assert 0 < timing.frozen_s <= 2


@given(RNGS)
def test_a_wandering_path_fills_its_ranges_and_stays_within_them(rng):
    poses = wandering_path(TARGET, SHAPE, 120, rng, fps=2).image_to_model
    axes = geometry.image_axes(TARGET)
    shifts = (geometry.image_centre(poses, SHAPE) - geometry.image_centre(TARGET, SHAPE)) @ axes
    turns = Rotation.from_matrix(axes.T @ geometry.image_axes(poses)).as_rotvec(degrees=True)
    shares = np.hstack([shifts, turns]) / HEAD_RANGES
    assert np.abs(shares).max() <= 1
    assert shares.std(axis=0).min() > 0.35


def test_gaze_rests_on_the_structure_in_view_and_blinks():
    rng = np.random.default_rng(0)
    path = hand_path(TARGET, SHAPE, rng, Timing(0, 0, 40, 0))
    in_view_and_not = geometry.transform_points(TARGET, [(100, 20, 0), (20, 70, 40)])
    gaze = simulate_gaze(path, SHAPE, in_view_and_not, rng)
    assert 0 < np.isnan(gaze[:, 0]).mean() < 0.1
    assert np.mean(np.linalg.norm(gaze - (100, 20), axis=1) < 8) > 0.75
