"""Guidance on real heads, which needs the public data."""

import csv
from functools import cache

import cv2
import numpy as np
import pytest

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.descriptor import Reads
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.simulation.paths import offset_poses, wandering_path
from USQualityGuidanceLib.simulation.reslice import Volume

SHAPE = (96, 128)
head_volume = cache(Volume.load)


@pytest.fixture(scope="module")
def shipped():
    return open_locator(threads=1)


@pytest.fixture
def volume(public_data):
    return head_volume(public_data / "fetal_head_volumes" / "22w.nrrd")


def stills(public_data, plane, count):
    return [cv2.imread(str(path), 0) for path in sorted((public_data / "fetal_planes" / plane).iterdir())[::5][:count]]


def alone(locator, pixels):
    locator.reset()
    return locator.push(Frame(0, None, pixels))


def holds(locator, name, estimate):
    way = directions_to(locator.landmarks.target(name), estimate, ())
    return way is not None and "hold still" in way.words


@pytest.mark.parametrize("planes", [("transventricular", "transcerebellar"), ("transcerebellar", "transventricular")])
def test_a_sonographers_plane_gets_hold_still_for_its_own_target_alone(shipped, public_data, planes):
    estimates = [alone(shipped, pixels) for pixels in stills(public_data, planes[0], 15)]
    own, other = (sum(holds(shipped, name, estimate) for estimate in estimates) for name in planes)
    assert own >= 10
    assert other <= 1


def test_a_slice_far_from_the_plane_is_led_to_the_crown_and_its_side_is_open(shipped, volume):
    low = offset_poses(volume.central_plane(SHAPE), SHAPE, (0, 0, -10, 0, 0, 0))
    way = directions_to(shipped.landmarks.target("transventricular"), alone(shipped, volume.render(low, SHAPE)), SHAPE)
    assert "towards the crown (side open" in way.words
    assert way.distance_mm == pytest.approx(17, abs=5)


@pytest.mark.parametrize("zoom", [0.7, 1.25])
def test_zoom_does_not_move_the_anatomy(shipped, public_data, zoom):
    moved_mm = []
    for pixels in stills(public_data, "transventricular", 9):
        rows, columns = pixels.shape
        zoomed = cv2.warpAffine(pixels, cv2.getRotationMatrix2D((columns / 2, rows / 2), 0, zoom), (columns, rows))
        before, after = (alone(shipped, each).image_to_model for each in (pixels, zoomed))
        moved_mm.append(np.linalg.norm((before - after) @ (columns / 2, rows / 2, 0, 1)))
    assert np.median(moved_mm) <= 3


def test_another_part_of_the_body_gets_its_planes_coarse_pose(public_data, shipped, tmp_path):
    estimates = [alone(shipped, pixels) for pixels in stills(public_data, "femur", 5)]
    assert sum((estimate.state, estimate.plane) == (State.COARSE, "femur") for estimate in estimates) >= 4
    number = next(number for number, estimate in enumerate(estimates) if estimate.state is State.COARSE)
    cv2.imwrite(str(source := tmp_path / "femur.png"), stills(public_data, "femur", 5)[number])
    assert main(["locate", str(source), "--target", "transthalamic", "--out", str(tmp_path / "out")]) == 0
    with open(tmp_path / "out" / "directions.csv", newline="", encoding="utf-8-sig") as file:
        assert [row["directions"] for row in csv.DictReader(file)] == ["This looks like the femur: find the head first"]
    femur, estimate = shipped.landmarks.coarse_planes["femur"], estimates[number]
    centre_mm = geometry.image_centre(*estimate.of_picture(estimate.image_to_model, ()))
    assert centre_mm == pytest.approx(geometry.image_centre(femur.image_to_model, femur.shape), abs=0.5)


@pytest.mark.parametrize("side", [1, -1])
def test_the_tracker_settles_which_side_of_the_head_the_probe_is_on(shipped, volume, side):
    path = wandering_path(volume.central_plane(SHAPE), SHAPE, 4, np.random.default_rng(1), fps=10)
    model_to_reference = np.diag([side, 1, 1, 1.0])
    shipped.reset()
    for index, pose in enumerate(path.image_to_model):
        estimate = shipped.push(Frame(index, index / 10, volume.render(pose, SHAPE), model_to_reference @ pose))
    assert (estimate.bearing.side_open, estimate.tracker_problem) == (False, None)
    assert np.sign(estimate.bearing.probe_to_model[0, 3]) == -side
    assert estimate.disagreement_mm < 10


def test_a_heads_own_landmarks_serve_at_another_depth(volume):
    centre = volume.central_plane(SHAPE)
    path = wandering_path(centre, SHAPE, 4, np.random.default_rng(2), fps=10, turn_s=0.7)
    images = [volume.render(pose, SHAPE) for pose in path.image_to_model]
    own = usqg.landmarks(ArrayRecording(images, fps=10, image_to_reference=list(path.image_to_model)))
    deeper = volume.central_plane(SHAPE, 135)
    (estimate,) = usqg.locate(volume.render(deeper, SHAPE), own)
    assert own.reads is Reads.HEAD
    assert geometry.corner_error_mm(estimate.image_to_model, deeper, SHAPE) < 8
