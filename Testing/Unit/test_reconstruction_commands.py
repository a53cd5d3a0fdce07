"""`usqg train quality --method reconstruction`, `usqg train roi` and `usqg evaluate quality`, on drawn pictures."""

import csv
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from sklearn import metrics
from support.toy_training import Stopped, stop_at

from USQualityGuidanceLib import score
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS
from USQualityGuidanceLib.picture.finder import transformed_circle
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.pipeline.quality.good_examples import gather_examples
from USQualityGuidanceLib.quality.clip import Sample
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE, RECORDED_LABEL
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.reconstruction import ERROR_LABEL
from USQualityGuidanceLib.quality.reconstruction_input import InputModule
from USQualityGuidanceTraining.evaluation import quality as evaluation
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.reconstruction.clips import prepare_clips, split_by_subject
from USQualityGuidanceTraining.reconstruction.fitting import fit_reconstruction
from USQualityGuidanceTraining.roi import outlines

SMALL = {"size": 32, "widths": "8 8 16 16", "code": 8, "median_px": 3, "batch": 4, "roi": "none", "flip": "no"}
SETTINGS = PRESETS["reduced"].changed(SMALL)
OPTIONS = ["--method", "reconstruction", "--preset", "reduced", *(f"--set={k}={v}" for k, v in SMALL.items())]
LOOKED_AT = (90, 30)


def picture(rng, good=True):
    """A ring with a spot in it or, for a bad one, stripes."""
    canvas = np.full((96, 128), 40, np.uint8)
    if good:
        cv2.ellipse(canvas, (64, 48), (48, 36), rng.normal(0, 4), 0, 360, 220, 7)
        cv2.circle(canvas, LOOKED_AT, 6, 220, -1)
    else:
        canvas[:, np.arange(128) % 32 < 12] = 220
    return np.clip(canvas + rng.normal(0, 8, canvas.shape), 0, 255).astype(np.uint8)


def write_clips(folder, count, seed, good=True, frames=8):
    """One for each subject, and their manifest. Gaze rests on the spot, and is lost for the first second."""
    rng = np.random.default_rng(seed)
    folder.mkdir()
    samples = (f"{t:.2f}," + ("," if t < 1 else "{},{}".format(*LOOKED_AT)) for t in np.arange(0, frames / 4, 0.02))
    (folder / "gaze.csv").write_text("\n".join(["time_s,x,y", *samples]))
    for number in range(count):
        with PlusWriter(folder / f"{number}.mha") as writer:
            for index in range(frames):
                writer.append(picture(rng, good), index / 4, {})
    rows = (f"{number}.mha,{seed}-{number},gaze.csv" for number in range(count))
    (manifest := folder / f"{folder.name}.csv").write_text("\n".join(["path,subject,gaze", *rows]))
    return manifest


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips") / "learned", 12, seed=0)


@pytest.fixture(scope="module")
def bundle(good):
    out = good.parents[1] / "rings"
    budget = ["--steps", 80, "--set", "learning_rate=0.004", "--false-flag-rate", 0.2]
    assert run("train", "quality", good, "--out", out, *OPTIONS, *budget) == 0
    return out


def test_the_model_learns_the_good_clips_and_where_the_eye_rested(bundle, good):
    rng, model = np.random.default_rng(5), QualityModel.load(bundle)
    ring, stripes = (score([picture(rng, kind) for _ in range(8)], model, fps=4)[0] for kind in (True, False))
    assert stripes.flagged and stripes.anomaly > 2 * ring.anomaly
    assert [(gaze.frame, gaze.label) for gaze in ring.gaze] == [(frame, RECORDED_LABEL) for frame in (1, 3, 5, 7)]
    row, column = np.unravel_index(ring.gaze[-1].heat.argmax(), HEAT_SIZE[::-1])
    assert (column * 128 / HEAT_SIZE[0], row * 96 / HEAT_SIZE[1]) == pytest.approx(LOOKED_AT, abs=6)
    assert model.has_seen(good.parent / "3.mha")
    assert str(good.parent) not in (bundle / "configs" / "metadata.json").read_text()


def test_a_still_and_a_blank_picture_get_what_the_default_gives_them(bundle):
    model, pixels = QualityModel.load(bundle), picture(np.random.default_rng(1))
    assert score(pixels, model)[0].state is State.OK
    assert score(0 * pixels, model)[0].state is State.BLANK
    assert model.gaze_of(Frame(7, 1.0, pixels)).frame == 7 and model.gaze_of(Frame(0, None, 0 * pixels)) is None


def test_a_stream_gets_its_files_scores(bundle, tmp_path):
    path = write_clips(tmp_path / "long", 1, seed=1, frames=14).with_name("0.mha")
    scorer = ClipScorer(QualityModel.load(bundle), "live", hop_s=0.25)
    streamed = [clip for frame in open_recording(path).frames() for clip in scorer.push(frame)] + scorer.finish()
    assert len(streamed) == 7
    assert [clip.anomaly for clip in streamed[::2]] == [clip.anomaly for clip in score(path, bundle)]


def test_scoring_needs_no_torch(bundle, good, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from USQualityGuidanceLib.cli.main import main; sys.exit(main())"
    words = ["score", good.with_name("0.mha"), "--model", bundle, "--out", tmp_path, "--jobs", "1"]
    subprocess.run([sys.executable, "-c", code, *words], check=True)
    assert next(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))["state"] == "ok"
    words = ["train", "quality", good, "--out", tmp_path / "model", *OPTIONS]
    refused = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert refused.returncode == 2 and 'pip install ".[train]"' in refused.stderr


def test_frames_without_gaze_are_masked_and_the_others_show_it_in_the_regions_own_pixels(good):
    (clip,), _ = prepare_clips(gather_examples(good)[0][:1], SETTINGS, None, lambda *_: None)
    assert clip.value.gaze_known.tolist() == [False, False, True, True]
    assert np.unravel_index(clip.value.pixels[2, -1].argmax(), (32, 32)) == pytest.approx((9.7, 22.1), abs=1)


def test_flow_measures_the_movement_between_frames():
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(64, 80), dtype=np.uint8), (0, 0), 2)
    samples = [Sample(Frame(n, n / 2, texture[:, shift : shift + 64].copy())) for n, shift in enumerate((0, 2, 2, 3))]
    flow = InputModule(PRESETS["reduced"].changed({"roi": "none"}), None)(samples, 2.0).pixels[1]
    assert np.median(flow, axis=(1, 2)) * 4 / 255 == pytest.approx([2, 2, 0, 1], abs=0.3)


def test_a_resumed_run_writes_the_bundle_of_an_unbroken_one_and_other_settings_start_afresh(good, tmp_path):
    def fit(name, settings=SETTINGS, progress=lambda *_: None):
        examples = gather_examples(good)[0]
        fit_reconstruction(
            examples, tmp_path / name, settings, Schedule(6), false_flag_rate=0.2, progress=progress, overwrite=True
        )
        return QualityModel.load(tmp_path / name).digest

    with pytest.raises(Stopped):
        fit("resumed", progress=stop_at(3))
    with pytest.raises(Stopped):
        fit("resumed", SETTINGS.changed({"gaze_weight": 1}), stop_at(1))
    assert fit("resumed", progress=stop_at(1)) == fit("unbroken")


def test_stills_give_an_image_based_model_and_the_papers_transformer_is_pretrained_for_it(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for number in range(9):
        cv2.imwrite(str(tmp_path / f"{number}.png"), picture(rng))
    words = ["train", "quality", *tmp_path.glob("*.png"), "--out", tmp_path / "model", *OPTIONS, "--steps", 1]
    assert run(*words) == 1
    assert "needs 19 clips" in capsys.readouterr().err
    assert run(*words, "--false-flag-rate", 0.2, "--set", "roi=transformer", "--set", "roi_width=0.05") == 0
    assert "image-based" in capsys.readouterr().out
    (gaze,) = score(picture(rng), tmp_path / "model")[0].gaze
    assert (gaze.label, gaze.roi.shape) == (ERROR_LABEL, "ellipse")


def test_a_network_option_is_refused_for_the_default_method(good, tmp_path, capsys):
    assert run("train", "quality", good, "--out", tmp_path, "--steps", 5) == 2
    assert "--steps is for --method reconstruction" in capsys.readouterr().err


@given(st.lists(st.sampled_from("abcdefg"), max_size=60), st.integers(0, 9))
def test_no_subject_is_on_both_sides_of_a_split(subjects, seed):
    learned, held_out = split_by_subject(subjects, subjects, 5, seed)
    assert sorted(learned + held_out) == sorted(subjects) and not set(learned) & set(held_out)
    assert len(held_out) >= 5 or len(set(learned)) <= 1


def test_evaluation_puts_models_side_by_side_and_leaves_out_subjects_they_saw(bundle, good, tmp_path, capsys):
    rings, stripes = write_clips(tmp_path / "new", 4, seed=2), write_clips(tmp_path / "stripes", 3, seed=3, good=False)
    out = tmp_path / "out"
    words = ["evaluate", "quality", "--model", bundle, "abdomen", "--out", out]
    assert run(*words, "--good", rings, good, "--bad", stripes) == 0
    assert "Left out 12 files of 12 subjects" in capsys.readouterr().out
    rows = list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    figures = {(row["table"][:4], row["model"], row["metric"]): float(row["value"]) for row in rows}
    assert figures["At e", "rings", "AUC"] == figures["At t", "rings", "F1"] == 1
    assert figures["Gaze", "rings", "NSS"] > figures["Gaze", "centre bias", "NSS"] + 2
    clips = [row for row in csv.DictReader((out / "clips.csv").read_text().splitlines()) if row["model"] == "abdomen"]
    assert [row["class"] for row in clips] == 4 * ["new"] + 3 * ["stripes"]
    assert float(clips[0]["anomaly"]) == pytest.approx(score(clips[0]["source"], "abdomen")[0].anomaly, rel=1e-4)
    assert {"roc.png", "by-class.png", "reconstructions-1.png", "memory-1.png"} < {path.name for path in out.iterdir()}
    assert (out / "report.html").read_text().count("<img") == 3
    assert run(*words, "--good", rings, "--bad", rings) == 2


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), max_size=30))
def test_the_rates_and_the_best_threshold_equal_scikit_learns(rows):
    bad, anomalies = map(np.array, zip(*rows, (True, 3), (False, 2), strict=True))
    flagged = anomalies > 2.5
    expected = [metrics.f1_score(bad, flagged), np.mean(bad == flagged), flagged[bad].mean(), 1 - flagged[~bad].mean()]
    assert [evaluation.rate(name, 2.5, bad, anomalies) for name in evaluation.RATES] == pytest.approx(expected)
    precision, recall, _ = metrics.precision_recall_curve(bad, anomalies)
    best = evaluation.rate("F1", evaluation.best_f1_threshold(bad, anomalies), bad, anomalies)
    assert best == pytest.approx(np.max(2 * precision * recall / (precision + recall + 1e-12)))


def test_gaze_accuracy_is_worked_by_hand():
    # One cell of four is 8: the mean is 2 and the deviation sqrt(12). It outranks three cells and ties with itself.
    heat = np.array([[0, 8], [0, 0]], np.uint8)
    assert evaluation.gaze_accuracy(heat, np.array([[70.0, 10]]), (100, 50)) == pytest.approx((6 / 12**0.5, 3.5 / 4))


@given(st.floats(70, 130), st.floats(60, 90), st.floats(1.2, 1.6), st.floats(-85, 85))
def test_an_ellipse_survives_its_mask_and_the_transformers_matrix(x, y, elongation, angle_deg):
    mask = np.zeros((150, 200), np.uint8)
    outline = Roi(x, y, 30 * elongation, 30, angle_deg).outline(90)
    cv2.fillConvexPoly(mask, (16 * outline).round().astype(np.int32), 1, shift=4)
    roi = transformed_circle(outlines.outline_of(mask, outlines.mask_ellipse(mask)).theta, mask.shape)
    assert (roi.centre_x, roi.centre_y, roi.half_width, roi.half_height) == pytest.approx(
        (x, y, 30 * elongation, 30), abs=1
    )
    assert roi.angle_deg == pytest.approx(angle_deg, abs=2)


def write_outlined(folder, count):
    rng, centres = np.random.default_rng(0), []
    (folder / "Masks").mkdir(parents=True)
    for number in range(count):
        centres.append((int(rng.integers(35, 93)), int(rng.integers(30, 66))))
        mask = cv2.ellipse(np.zeros((96, 128), np.uint8), centres[-1], (26, 20), 0, 0, 360, 1, -1)
        cv2.imwrite(
            str(folder / f"{number}.png"), (30 + 150 * mask + rng.integers(40, size=mask.shape)).astype(np.uint8)
        )
        cv2.imwrite(str(folder / (f"{number}_Mask.png" if number % 2 else f"Masks/{number}.png")), mask)
    return centres


def test_a_users_own_region_serves_both_methods(tmp_path):
    centres = write_outlined(tmp_path / "data", 12)
    assert run("train", "roi", tmp_path / "data", "--out", tmp_path / "roi", "--steps", 40) == 0
    assert json.loads((tmp_path / "roi" / "configs" / "metadata.json").read_text())["training"]["dice"] > 0.8
    images = [tmp_path / "data" / f"{number}.png" for number in range(12)]
    for name, options in (("memory", []), ("reconstruction", [*OPTIONS, "--set", "roi=finder", "--steps", 1])):
        words = ["--out", tmp_path / name, "--roi", tmp_path / "roi", "--false-flag-rate", 0.2, *options]
        assert run("train", "quality", *images, *words) == 0
    assert run("train", "roi", tmp_path / "data", "--out", tmp_path / "memory") == 2
    shutil.rmtree(tmp_path / "roi")
    first, second = (score(images[0], tmp_path / name)[0].gaze[0].roi for name in ("memory", "reconstruction"))
    assert first == second and (first.centre_x, first.centre_y) == pytest.approx(centres[0], abs=4)


def test_outlines_come_from_a_table_and_each_bad_row_is_named(tmp_path):
    write_outlined(tmp_path, 4)
    cv2.imwrite(str(tmp_path / "small.png"), np.ones((9, 9), np.uint8))
    rows = ["0.png;;60,5;40;52;40;0", "1.png;1_Mask.png;;;;;", "2.png;small.png;;;;;", "3.png;;900;40;52;40;0", "3.png"]
    (tmp_path / "table.csv").write_text("\n".join(["Path;Mask;Centre X;Centre Y;Width;Height;Angle (deg)", *rows]))
    found, unlabelled, problems = outlines.read_outlines([tmp_path / "table.csv"], lambda *_: None)
    assert (len(found), unlabelled) == (2, 1)
    assert transformed_circle(found[0].theta, (96, 128)).centre_x == pytest.approx(60.5)
    assert "small.png: has 1 frames of 9x9" in problems[0] and "3.png: its ellipse" in problems[1]
