import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reviews import queue_of, review_of, windows

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.review.segments import LONGEST_CLIP_S, merge_windows


def frames_of(parts):
    return {frame for part in parts for frame in range(part.first_frame, part.last_frame + 1)}


def test_overlapping_flagged_windows_become_one_clip_with_the_worst_score():
    parts = merge_windows(windows(".....xx.x........"))
    assert [(part.first_frame, part.last_frame, part.flagged) for part in parts] == [
        (0, 24, False),
        (25, 59, True),
        (60, 99, False),
    ]
    assert (parts[1].start_s, parts[1].end_s, parts[1].anomaly) == (2.5, 5.9, 9.0)


@given(st.text("x.-", max_size=60), st.randoms())
def test_clips_share_no_frame_and_flagged_clips_cover_exactly_the_flagged_frames(flags, random):
    scores = windows(flags)
    random.shuffle(scores)
    parts = merge_windows(scores + scores[:3])
    assert all(one.last_frame < other.first_frame for one, other in itertools.pairwise(parts))
    assert frames_of(part for part in parts if part.flagged) == frames_of(row for row in scores if row.flagged)
    assert frames_of(part for part in parts if not part.flagged) <= frames_of(r for r in scores if r.flagged is False)
    assert all(1.8 < part.end_s - part.start_s <= LONGEST_CLIP_S + 0.1 for part in parts)


def test_a_clips_length_does_not_give_away_its_flag():
    flagged, unflagged = merge_windows(windows("x" * 50)), merge_windows(windows("." * 50))
    assert len(flagged) == 5
    assert [part.length for part in flagged] == [part.length for part in unflagged]


def test_a_still_is_a_clip_of_one_frame():
    (part,) = merge_windows([ClipScore("a.png", 0, 0, None, None, State.OK, "abdomen", 1.0, 2.0, True)])
    assert (part.first_frame, part.last_frame, part.length) == (0, 0, 1.0)


def test_the_weights_add_up_to_the_clips_that_the_sample_was_drawn_from():
    queue = queue_of("x" * 8 + "." * 90, sample=20, max_flagged=4)
    for flagged, count, total in ((True, 4, 8), (False, 20, 90)):
        weights = [clip.sampling_weight for clip in queue.clips if clip.segment.flagged == flagged]
        assert (len(weights), sum(weights)) == (count, pytest.approx(total))


def test_the_seed_fixes_the_sample_and_flagged_clips_are_mixed_in():
    one, same, other = (queue_of("x" * 10 + "." * 40, sample=10, seed=seed) for seed in (1, 1, 2))
    assert one == same
    assert {clip.key for clip in one.clips} != {clip.key for clip in other.clips}
    assert 2 <= sum(clip.segment.flagged for clip in one.clips[:10]) <= 8


def test_every_unflagged_clip_is_about_as_likely_to_be_drawn():
    drawn = [clip.key for seed in range(400) for clip in queue_of("." * 4, sample=1, seed=seed).clips]
    assert [70 < drawn.count(key) < 130 for key in set(drawn)] == [True] * 4


def test_a_negative_sample_is_refused():
    with pytest.raises(UsageError, match="0 or more"):
        queue_of("x.", sample=-1)


def test_a_queue_reads_back_as_it_was_written(tmp_path):
    assert review_of(tmp_path, ["xx......", "."]).queue() == queue_of(["xx......", "."])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 99}, "newer"), ({"clips": [{}]}, "missing"), ({"recordings": {}}, "not listed")],
)
def test_a_damaged_or_newer_queue_is_refused_by_name(tmp_path, change, cause):
    folder = review_of(tmp_path)
    path = tmp_path / "queue.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"queue.json.*{cause}"):
        folder.queue()
