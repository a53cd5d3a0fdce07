import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.paths import offset_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

SHAPE = (240, 320)
FAN = Look(CURVILINEAR)


@pytest.fixture(scope="module")
def phantom():
    return Phantom(seed=3, age_weeks=26)


def grey_at(phantom, plane, point_mm):
    pose = phantom.fetus.plane(plane, SHAPE)
    column, row, _ = geometry.transform_points(np.linalg.inv(pose), [point_mm])[0].round().astype(int)
    return phantom.render(pose, SHAPE, FAN)[row - 1 : row + 2, column - 1 : column + 2].mean()


@given(st.integers(0, 10**6), st.floats(20, 28))
def test_each_standard_plane_passes_through_its_structures(seed, age_weeks):
    fetus = Fetus(seed, age_weeks)
    for plane, names in {
        "transventricular": ["cavum", "right ventricle"],
        "transthalamic": ["cavum", "thalami"],
        "transcerebellar": ["cavum", "cerebellum", "cisterna magna"],
        "abdomen": ["stomach", "umbilical vein", "spine"],
        "heart": ["heart"],
        "femur": ["left femur"],
    }.items():
        pose = fetus.plane(plane, SHAPE)
        places = geometry.transform_points(np.linalg.inv(pose), [fetus.structures_mm[name] for name in names])
        assert np.abs(places[:, 2] * geometry.pixel_spacing_mm(pose)[0]).max() < 4
        assert (places[:, :2] > 40).all() and (places[:, :2] < (280, 200)).all()


def test_fluid_is_dark_and_bone_is_bright(phantom):
    where = phantom.fetus.structures_mm
    assert grey_at(phantom, "transventricular", where["cavum"]) < 20
    assert grey_at(phantom, "abdomen", where["stomach"]) < 20
    assert grey_at(phantom, "abdomen", where["stomach"] * (-1, 1, 1)) > 50, "the liver, on the right"
    assert grey_at(phantom, "transcerebellar", where["cerebellum"]) > 70
    assert grey_at(phantom, "femur", where["left femur"]) > 150


def test_the_skull_in_the_image_is_as_wide_as_the_head(phantom):
    pose = phantom.fetus.plane("transthalamic", SHAPE)
    profile = phantom.render(pose, SHAPE, FAN)[:, 155:165].mean(axis=1)
    width_mm = (150 + profile[150:].argmax() - profile[:90].argmax()) * geometry.pixel_spacing_mm(pose)[1]
    assert width_mm == pytest.approx(2 * phantom.fetus.head_radii_mm[0], abs=4)


def test_the_femur_casts_a_shadow_away_from_the_probe(phantom):
    pose = phantom.fetus.plane("femur", SHAPE)
    from_above = phantom.render(pose, SHAPE)
    from_below = phantom.render(offset_poses(pose, SHAPE, (0, 0, 0, 180, 0, 0)), SHAPE)[::-1]
    beneath = np.s_[130:140, 140:180]
    assert from_above[beneath].mean() < 0.6 * from_below[beneath].mean()


def test_speckle_moves_with_the_tissue(phantom):
    pose = phantom.fetus.plane("abdomen", SHAPE)

    def speckle(offset, columns):
        frame = phantom.render(offset_poses(pose, SHAPE, offset), SHAPE).astype(float)
        return (frame - ndimage.gaussian_filter(frame, 2))[160:185, columns : columns + 40].ravel()

    still, slide = speckle(np.zeros(6), 130), (12 * geometry.pixel_spacing_mm(pose)[0], 0, 0, 0, 0, 0)
    assert np.corrcoef(still, speckle(slide, 118))[0, 1] > 0.9
    assert np.corrcoef(still, speckle(slide, 130))[0, 1] < 0.3
    assert np.corrcoef(still, speckle((0, 0, 3, 0, 0, 0), 130))[0, 1] < 0.3


@pytest.mark.parametrize(("seed", "age_weeks", "length_mm"), [(0, 20, 165), (7, 28, 250)])
def test_the_body_is_one_piece_of_its_ages_length_with_its_organs_inside(seed, age_weeks, length_mm):
    fetus = Fetus(seed, age_weeks)
    field, index_to_model = fetus.skin(1.5)
    assert ndimage.label(field < 0, np.ones((3, 3, 3)))[1] == 1
    heights_mm = geometry.transform_points(index_to_model, np.argwhere(field < 0))[:, 2]
    assert np.ptp(heights_mm) == pytest.approx(length_mm, rel=0.1)
    organs = [point for name, point in fetus.structures_mm.items() if name != "nose"]
    indices = geometry.transform_points(np.linalg.inv(index_to_model), organs).round().astype(int)
    assert (field[tuple(indices.T)] < 0).all()


def test_the_seed_changes_the_posture():
    first, again, other = (Fetus(seed).structures_mm["left femur"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.linalg.norm(first - other) > 1


def test_an_age_or_a_plane_that_the_phantom_lacks_is_refused():
    with pytest.raises(UsageError, match="20 to 28 weeks"):
        Fetus(0, 34)
    with pytest.raises(UsageError, match="It has: transventricular"):
        Fetus().plane("kidney", SHAPE)
