import numpy as np
import pytest
from support.recordings import write_video
from support.shown_scans import head, steady_hand

from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.quality.windows import cut_windows
from USQualityGuidanceTraining.picture.presentations import scanner_screen

FPS = 25


def stretches(recording):
    return [(w.state, w.samples[0].time_s, w.samples[-1].time_s) for w in cut_windows(recording.frames())]


def h264(path, frames, crf, key_every=250):
    options = {"crf": str(crf), "g": str(key_every), "preset": "veryfast", "threads": "1"}
    return open_recording(write_video(path, frames, "libx264", options=options))


@pytest.mark.parametrize(("noise", "crf", "key_every"), [(2, None, 0), (2, 18, 250), (1, 23, 12), (0, 30, 12)])
def test_a_freeze_is_one_freeze_through_noise_and_key_frames(tmp_path, noise, crf, key_every):
    live = steady_hand(head()[::2, ::2], 2.4, FPS)
    frames = np.concatenate([live, np.repeat(live[-1:], 2 * FPS, axis=0)])
    grain = noise * np.random.default_rng(1).standard_normal(frames.shape, np.float32)
    frames = (frames + grain + 0.5).clip(0, 255).astype(np.uint8)
    recording = ArrayRecording(frames, fps=FPS) if crf is None else h264(tmp_path / "a.mp4", frames, crf, key_every)
    *clips, (state, start_s, end_s) = stretches(recording)
    assert {clip[0] for clip in clips} == {State.OK}
    assert state is State.FROZEN
    assert (start_s, end_s) == pytest.approx((2.36, 4.36), abs=0.2)


def test_a_steady_hand_is_live_under_hard_compression(tmp_path):
    recording = h264(tmp_path / "a.mp4", steady_hand(head(), 3, FPS, drift_px=2), crf=32)
    assert [state for state, _, _ in stretches(recording)] == [State.OK] * 3


def test_live_scanning_inside_still_menus_is_live():
    screen = scanner_screen(head(), np.random.default_rng(0))
    box = screen.layout.box
    frames = np.repeat(screen.pixels[None, ::2, ::2, 1], 25, axis=0)
    inside = np.s_[box.top // 2 : box.bottom // 2, box.left // 2 : box.right // 2]
    frames[:, *inside] = steady_hand(frames[0][inside], 2.5, fps=10, drift_px=1)
    assert [state for state, _, _ in stretches(ArrayRecording(frames, fps=10))] == [State.OK] * 2


def test_a_picture_that_changes_only_by_degrees_is_live():
    """A scanner's persistence blends each frame into the last, and a still probe gives no drift."""
    grey = head()[::2, ::2].astype(np.float32)
    speckle = np.random.default_rng(0).standard_normal((2, 45, 60)).repeat(4, axis=1).repeat(4, axis=2)
    turns = np.arange(100) / 40 * 2
    frames = [grey * (1 + 0.08 * (np.cos(turn) * speckle[0] + np.sin(turn) * speckle[1])) for turn in turns]
    recording = ArrayRecording(np.rint(frames).clip(0, 255).astype(np.uint8), fps=40)
    assert [state for state, _, _ in stretches(recording)] == [State.OK] * 2
