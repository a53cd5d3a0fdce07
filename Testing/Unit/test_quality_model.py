"""The `memory` method end to end, on the phantom."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.bundle import shipped_names
from USQualityGuidanceLib.pipeline.quality.examples import find_example
from USQualityGuidanceLib.quality.gaze import ANATOMY_LABEL, HEAT_SIZE, RECORDED_LABEL
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.paths import Timing, hand_path, offset_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

SHAPE = (180, 240)


@pytest.fixture(scope="module")
def phantom():
    return Phantom()


def still(phantom, seed, plane="transventricular"):
    rng = np.random.default_rng(seed)
    pose = offset_poses(phantom.fetus.plane(plane, SHAPE), SHAPE, rng.normal(0, 1, 6) * (4, 2, 0.5, 1, 1, 5))
    return phantom.render(pose, SHAPE, Look(CURVILINEAR, noise=0.04, texture_seed=seed), rng)


def clip(phantom, unsteadiness=1.0, shadow=0.0, seconds=2):
    rng = np.random.default_rng(7)
    target = phantom.fetus.plane("transventricular", SHAPE)
    path = hand_path(target, SHAPE, rng, Timing(0, 0, seconds, 0), fps=10, unsteadiness=unsteadiness)
    look = Look(CURVILINEAR, noise=0.04, shadow=shadow, shadow_beam=0.2)
    return [phantom.render(pose, SHAPE, look, rng) for pose in path.image_to_model]


@pytest.fixture(scope="module")
def good(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder-name")
    for seed in range(24):
        Image.fromarray(still(phantom, seed)).save(folder / f"private-{seed}.png")
    return folder


@pytest.fixture(scope="module")
def fitted(good, tmp_path_factory):
    return usqg.train_quality(good, tmp_path_factory.mktemp("models") / "mine")


@pytest.fixture(scope="module")
def model(fitted):
    return QualityModel.load(fitted.bundle, threads=1)


def test_a_model_of_good_stills_passes_new_good_ones_and_flags_other_planes(phantom, model):
    new = [usqg.score(still(phantom, seed), model)[0] for seed in range(100, 110)]
    other = [usqg.score(still(phantom, 1, plane), model)[0] for plane in ("transcerebellar", "abdomen", "femur")]
    assert sum(row.flagged for row in new) <= 2
    assert [(row.flagged, row.quality < 3) for row in other] == [(True, True)] * 3


def test_the_fit_says_that_each_file_stood_for_a_subject(fitted):
    assert (fitted.clips, fitted.subjects) == (24, 24)
    assert "each file counts as one subject" in str(fitted)


def test_the_same_clip_scores_worse_when_shaken_or_shadowed(phantom, model):
    steady, shaken, shadowed = (
        usqg.score(clip(phantom, **change), model, fps=10)[0] for change in ({}, {"unsteadiness": 10}, {"shadow": 0.25})
    )
    assert shaken.anomaly > steady.anomaly + 1
    assert shadowed.anomaly > steady.anomaly + 1


def test_motion_alone_makes_a_clip_worse(phantom, model):
    picture = still(phantom, 200)
    sliding = [np.roll(picture, 6 * (index % 2), axis=1) for index in range(20)]
    (row,) = usqg.score(sliding, model, fps=10)
    assert row.anomaly > usqg.score(picture, model)[0].anomaly + 2
    assert row.detail == "motion"


def test_a_clip_carries_a_labelled_gaze_map_inside_the_head_every_half_second(phantom, model):
    first, second = usqg.score(clip(phantom, seconds=2.5), model, fps=10)
    assert [gaze.frame for gaze in first.gaze + second.gaze] == [4, 9, 14, 19, 9, 14, 19, 24]
    for gaze in first.gaze:
        row, column = np.unravel_index(gaze.heat.argmax(), gaze.heat.shape)
        to_image = gaze.roi.unit_to_image()
        unit = np.linalg.solve(to_image[:, :2], np.array([column, row]) * SHAPE[::-1] / HEAT_SIZE - to_image[:, 2])
        assert (gaze.label, gaze.roi.shape, gaze.heat.max()) == (ANATOMY_LABEL, "ellipse", 255)
        assert np.linalg.norm(unit) < 1


def test_a_corrected_region_is_the_one_that_is_scored(phantom, model):
    picture, elsewhere = still(phantom, 300), Roi(120, 30, 40, 25)
    (row,) = usqg.score(picture, model, roi=elsewhere)
    assert row.gaze[0].roi.outline() == pytest.approx(elsewhere.outline())
    assert row.flagged


@pytest.mark.parametrize(
    ("make", "fps", "state"),
    [
        (lambda frames: np.zeros(SHAPE, np.uint8), None, State.BLANK),
        (lambda frames: np.zeros((30, *SHAPE), np.uint8), 10, State.BLANK),
        (lambda frames: frames[:1] * 30, 10, State.FROZEN),
        (lambda frames: frames[:10], 10, State.TOO_SHORT),
        (lambda frames: frames, None, State.UNTIMED),
    ],
)
def test_what_cannot_be_scored_gets_a_named_state_and_no_number(phantom, model, make, fps, state):
    (row,) = usqg.score(make(clip(phantom)), model, fps=fps)
    assert (row.state, row.anomaly, row.quality, row.flagged) == (state, None, None, None)
    assert row.detail


def test_a_bundle_holds_no_path_and_finds_its_examples_only_on_this_computer(phantom, fitted, model, tmp_path):
    files = [path for path in fitted.bundle.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".onnx", ".safetensors"}
    assert not any(b"private-" in path.read_bytes() for path in files)
    (row,) = usqg.score(still(phantom, 3), model)
    assert np.array_equal(find_example(model, row.nearest_example).pixels, still(phantom, 3))
    shared = QualityModel.load(shutil.copytree(fitted.bundle, tmp_path / "shared"), threads=1)
    assert usqg.score(still(phantom, 3), shared)[0].anomaly == row.anomaly
    assert find_example(shared, row.nearest_example) is None


def test_too_few_clips_say_how_many_are_needed_and_copies_do_not_count(good, tmp_path, capsys):
    for number in range(25):
        shutil.copy(good / f"private-{number % 5}.png", tmp_path / f"{number}.png")
    assert main(["train", "quality", str(tmp_path), "--out", str(tmp_path / "model")]) == 1
    assert "at least 19 clips or stills from at least 2 subjects, and there are 5 from 5" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_a_bad_file_is_named_and_the_rest_are_learned_without_torch(good, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    script = "import sys; sys.modules['torch'] = None; from USQualityGuidanceLib.cli.main import main; exit(main())"
    words = ["train", "quality", good, tmp_path / "broken.png", "--out", tmp_path / "model"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 1
    assert "broken.png" in done.stdout
    assert len(QualityModel.load(tmp_path / "model").calibration.held_out) == 24


def test_recorded_gaze_teaches_the_map_where_to_look_and_clips_without_it_are_left_out(phantom, good, model, tmp_path):
    def back_of_the_head(picture):
        return usqg.score(picture, model)[0].gaze[0].roi.unit_to_image() @ (0.6, -0.3, 1)

    rows = ["path,gaze,gaze_offset_s,gaze_rect"]
    for seed in range(24):
        x, y = back_of_the_head(still(phantom, seed))
        (tmp_path / f"{seed}.csv").write_text("time_s,x,y\n" + "".join(f"{t / 50},{x},{y}\n" for t in range(9)))
        rows.append(f"{good}/private-{seed}.png," + (f"{seed}.csv,0,0 0 240 180" if seed % 4 else ",,"))
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    report = usqg.train_quality(tmp_path / "manifest.csv", tmp_path / "gazed")
    assert "18 clips have gaze" in str(report)
    picture = still(phantom, 400)
    gaze = usqg.score(picture, report.bundle)[0].gaze[0]
    peak = np.array(np.unravel_index(gaze.heat.argmax(), gaze.heat.shape)[::-1]) * SHAPE[::-1] / HEAT_SIZE
    assert gaze.label == RECORDED_LABEL
    assert np.linalg.norm(peak - back_of_the_head(picture)) < 20


def test_a_wrong_name_and_a_newer_or_damaged_bundle_are_explained(fitted, tmp_path):
    with pytest.raises(UsageError, match="abdomen, femur, thorax, transcerebellar, transthalamic, transventricular"):
        QualityModel.load("kidney")
    copy = shutil.copytree(fitted.bundle, tmp_path / "copy")
    (copy / "models" / "memory.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"memory\.safetensors"):
        QualityModel.load(copy)
    (copy / "configs" / "metadata.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="needs a newer"):
        QualityModel.load(copy)


@pytest.mark.parametrize("name", shipped_names("quality"))
def test_no_shipped_model_passes_noise_or_a_test_card(name):
    rows, columns = np.mgrid[:240, :320]
    pictures = (
        np.random.default_rng(0).rayleigh(50, rows.shape),
        (rows // 30 + columns // 30) % 2 * 200,
        columns * 0.7,
    )
    shipped = QualityModel.load(name, threads=1)
    assert all(usqg.score(picture.clip(0, 255).astype(np.uint8), shipped)[0].flagged for picture in pictures)


@pytest.mark.parametrize("name", shipped_names("quality"))
def test_no_public_phantom_or_dicom_sample_gets_a_good_score(public_data, name):
    rows = usqg.score([public_data / "plus", public_data / "dicom"], name)
    assert len({row.source for row in rows}) == 16
    assert [row.source for row in rows if row.state is State.OK and not row.flagged] == []
