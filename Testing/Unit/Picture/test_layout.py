import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import FLIPS, Box, Layout, in_plane
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.picture.picture import Picture, gaze_in_frame, heat_in_picture

SHAPE = (120, 160)
boxes = st.builds(Box, st.integers(0, 40), st.integers(0, 30), st.integers(60, 120), st.integers(60, 90))
layouts = st.builds(
    Layout, st.just(SHAPE), boxes, st.sampled_from([1, 0.7, 1.55]), st.booleans(), st.sampled_from(FLIPS)
)


def spot(shape, x, y, radius):
    rows, columns = np.indices(shape)
    return (255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * radius**2))).astype(np.uint8)


def middle_of(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@given(layouts)
def test_a_point_of_the_picture_lies_where_it_did_in_the_frame_and_in_space(layout):
    x, y = layout.box.left + 22, layout.box.top + 17
    pose = np.array([[0.2, 0, 0, 5], [0, 0, -0.2, 6], [0, 0.2, 0, 7], [0, 0, 0, 1]])
    picture = Picture.of(Frame(0, None, spot(SHAPE, x, y, 3), pose), layout)
    assert picture.pixels.shape == layout.shape
    seen = middle_of(picture.pixels)
    assert in_plane(layout.picture_to_frame) @ [*seen, 1] == pytest.approx([x, y], abs=0.1)
    assert picture.image_to_reference @ [*seen, 0, 1] == pytest.approx(pose @ [x, y, 0, 1], abs=0.02)
    assert np.linalg.det(picture.image_to_reference) > 0


@given(layouts, st.floats(-89, 89))
def test_an_outline_keeps_its_points_on_the_way_to_the_picture_and_back(layout, angle_deg):
    roi = Roi(70, 60, 25, 14, angle_deg, anatomy="skull")
    there = layout.roi_in_picture(roi)
    to_image = there.unit_to_image()
    on_circle = np.linalg.solve(to_image[:, :2], (layout.points_in_picture(roi.outline(12)) - to_image[:, 2]).T)
    assert np.linalg.norm(on_circle, axis=0) == pytest.approx(1)
    assert vars(layout.roi_in_frame(there)) == pytest.approx(vars(roi), abs=1e-6)


@given(layouts)
def test_a_gaze_map_peaks_on_the_same_anatomy_in_the_frame(layout):
    gaze = GazeMap(0, Roi(30, 30, 10, 10), spot((120, 160), 50, 40, 6), "")
    in_picture = (np.array([50, 40]) + 0.5) / (160, 120) * layout.shape[::-1] - 0.5
    mapped = gaze_in_frame(gaze, layout)
    assert middle_of(mapped.heat) == pytest.approx(in_plane(layout.picture_to_frame) @ [*in_picture, 1], abs=0.3)
    assert mapped.heat.max() == 255
    assert middle_of(heat_in_picture(mapped.heat, layout)) == pytest.approx([50, 40], abs=0.5)


@pytest.mark.parametrize("text", ["10,20,300,200", " 10, 20, 300, 200 ", "10 20 300 200", "10;20;300;200"])
def test_a_crop_is_read_as_users_type_it(text):
    assert Box.parse(text) == Box.parse((10, 20, 300, 200)) == (10, 20, 300, 200)


@pytest.mark.parametrize("text", ["", "10,20,300", "10,20,-300,200", "1.5,2,300,200", "0,0,4,200", "a,b,c,d"])
def test_a_crop_that_is_none_is_refused(text):
    with pytest.raises(UsageError, match="crop"):
        Box.parse(text)
