import numpy as np
import pytest
from support.pictures import centre_of, coloured, marked_image, turned_pose, warm, white

pytest.importorskip("slicer")

from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.scene import palette
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording

MARK = pytest.approx((0.132, 0.092), abs=0.01)
SPOT = pytest.approx((0.745, 0.663), abs=0.01)


def gaze_at_lower_right():
    heat = np.zeros((18, 24), np.uint8)
    heat[11:13, 17:19] = 255
    return GazeMap(0, Roi(60, 45, 30, 20), heat, "attention from anatomy, not eye tracking")


def shown(stage, poses=None):
    recording = ArrayRecording([marked_image()] * 3, fps=10, image_to_reference=poses)
    loaded, display = LoadedRecording.add(stage, recording), SliceDisplay(stage)
    display.show(loaded.volume)
    return loaded, display


def test_an_untracked_image_is_upright_and_fills_the_view(stage):
    shown(stage)
    picture = stage.slice_view.capture()
    assert centre_of(white(picture)) == MARK
    assert (picture.max(axis=2) > 0).mean() > 0.94


def test_the_view_follows_a_probe_that_turns_90_degrees_and_the_gaze_stays_on_the_image(stage):
    loaded, display = shown(stage, [turned_pose(degrees) for degrees in (0, 90, 200)])
    display.show_gaze(gaze_at_lower_right())
    for frame in range(3):
        loaded.seek(frame)
        picture = stage.slice_view.capture()[:200]
        assert centre_of(np.pad(white(picture), ((0, 40), (0, 0)))) == MARK
        assert centre_of(np.pad(warm(picture), ((0, 40), (0, 0)))) == SPOT


def test_stepping_the_slice_does_not_lose_the_image(stage):
    shown(stage)
    stage.slice_logic.SetSliceOffset(25)
    assert centre_of(white(stage.slice_view.capture())) == MARK


def test_the_gaze_label_shows_exactly_while_the_map_does(stage):
    _, display = shown(stage)
    plain = stage.slice_view.capture()
    display.show_gaze(gaze_at_lower_right())
    assert white(stage.slice_view.capture()[200:]).any()
    display.show_gaze(None)
    assert np.array_equal(stage.slice_view.capture(), plain)


def test_the_users_foreground_layer_is_given_back(stage):
    _, display = shown(stage)
    layers, own = stage.slice_logic.GetSliceCompositeNode(), stage.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    layers.SetForegroundVolumeID(own.GetID())
    layers.SetForegroundOpacity(0.25)
    layers.SetCompositing(layers.Subtract)
    display.show_gaze(gaze_at_lower_right())
    display.show(None)
    assert layers.GetForegroundVolumeID() == own.GetID()
    assert (layers.GetForegroundOpacity(), layers.GetCompositing()) == (0.25, layers.Subtract)


@pytest.mark.parametrize(
    ("state", "quality", "flagged", "words", "colour"),
    [
        (State.OK, 81.2, False, "Quality 81\nNot flagged", palette.BLUE),
        (State.OK, 2.0, True, "Quality 2\nFlagged", palette.ORANGE),
        (State.TOO_SHORT, None, None, "No score\nToo short", palette.GREY),
    ],
)
def test_the_badge_says_its_verdict_in_words_and_in_colour(stage, state, quality, flagged, words, colour):
    _, display = shown(stage)
    display.show_score(ClipScore("scan", 0, 2, 0, 0.2, state, "model", quality=quality, flagged=flagged))
    assert display.badge.text == words
    assert coloured(stage.slice_view.capture()[:80, :160], colour).sum() > 2000
