import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.sweeps import SHAPE, phantom, scan, sweep, write_sweep

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.descriptor import PHANTOM
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.operator import follow_directions, plane_error
from USQualityGuidanceLib.guidance.search import LandmarkSearch
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.poses import read_poses
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.guidance.locating import locate_recording, open_locator
from USQualityGuidanceLib.simulation.paths import offset_poses
from USQualityGuidanceLib.simulation.reslice import Volume


@pytest.fixture(scope="module")
def shipped():
    return {name: open_locator(name, threads=1) for name in ("head", "phantom")}


@pytest.fixture
def locator(shipped):
    shipped["phantom"].reset()
    return shipped["phantom"]


@pytest.fixture(scope="module")
def own_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v1.2")
    source = write_sweep(folder / "sweep.mha", sweep(1, 150, 0.5))
    assert main(["landmarks", source, "--out", str(folder / "set"), "--count", "60", "--target", "My plane=7"]) == 0
    return folder / "set"


def errors_mm(estimates, frames):
    poses = np.array([estimate.image_to_model for estimate in estimates])
    return geometry.corner_error_mm(poses, np.array([frame.image_to_reference for frame in frames]), SHAPE)


def test_a_set_lists_the_poses_of_the_frames_it_was_made_from(own_set):
    with open(own_set / "landmarks.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    truths = np.array([frame.image_to_reference for frame in sweep(1, 150, 0.5)])
    assert [row["id"] for row in rows] == [str(number) for number in range(60)]
    for row in rows:
        pose = np.array(row["image_to_model"].split(), float).reshape(4, 4)
        assert geometry.corner_error_mm(truths, pose, SHAPE).min() < 0.01
    loaded = load_set(own_set)
    assert loaded.target("my plane").image_to_model == pytest.approx(truths[7], abs=1e-4)
    assert loaded.thumbnail(3).shape == SHAPE
    assert loaded.simulated
    assert cv2.imread(str(own_set / "coverage.png")).std() > 5


def test_an_untracked_scan_is_located_on_the_users_own_set(own_set, tmp_path):
    source = write_sweep(tmp_path / "query.mha", sweep(2), tracked=False)
    out = tmp_path / "out"
    assert main(["locate", source, "--out", str(out), "--landmarks", str(own_set), "--target", "my plane"]) == 0
    poses = list(read_poses(out / "poses.csv"))
    assert {(pose.state, len(set(pose.landmarks))) for pose in poses} == {(State.OK, 10)}
    assert np.median(errors_mm(poses, sweep(2))) < 6
    assert len((out / "directions.csv").read_text(encoding="utf-8").splitlines()) == 41


def test_a_pose_depends_on_neither_later_frames_nor_the_tracker(locator):
    whole = [locator.push(frame) for frame in sweep(2)]
    early = usqg.locate([frame.pixels for frame in sweep(2)[:20]], locator.landmarks, fps=10)
    np.testing.assert_allclose(early[-1].image_to_model, whole[19].image_to_model, atol=0.01)


@pytest.mark.parametrize("shape", [(784, 1008), (300, 300), (60, 80)])
def test_any_resolution_gives_the_same_place(locator, shape):
    frame = sweep(2)[0]
    pixels = cv2.resize(frame.pixels, shape[::-1], interpolation=cv2.INTER_AREA if shape[0] < 96 else cv2.INTER_CUBIC)
    pose = locator.push(Frame(0, None, pixels)).image_to_model
    assert geometry.corner_error_mm(geometry.resized_pose(pose, shape, SHAPE), frame.image_to_reference, SHAPE) < 7


def test_blank_doppler_and_unfamiliar_frames_get_a_state_and_no_pose(locator):
    noise = np.random.default_rng(0).integers(0, 255, SHAPE, np.uint8)
    frames = [Frame(0, None, 0 * noise), replace(sweep(2)[0], doppler=True), Frame(2, None, noise)]
    answers = [(pose.state, pose.image_to_model, pose.confidence) for pose in map(locator.push, frames)]
    assert answers == [(State.BLANK, None, 0), (State.DOPPLER, None, 0), (State.UNKNOWN, None, 0)]


def test_the_tracked_probe_appears_only_once_registered_and_a_freeze_does_not_move_it(locator):
    model_to_reference = geometry.rotation_about((1, 2, 3), 70, (200, 0, -90))
    frames = [replace(frame, image_to_reference=model_to_reference @ frame.image_to_reference) for frame in sweep(2)]
    poses = [locator.push(frame) for frame in frames]
    assert all(pose.tracked_image_to_model is None and pose.disagreement_mm is None for pose in poses[:10])
    assert geometry.corner_error_mm(poses[-1].tracked_image_to_model, sweep(2)[-1].image_to_reference, SHAPE) < 5
    assert poses[-1].disagreement_mm < 8
    before = locator.reference_to_model
    for frame in frames:
        locator.push(replace(frame, time_s=frame.time_s + 4, pixels=frames[-1].pixels))
    assert locator.reference_to_model is before


def test_following_the_directions_reaches_the_plane(locator):
    target = locator.landmarks.target("transventricular")
    start = offset_poses(target.image_to_model, SHAPE, (12, -4, -20, 15, 35, -20))
    *_, (end, _) = follow_directions(scan, locator, target, start, np.random.default_rng(0))
    offset_mm, tilt_deg = plane_error(end, target)
    assert offset_mm <= 5
    assert tilt_deg <= 10


def test_the_tracker_goes_on_guiding_while_the_image_is_unknown(locator):
    target, noise = locator.landmarks.target("transventricular"), np.random.default_rng(0).integers(0, 255, SHAPE, "u1")
    *_, seen = map(locator.push, sweep(2))
    below = offset_poses(target.image_to_model, SHAPE, (0, 0, -20, 0, 0, 0))
    unknown, much_later = (locator.push(Frame(40, time_s, noise, below)) for time_s in (4.5, 90))
    assert (seen.bearing.speaker, unknown.image_to_model) == ("image", None)
    way = directions_to(target, unknown, SHAPE)
    assert way.words.startswith("By the tracker: Slide")
    assert way.move.amount == pytest.approx(20, abs=4)
    assert directions_to(target, much_later, SHAPE).move is None


def test_wild_poses_are_left_out_and_listed(tmp_path, capsys):
    frames, far = list(sweep(1, 150, 0.5)[:120]), geometry.rigid(np.eye(3), (4e5, 0, 0))
    for index in (5, 60, 61):
        frames[index] = replace(frames[index], image_to_reference=far @ frames[index].image_to_reference)
    source = write_sweep(tmp_path / "wild.mha", frames)
    assert main(["landmarks", source, "--out", str(tmp_path / "set"), "--count", "20"]) == 0
    assert "wild.mha: 3 left out, with a pose far from those around it: frames 5, 60, 61" in capsys.readouterr().out
    assert np.abs(load_set(tmp_path / "set").positions_mm).max() < 100


def test_sweeps_that_share_no_reference_frame_are_refused_by_name(tmp_path, capsys):
    elsewhere = geometry.rotation_about((1, 2, 3), 20, (90, 0, 200))
    moved = [replace(frame, image_to_reference=elsewhere @ frame.image_to_reference) for frame in sweep(2)]
    first = write_sweep(tmp_path / "first.mha", sweep(1, 150, 0.5)[::3])
    words = ["--out", str(tmp_path / "set"), "--count", "40"]
    assert main(["landmarks", first, write_sweep(tmp_path / "moved.mha", moved), *words]) == 1
    assert f"moved.mha: shares no Reference frame with {first}" in capsys.readouterr().err
    assert main(["landmarks", first, write_sweep(tmp_path / "same.mha", sweep(2)), *words]) == 0


def test_point_pairs_place_a_set_and_its_targets(own_set, tmp_path):
    (tmp_path / "pairs.csv").write_text(
        "My points\nSet X;Set Y;Set Z;Model X;Model Y;Model Z\n0;0;0;5,5;0;0\n10;0;0;5,5;10;0\n\n0;20;0;-14,5;0;0\n"
    )
    words = ["--place", str(tmp_path / "pairs.csv"), "--target", "other=4", "--out", str(tmp_path / "placed")]
    assert main(["landmarks", str(own_set), *words]) == 0
    set_to_model = geometry.rigid([[0, -1, 0], [1, 0, 0], [0, 0, 1]], (5.5, 0, 0))
    before, after = load_set(own_set), load_set(tmp_path / "placed")
    assert (before.placed, after.placed) == (False, True)
    np.testing.assert_allclose(after.target("other").image_to_model, set_to_model @ before.image_to_model[4], atol=1e-3)
    assert main(["landmarks", str(tmp_path / "placed"), *words]) == 0
    np.testing.assert_allclose(load_set(tmp_path / "placed").image_to_model, after.image_to_model, atol=1e-3)
    old, new = (usqg.locate(sweep(2)[0].pixels, each)[0].image_to_model for each in (before, after))
    assert geometry.corner_error_mm(new, set_to_model @ old, SHAPE) < 0.05


@pytest.mark.parametrize(
    ("file", "change", "status", "cause"),
    [
        ("set.json", lambda old: json.dumps({**json.loads(old), "stamp": "0"}).encode(), 2, "other weights"),
        ("set.json", lambda old: json.dumps({**json.loads(old), "format_version": 99}).encode(), 1, "newer"),
        ("descriptors.safetensors", lambda old: old[:999], 1, "damaged"),
        ("landmarks.csv", lambda old: b"".join(old.splitlines(keepends=True)[:-1]), 1, "lists 59 landmarks"),
    ],
)
def test_a_set_that_does_not_fit_is_refused(own_set, tmp_path, capsys, file, change, status, cause):
    changed = shutil.copytree(own_set, tmp_path / "set")
    (changed / file).write_bytes(change((changed / file).read_bytes()))
    source = str(own_set.parent / "sweep.mha")
    assert main(["locate", source, "--out", str(tmp_path), "--landmarks", str(changed)]) == status
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "poses.csv").exists()


def test_a_set_outlives_the_shipped_model_that_made_it(own_set, tmp_path):
    kept = shutil.copytree(own_set, tmp_path / "set")
    facts = json.loads((kept / "set.json").read_bytes())
    (kept / "set.json").write_text(json.dumps({**facts, "model": "no longer shipped"}))
    assert main(["landmarks", str(kept), "--target", "new=1", "--out", str(tmp_path / "edited")]) == 0
    shutil.rmtree(kept)
    assert usqg.locate(sweep(2)[0].pixels, tmp_path / "edited")[0].state == State.OK


def test_landmarks_from_an_untracked_file_are_refused(tmp_path, capsys):
    source = write_sweep(tmp_path / "plain.mha", sweep(2)[:3], tracked=False)
    assert main(["landmarks", source, "--out", str(tmp_path / "set")]) == 1
    assert "plain.mha: has no tracked images" in capsys.readouterr().err


def test_frozen_and_blank_frames_become_no_landmarks_and_one_landmark_still_works(tmp_path):
    first, second, third = sweep(1, 150, 0.5)[:30:10]
    poses = [frame.image_to_reference for frame in (first, second, third)]
    made = usqg.landmarks(
        ArrayRecording([first.pixels] * 2 + [0 * third.pixels], fps=9, image_to_reference=poses), tmp_path
    )
    assert len(made) == 1
    assert errors_mm(usqg.locate(first.pixels, tmp_path), [first]) < 3


def test_margins_and_a_clock_around_the_ultrasound_cost_no_accuracy():
    def on_screen(frames):
        screens = [np.pad(frame.pixels, ((40, 56), (96, 32)), constant_values=30) for frame in frames]
        for number, screen in enumerate(screens):
            screen[4:8, 4:16] = 255 * (number % 2)
        poses = [frame.image_to_reference @ geometry.rigid(np.eye(3), (-96, -40, 0)) for frame in frames]
        return ArrayRecording(screens, fps=10, image_to_reference=poses)

    made = usqg.landmarks(on_screen(sweep(1, 150, 0.5)), count=60, crop=(96, 40, 128, 96))
    back = geometry.rigid(np.eye(3), (96, 40, 0))
    poses = [
        replace(pose, image_to_model=pose.image_to_model @ back)
        for pose in usqg.locate(on_screen(sweep(2)), made, crop="96,40,128,96")
    ]
    assert np.median(errors_mm(poses, sweep(2))) < 6


def test_the_shipped_head_set_holds_no_images_and_lies_in_the_models_head(shipped):
    head = shipped["head"].landmarks
    assert head.thumbnail(0) is None
    for name, target in head.targets.items():
        on_model = phantom().fetus.plane(name, target.shape, 105)
        assert geometry.corner_error_mm(target.image_to_model, on_model, target.shape) < 9


def test_a_real_head_is_found_whichever_way_the_probe_is_held(shipped, public_data):
    volume = Volume.load(public_data / "fetal_head_volumes" / "22w.nrrd")
    pixels = volume.render(volume.central_plane(SHAPE), SHAPE)
    one, other = locate_recording(ArrayRecording([pixels, pixels[:, ::-1]]), shipped["head"])
    corners = geometry.corners(other.image_to_model, SHAPE)[[1, 0, 3, 2]]
    np.testing.assert_allclose(corners, geometry.corners(one.image_to_model, SHAPE), atol=1)
    assert np.linalg.norm(geometry.image_centre(one.image_to_model, SHAPE) - (-4.5, 1.5, -3.5)) < 5


@pytest.mark.parametrize("name", ["head", "phantom"])
def test_other_anatomy_is_not_located_on_the_shipped_sets(shipped, public_data, name):
    recording = open_recording(public_data / "plus" / "SpinePhantomFreehand.igs.mha")
    states = [pose.state for pose in locate_recording(recording, shipped[name])]
    assert State.OK not in states
    assert states.count(State.UNKNOWN) > 0.7 * len(states)


def test_an_atlas_that_does_not_fit_a_set_is_not_used(own_set):
    fitting = load_set(own_set)
    jumbled = replace(fitting.views, atlas_planes=np.random.default_rng(0).permutation(fitting.views.atlas_planes))
    assert LandmarkSearch(fitting).atlas == PHANTOM
    assert LandmarkSearch(replace(fitting, views=jumbled)).atlas is None
