import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.pipeline.quality.windows import WindowCutter, cut_windows

NOISE = np.random.default_rng(0).integers(20, 200, (400, 24, 32), dtype=np.uint8)


def frames(times_s, pictures=None):
    pictures = range(len(times_s)) if pictures is None else pictures
    return [Frame(i, float(t), NOISE[p]) for i, (t, p) in enumerate(zip(times_s, pictures, strict=True))]


def spans(windows):
    return [(w.samples[0].frame.index, w.samples[-1].frame.index, w.state, w.before_freeze) for w in windows]


def live(*ranges):
    return [(first, last, State.OK, False) for first, last in ranges]


@pytest.mark.parametrize("fps", [10, 20, 30, 60])
def test_clips_last_two_seconds_and_start_every_half_second(fps):
    expected = live(*((start, start + 2 * fps - 1) for start in (0, fps // 2, fps)))
    assert spans(cut_windows(frames(np.arange(3 * fps) / fps))) == expected


def test_uneven_timing_cuts_by_time_and_not_by_count():
    times_s = np.r_[np.arange(30) / 30, 1 + np.arange(15) / 10]
    assert spans(cut_windows(frames(times_s))) == live((0, 39), (15, 44))


def test_timestamps_rounded_to_milliseconds_give_the_same_clips():
    exact = np.arange(150) / 30
    assert spans(cut_windows(frames(exact.round(3)))) == spans(cut_windows(frames(exact)))


def test_one_second_is_too_short():
    assert spans(cut_windows(frames(np.arange(30) / 30))) == [(0, 29, State.TOO_SHORT, False)]


def test_a_freeze_gives_the_two_seconds_before_it_and_one_frozen_row():
    pictures = [*range(68), *[67] * 30, *range(100, 160)]
    assert spans(cut_windows(frames(np.arange(len(pictures)) / 30, pictures))) == [
        (0, 59, State.OK, False),
        (8, 67, State.OK, True),
        (67, 97, State.FROZEN, False),
        (98, 157, State.OK, False),
    ]


@pytest.mark.parametrize(("copies", "frozen"), [(13, False), (15, True)])
def test_a_picture_must_stand_half_a_second_to_be_frozen(copies, frozen):
    pictures = [*range(70), *[70] * copies, *range(100, 130)]
    states = {window.state for window in cut_windows(frames(np.arange(len(pictures)) / 30, pictures))}
    assert (State.FROZEN in states) == frozen


def test_a_running_clock_on_a_frozen_screen_is_still_frozen():
    shown = np.repeat(NOISE[:1], 60, axis=0)
    shown[:, :2, :8] = NOISE[1:61, :2, :8]
    windows = cut_windows(Frame(i, i / 30, picture) for i, picture in enumerate(shown))
    assert spans(windows) == [(0, 59, State.FROZEN, False)]


def test_a_frame_grabber_that_doubles_frames_is_not_frozen():
    assert spans(cut_windows(frames(np.arange(75) / 30, np.arange(75) // 2))) == live((0, 59), (15, 74))


def test_no_clip_spans_a_gap_or_a_change_of_size():
    assert spans(cut_windows(frames(np.r_[0:20, 50:70] / 10))) == live((0, 19), (20, 39))
    resized = [Frame(i, i / 10, NOISE[i, :, : 32 if i < 20 else 30]) for i in range(40)]
    assert spans(cut_windows(resized)) == live((0, 19), (20, 39))


def test_one_doppler_frame_marks_the_clips_that_hold_it():
    shown = [Frame(i, i / 10, NOISE[i], doppler=i == 2) for i in range(25)]
    assert [window.state for window in cut_windows(shown)] == [State.DOPPLER, State.OK]


@given(st.lists(st.tuples(st.floats(0, 1.3), st.integers(0, 2)), min_size=1, max_size=120))
def test_any_timing_gives_rows_and_a_finer_hop_only_adds_clips(steps):
    shown = frames(np.cumsum([step**3 for step, _ in steps]), [picture for _, picture in steps])
    coarse = list(cut_windows(shown))
    cutter = WindowCutter(hop_s=0.25)
    fine = [window for frame in shown for window in cutter.push(frame)] + cutter.finish()
    assert coarse
    assert set(spans(coarse)) <= set(spans(fine))
    assert all(w.samples[-1].time_s - w.samples[0].time_s <= 2 for w in coarse if w.state is State.OK)
