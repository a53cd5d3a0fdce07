"""However a scan is shown, it gets the answers of its clean twin. All of these pictures are simulated."""

import numpy as np
import pytest
from PIL import Image
from support.recordings import as_rgb, write_dicom, write_video
from support.shown_scans import SHAPE, head, steady_hand, with_flow

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, in_plane
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.picture.reader import read_picture, read_pictures
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, LINEAR
from USQualityGuidanceTraining.picture import presentations
from USQualityGuidanceTraining.picture.presentations import PRESENTATIONS, scanner_screen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    return QualityModel.load("transventricular")


@pytest.fixture(scope="module")
def locator():
    return open_locator("phantom")


def score(model, frame):
    (clip,) = ClipScorer(model, "still").push(frame)
    return clip


def assert_same_score(clip, clean):
    """A real model puts the phantom at its threshold, so the verdicts are compared on real heads, in the figures."""
    assert clip.state is State.OK
    assert clip.anomaly == pytest.approx(clean.anomaly, rel=0.25)


@pytest.mark.parametrize("name", PRESENTATIONS)
def test_the_score_outline_and_pose_are_those_of_the_clean_twin(model, locator, rng, name):
    shown, clean = PRESENTATIONS[name](head(), rng), Frame(0, None, head())
    clip, twin = score(model, shown.frame()), score(model, clean)
    assert_same_score(clip, twin)
    assert twin.picture == ""
    skull, twins = clip.gaze[0].roi, twin.gaze[0].roi
    expected = in_plane(shown.clean_to_frame) @ [twins.centre_x, twins.centre_y, 1]
    assert (skull.centre_x, skull.centre_y) == pytest.approx(expected, abs=0.04 * skull.half_width)
    poses = []
    for frame in (shown.frame(), clean):
        locator.reset()
        poses.append(locator.push(frame).image_to_model)
    corners = np.array([[x * SHAPE[1], y * SHAPE[0], 0, 1] for x in (0.25, 0.75) for y in (0.25, 0.75)]).T
    assert np.linalg.norm((poses[0] @ shown.clean_to_frame - poses[1]) @ corners, axis=0).max() < 5


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("a phone's screen", "cropped to"),
        ("upside down", "turned upright (flip ud)"),
        ("non-square pixels", "pixels made square"),
        ("an amber tint", "tint removed"),
        ("black stored as 16", "greys 16-235 stretched"),
    ],
)
def test_the_result_says_what_was_done(model, rng, name, said):
    assert said in score(model, PRESENTATIONS[name](head(), rng).frame()).picture


def test_a_linear_probes_picture_is_left_as_it_is():
    for pixels in (head(LINEAR), head(LINEAR)[::-1]):
        assert read_picture(Frame(0, None, pixels)).layout.describe() == ""


def test_files_state_their_pixels_shape(model, tmp_path):
    narrow = Image.fromarray(head()).resize((320, 360))
    pixels = np.array(narrow)[None]
    narrow.save(tmp_path / "a.png", dpi=(200, 300))
    paths = [
        tmp_path / "a.png",
        write_dicom(tmp_path / "ratio.dcm", pixels, PixelAspectRatio=[2, 3]),
        write_dicom(tmp_path / "spacing.dcm", pixels, PixelSpacing=[0.2, 0.3]),
        write_dicom(tmp_path / "deltas.dcm", pixels, regions=[(1, 1, 0, 0, 319, 359, 0.3, 0.2)]),
        write_video(tmp_path / "a.mp4", pixels, "libx264", options={"crf": "10", "x264-params": "sar=3/2"}),
    ]
    clean = score(model, Frame(0, None, head()))
    for clip in usqg.score(paths, model):
        assert "pixels made square from 1.5:1" in clip.picture, clip.source
        assert_same_score(clip, clean)


def test_a_dicom_region_says_which_of_two_pictures_to_read(tmp_path):
    both = np.hstack([head()[:, ::-1], head()])[None]
    path = write_dicom(tmp_path / "a.dcm", both, regions=[(1, 1, 480, 0, 959, 359, 0.25)])
    assert read_picture(next(open_recording(path).frames())).layout.box == (480, 0, 480, 360)


@pytest.mark.parametrize("tint", [((0, 0, 0), (255, 255, 255)), presentations.BLUE_MAP, presentations.AMBER_MAP])
def test_flow_is_doppler_and_a_tint_a_banner_and_callipers_are_not(rng, tmp_path, tint):
    plain = presentations.tinted(tint)(head(), rng).pixels
    plain[:36] = (0, 40, 200)
    plain[150:152, 75:375] = plain[75:300, 225:227] = (255, 255, 0)
    stills = ArrayRecording(np.stack([plain, with_flow(plain)]))
    video = open_recording(write_video(tmp_path / "a.mp4", np.stack([plain, with_flow(plain)]), times_ms=[0, 300]))
    for recording in (stills, video):
        assert [picture.state for picture in read_pictures(recording.frames())] == [State.OK, State.DOPPLER]


def spectral_trace(rng):
    beats = 0.25 + 0.6 * np.exp(-4 * (np.linspace(0, 6, 640) % 1))
    under = np.linspace(1, -0.1, 260)[:, None]
    return ((under > 0) & (under < beats)) * rng.uniform(90, 240, (260, 640))


def m_mode(rng):
    depths = np.arange(260)[:, None] * 1.3 + 9 * np.sin(np.arange(640) / 14) * np.hanning(260)[:, None]
    return head()[depths.astype(int), 200]


@pytest.mark.parametrize("trace", [spectral_trace, m_mode])
def test_a_trace_under_a_small_picture_has_a_named_state(model, rng, trace):
    screen = np.zeros((480, 640), np.uint8)
    screen[10:190, 200:440], screen[210:470] = head()[::2, ::2], trace(rng)
    assert score(model, Frame(0, None, screen)).state is State.TRACE


def test_a_menu_has_a_named_state_and_no_pose(model, locator, rng):
    frame = next(ArrayRecording(presentations.menu(rng)).frames())
    assert score(model, frame).state is State.NO_SCAN
    assert (locator.push(frame).state, locator.push(frame).image_to_model) == (State.NO_SCAN, None)


def test_a_lifted_probe_has_a_named_state_though_thumbnails_show_scans(model, rng):
    screen, (_, depth) = scanner_screen(head(), rng), CURVILINEAR.beams(SHAPE, (0.25, 0.25))
    face = Image.fromarray((head() * np.exp(-np.abs(depth) / 0.04)).astype(np.uint8))
    screen.pixels[screen.layout.box.slices] = as_rgb(np.array(face.resize(screen.layout.box[2:])))
    assert score(model, screen.frame()).state is State.NO_CONTACT


def on_screen(frames, box):
    screens = np.zeros((len(frames), 400, 700), np.uint8)
    screens[:, *box.slices] = frames
    return screens


def test_the_layout_holds_through_odd_frames_and_follows_a_change():
    first, second = Box(20, 30, 240, 180), Box(400, 180, 240, 180)
    hand = steady_hand(head()[::2, ::2], 3, fps=10)
    screens = np.concatenate([on_screen(hand, first), on_screen(hand, second)])
    screens[12, :, :140] = 0
    boxes = [picture.layout.box for picture in read_pictures(ArrayRecording(screens, fps=10).frames())]
    assert len(set(boxes[:30])) == len(set(boxes[36:])) == 1
    assert boxes[0].overlap(first) > 0.75
    assert boxes[-1].overlap(second) > 0.75


def test_of_two_pictures_the_one_that_moves_is_read():
    hand = steady_hand(head()[::2, ::2], 2, fps=10)
    for still, live in ((0, 1), (1, 0)):
        screens = np.zeros((len(hand), 240, 520), np.uint8)
        panes = Box(10, 30, 240, 180), Box(270, 30, 240, 180)
        screens[:, *panes[still].slices], screens[:, *panes[live].slices] = head()[::2, ::-2], hand
        *_, last = read_pictures(ArrayRecording(screens, fps=10).frames())
        assert last.layout.box.overlap(panes[live]) > 0.7


def test_crop_and_flip_overrule_what_is_found(model):
    two = as_rgb(np.hstack([head(LINEAR)[::-1], head()]))
    (clip,) = usqg.score(two, model, crop=(0, 0, 480, 360), flip="ud")
    assert clip.picture == "cropped to 0,0,480,360; turned upright (flip ud)"
    assert clip.anomaly == pytest.approx(score(model, Frame(0, None, head(LINEAR))).anomaly)
    assert usqg.score(head()[::-1], model, flip="none")[0].picture == ""
    with pytest.raises(InputError, match="reaches outside its 960x360 pixels"):
        usqg.score(two, model, crop="500,0,480,360")


def test_a_real_scanners_screens(public_data):
    paths = sorted((public_data / "screens").glob("*.png"))
    states = {path.stem: read_picture(next(open_recording(path).frames())).state for path in paths}
    assert states == dict.fromkeys("0123456789", State.OK) | {"2": State.DOPPLER, "4": State.NO_CONTACT}
