"""Naming planes, judging them by criteria, and fitting with strays: on the phantom, and on made-up readings."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.planes import STANDARD_PLANES, STRUCTURES, VIEWS
from USQualityGuidanceLib.core.roi import ANATOMIES, Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.protocol import write_protocol
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.picture import region
from USQualityGuidanceLib.quality.criteria import Readings, fit_criteria
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE
from USQualityGuidanceLib.quality.measures import share_outside
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.namer import Namer
from USQualityGuidanceLib.quality.naming import name_plane
from USQualityGuidanceLib.simulation.paths import offset_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, LINEAR, Look

SHAPE = (240, 320)
NAMED_TRANSVENTRICULAR = pytest.mark.xfail(reason="the backbone takes the phantom's for transventricular")


@pytest.fixture(scope="module")
def phantom():
    return Phantom()


@pytest.fixture(scope="module")
def auto():
    return QualityModel.load("auto", threads=1)


def pose_of(phantom, plane, offset=(0, 0, 0, 0, 0, 0), width_mm=None):
    return offset_poses(phantom.fetus.plane("heart" if plane == "thorax" else plane, SHAPE, width_mm), SHAPE, offset)


def still(phantom, plane, seed=0, probe=CURVILINEAR, **where):
    rng = np.random.default_rng(seed)
    where.setdefault("offset", rng.normal(0, 1, 6) * (3, 2, 0.4, 1, 1, 4))
    return phantom.render(pose_of(phantom, plane, **where), SHAPE, Look(probe, noise=0.04, texture_seed=seed), rng)


def saved(folder, pictures):
    folder.mkdir()
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize(
    ("plane", "anatomy", "structures"),
    [
        ("transventricular", "skull", ("cavum", "right ventricle", "left ventricle")),
        pytest.param("transthalamic", "skull", ("cavum", "thalami"), marks=NAMED_TRANSVENTRICULAR),
        ("transcerebellar", "skull", ("cerebellum", "cavum")),
        ("abdomen", "", ("stomach",)),
        ("femur", "", ("left femur",)),
        ("thorax", "", ("heart",)),
    ],
)
def test_each_plane_is_named_passed_outlined_and_looked_at(phantom, auto, plane, anatomy, structures):
    picture = still(phantom, plane, offset=np.zeros(6))
    (row,) = usqg.score(picture, auto)
    assert (row.model, row.plane, row.flagged, row.failed) == ("auto", plane, False, ())
    assert row.anomaly == usqg.score(picture, plane)[0].anomaly
    assert Namer(1)(picture) == plane
    assert row.gaze[0].roi.anatomy == anatomy
    heat = row.gaze[0].heat
    column, line = np.array(np.unravel_index(heat.argmax(), heat.shape)[::-1]) * SHAPE[::-1] / HEAT_SIZE
    peak_mm = (pose_of(phantom, plane) @ (column, line, 0, 1))[:3]
    assert min(np.linalg.norm(peak_mm - phantom.fetus.structures_mm[name]) for name in structures) < 14


def test_another_view_has_a_named_state_under_auto_and_a_flag_under_a_named_model(phantom, auto):
    (row,) = usqg.score(still(phantom, "spine"), auto)
    assert (row.state, row.plane, row.flagged, row.quality) == (State.OTHER_VIEW, "other", None, None)
    (row,) = usqg.score(still(phantom, "spine"), "abdomen")
    assert (row.state, row.plane, row.flagged, row.failed[-1]) == (State.OK, "abdomen", True, "appearance")


@pytest.mark.parametrize(
    ("criterion", "advice", "gain", "where"),
    [
        ("size", "Zoom in: the head fills", 1, {"width_mm": 230}),
        ("gain", "Turn the gain up", 0.25, {}),
        ("gain", "Turn the gain down", 2.5, {}),
        ("angle", "Level the head: it is tilted by 5", 1, {"offset": (0, 0, 0, 0, 0, 55)}),
        ("complete", "Centre the head", 1, {"offset": (38, 0, 0, 0, 0, 0)}),
    ],
)
def test_a_spoiled_head_is_flagged_for_the_right_reason(phantom, auto, criterion, advice, gain, where):
    picture = cv2.convertScaleAbs(still(phantom, "transventricular", probe=LINEAR, **where), alpha=gain)
    (row,) = usqg.score(picture, auto)
    assert (row.flagged, row.failed[0], row.detail) == (True, criterion, criterion)
    assert row.advice.startswith(advice)


def test_a_near_miss_reads_better_than_a_hopeless_clip(phantom, auto):
    near, far = (usqg.score(still(phantom, "transventricular", offset=(0, 0, 0, 0, 0, a)), auto)[0] for a in (38, 80))
    assert 0 < near.shortfall < far.shortfall
    assert near.quality > far.quality > 0


def test_strays_are_left_out_listed_and_flagged(phantom, tmp_path):
    pictures = {f"good-{seed}": still(phantom, "transventricular", seed) for seed in range(20)}
    pictures |= {plane: still(phantom, plane) for plane in ("abdomen", "femur")}
    report = usqg.train_quality(saved(tmp_path / "good", pictures), tmp_path / "model")
    assert (report.clips, report.problems) == (20, ())
    assert "abdomen.png: it looks like the abdomen plane" in str(report)
    rows = [usqg.score(still(phantom, plane, 1), report.bundle)[0] for plane in ("abdomen", "femur")]
    assert [(row.plane, row.flagged) for row in rows] == [("transventricular", True)] * 2


def test_a_user_adds_a_plane_from_good_clips(phantom, tmp_path):
    pictures = {seed: still(phantom, "profile", seed) for seed in range(24)} | {"stray": still(phantom, "abdomen")}
    report = usqg.train_quality(saved(tmp_path / "good", pictures), tmp_path / "profile", plane="Profile")
    assert [line.partition(": ")[0] for line in report.strays] == [str(tmp_path / "good" / "stray.png")]
    write_protocol(tmp_path / "ours.toml", {"abdomen": "abdomen", "profile": "profile"})
    exam = saved(tmp_path / "exam", {p: still(phantom, p, 100) for p in ("abdomen", "femur", "profile")})
    words = ["score", str(exam), "--model", str(tmp_path / "ours.toml"), "--out", str(tmp_path / "out"), "--jobs", "1"]
    assert main(words) == 0
    rows = list(read_scores(tmp_path / "out" / "scores.csv"))
    assert [(row.model, row.plane) for row in rows] == [("ours", p) for p in ("abdomen", "other", "profile")]


def test_a_protocol_names_the_plane_whose_model_is_missing(tmp_path):
    write_protocol(tmp_path / "ours.toml", {"lips": "nowhere"})
    with pytest.raises(InputError, match=r'ours\.toml: the model of "lips" cannot be used'):
        QualityModel.load(tmp_path / "ours.toml")


def test_auto_is_every_standard_plane(auto):
    assert (auto.name, auto.location, auto.planes) == ("auto", "auto", STANDARD_PLANES)


def test_a_head_between_two_planes_is_still_a_head():
    chances = {"transventricular": 0.3, "transthalamic": 0.25, "off_plane": 0.1, "abdomen": 0.35}
    assert name_plane(np.array([chances.get(view, 0) for view in VIEWS], np.float32)).plane == "transventricular"
    chances = {"transventricular": 0.4, "transthalamic": 0.6}
    views = np.array([chances.get(view, 0) for view in VIEWS], np.float32)
    assert name_plane(views) == ("transthalamic", "transventricular")


def test_criteria_pass_new_good_clips_and_a_few_wild_examples_do_not_loosen_them():
    rng = np.random.default_rng(0)

    def good(angle_deg=None):
        angle_deg = abs(rng.normal(0, 9)) if angle_deg is None else angle_deg
        measures = rng.lognormal(-1, 0.25), rng.normal(210, 15), rng.lognormal(4, 0.25), 0, angle_deg, 0
        return Readings("skull", np.array(measures), np.eye(len(STRUCTURES))[0] * rng.uniform(0.7, 1))

    criteria = fit_criteria([good() for _ in range(200)] + [good(85)] * 6, np.ones(206, bool), 0.005)
    assert np.mean([any(criteria.misses(good())) for _ in range(1000)]) < 0.04
    assert [miss.criterion for miss in criteria.misses(good(55))] == ["angle"]
    (miss,) = criteria.misses(good(5)._replace(structures=np.zeros(len(STRUCTURES))))
    assert miss.advice == "Adjust the plane: the cavum septi pellucidi should show clearly."


@given(st.floats(30, 320), st.floats(-30, 30), st.sampled_from(ANATOMIES[:2]))
def test_an_ellipse_that_the_edge_cuts_is_recovered_with_its_share_outside(centre_x, angle_deg, anatomy):
    roi = Roi(centre_x, 240, 150, 115, angle_deg)
    mask = cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), roi.outline(64).round().astype(np.int32), 255)
    logits = np.full((len(ANATOMIES), *region.FINDER_SIZE[::-1]), -9, np.float32)
    logits[ANATOMIES.index(anatomy)] = region.shrink(mask, region.FINDER_SIZE) / 25 - 5.1
    found = region.anatomy_ellipse(logits, mask.shape)
    assert found.anatomy == anatomy
    outside = 1 - np.count_nonzero(mask) / (np.pi * 150 * 115)
    assert share_outside(found, np.full((48, 64), 90, np.uint8), mask.shape) == pytest.approx(outside, abs=0.07)
