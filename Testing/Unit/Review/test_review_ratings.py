import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reviews import queue_of, rate, review_of

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.review.actions import Answer, Role, Verdict
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.log import log_files, read_log
from USQualityGuidanceLib.review.ratings import Rating, ratings_by_clip
from USQualityGuidanceLib.review.sitting import Sitting

ACCEPT, REJECT, UNSURE, WRONG_PLANE = Verdict


def ratings(folder):
    return ratings_by_clip(folder.log().actions)


def test_everything_a_rater_did_returns_after_a_restart(tmp_path):
    folder = review_of(tmp_path)
    sitting = Sitting(folder, "Rater  A")
    sitting.answer("Stomach seen", Answer.NOT_APPLICABLE)
    sitting.comment('two\nlines, "quoted", \u2028 é')
    sitting.mark(3, [(10.5, 20)])
    sitting.give_verdict(REJECT)
    again = Sitting(ReviewFolder.open(tmp_path), "rater a ")
    assert (again.position, again.done) == (1, 1)
    again.step(-1)
    assert again.rating == Rating(
        REJECT, {"Stomach seen": Answer.NOT_APPLICABLE}, 'two\nlines, "quoted", \u2028 é', {3: ((10.5, 20.0),)}
    )


def test_undo_appends_and_returns_to_the_clip_even_after_a_restart(tmp_path):
    folder = review_of(tmp_path)
    sitting = rate(folder, "a", ACCEPT)
    sitting.step(-1)
    sitting.give_verdict(REJECT)
    (path,) = log_files(folder.ratings_path)
    before = path.read_bytes()
    again = Sitting(folder, "a")
    again.undo()
    assert (again.position, again.rating.verdict, again.done) == (0, ACCEPT, 1)
    again.undo()
    assert (again.rating.verdict, again.done, again.undo()) == (None, 0, None)
    assert path.read_bytes().startswith(before)
    assert ratings(folder) == {}


def test_a_skipped_clip_comes_round_again(tmp_path):
    sitting = Sitting(review_of(tmp_path, "x.."), "a")
    sitting.step(1)
    sitting.give_verdict(ACCEPT)
    sitting.give_verdict(ACCEPT)
    assert sitting.position == 0


def test_an_action_that_cannot_be_saved_is_not_acknowledged(tmp_path):
    sitting = Sitting(review_of(tmp_path), "a")
    (tmp_path / "ratings").write_text("in the way")
    with pytest.raises(OSError):
        sitting.give_verdict(ACCEPT)
    assert (sitting.position, sitting.done, sitting.rating) == (0, 0, Rating())


def test_raters_whose_names_no_file_name_can_hold_get_a_file_each(tmp_path):
    folder, names = review_of(tmp_path), ["a/b", "a:b", "../a b", "甲", "乙", "CON"]
    for name in names:
        rate(folder, name, ACCEPT)
    assert len(log_files(folder.ratings_path)) == len(names)
    with pytest.raises(UsageError, match="name"):
        Sitting(folder, "  ")


def test_a_line_cut_at_any_byte_loses_no_other_rating(tmp_path):
    folder = review_of(tmp_path)
    rate(folder, "a", ACCEPT, UNSURE, REJECT)
    (path,) = log_files(folder.ratings_path)
    first, second, third = path.read_bytes().splitlines(keepends=True)
    for length in range(len(second) - 1):
        path.write_bytes(first + second[:length] + third)
        log = folder.log()
        assert [action.value for action in log.actions] == [ACCEPT, REJECT]
        assert bool(log.problems) == (length > 0)


def test_a_log_is_plain_json_lines_even_when_it_goes_on_from_a_line_with_no_end(tmp_path):
    folder = review_of(tmp_path)
    rate(folder, "a", ACCEPT)
    (path,) = log_files(folder.ratings_path)
    path.write_bytes(path.read_bytes().rstrip())
    rate(folder, "a", REJECT, UNSURE)
    with path.open() as lines:
        assert [json.loads(line)["value"] for line in lines] == [ACCEPT, REJECT, UNSURE]


@given(
    field=st.sampled_from(["id", "rater", "kind", "value", "first_frame", "time_us", "format_version"]),
    value=st.none() | st.lists(st.integers(), max_size=2) | st.just({}),
)
def test_a_damaged_field_is_reported_and_never_read_as_a_rating(tmp_path_factory, field, value):
    folder = review_of(tmp_path_factory.mktemp("review"), "x")
    rate(folder, "a", ACCEPT)
    (path,) = log_files(folder.ratings_path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: value}))
    assert not folder.log().actions
    assert path.name in folder.log().problems[0]


def test_ratings_of_a_newer_format_are_refused_rather_than_skipped(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer"):
        read_log([tmp_path / "a.jsonl"])


def test_adjudication_settles_the_disputed_clips_and_keeps_the_originals(tmp_path):
    folder = review_of(tmp_path)
    keys = rate(folder, "a", ACCEPT, ACCEPT, UNSURE, REJECT).clips
    rate(folder, "b", ACCEPT, REJECT, UNSURE, REJECT)
    assert [ratings(folder)[key].final for key in keys[:4]] == [ACCEPT, None, None, REJECT]
    assert rate(folder, "a", REJECT, role=Role.ADJUDICATOR).clips == keys[1:3]
    assert rate(folder, "c", ACCEPT, role=Role.ADJUDICATOR).done == 2
    assert [ratings(folder)[key].final for key in keys[:4]] == [ACCEPT, REJECT, ACCEPT, REJECT]
    assert ratings(folder)[keys[1]].verdicts == {"a": ACCEPT, "b": REJECT}
    assert Sitting(folder, "b").originals == {}


def test_a_correction_wins_even_when_the_clock_was_put_back(tmp_path, monkeypatch):
    folder = review_of(tmp_path, "x")
    rate(folder, "a", ACCEPT)
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    key = rate(folder, "a", REJECT).clip
    assert ratings(folder)[key].final == REJECT


def test_merging_in_either_order_or_twice_gives_the_same_ratings(tmp_path):
    here = review_of(tmp_path / "here")
    rate(here, "a", ACCEPT, ACCEPT)
    there = ReviewFolder(shutil.copytree(here.path, tmp_path / "there"))
    Sitting(there, "a").undo()
    rate(there, "b", REJECT)
    rate(here, "a", UNSURE)
    assert here.merge([there.path]).added == 2
    assert there.merge(log_files(here.ratings_path)).added == 1
    assert here.merge([there.ratings_path, here.path]).added == 0
    assert ratings(here) == ratings(there)
    assert [clip.verdicts for clip in ratings(here).values()] == [{"a": ACCEPT, "b": REJECT}, {"a": UNSURE}]


def test_merging_what_holds_no_ratings_changes_nothing(tmp_path):
    here, there = review_of(tmp_path / "here"), review_of(tmp_path / "there")
    rate(there, "b", REJECT)
    (tmp_path / "scores.csv").write_text("source,state\n")
    with pytest.raises(InputError, match=r"scores\.csv.*no ratings"):
        here.merge([there.path, tmp_path / "scores.csv"])
    assert ratings(here) == {}


def test_a_new_queue_keeps_the_ratings_and_the_queue_it_replaces(tmp_path):
    folder = review_of(tmp_path, ["xx", "x", "x"])
    rate(folder, "a", ACCEPT, ACCEPT, ACCEPT)
    queue = folder.set_queue(queue_of(["x", "."]))
    assert len(ratings(folder)) == len(queue.recordings) == 3
    assert Sitting(folder, "a").done == 1
    assert len(list((tmp_path / "earlier_queues").iterdir())) == 1


def test_two_raters_at_once_both_survive_when_one_is_killed(tmp_path):
    folder = review_of(tmp_path)
    script = (
        "import itertools, sys\n"
        "from USQualityGuidanceLib.review.sitting import ReviewFolder, Sitting\n"
        "sitting = Sitting(ReviewFolder(sys.argv[1]), 'b')\n"
        "for number in itertools.count():\n"
        "    sitting.comment(str(number))\n"
        "    print(number, flush=True)\n"
    )
    mine = Sitting(folder, "a")
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE, text=True) as other:
        for number in range(30):
            other.stdout.readline()
            mine.comment(str(number))
        other.kill()
        acknowledged = 30 + len(other.stdout.read().split())
    mine.give_verdict(ACCEPT)
    comments = {rater: [a.value for a in folder.log().actions if a.rater == rater] for rater in "ab"}
    assert comments["a"] == [*map(str, range(30)), ACCEPT]
    assert comments["b"][:acknowledged] == list(map(str, range(acknowledged)))


# Forking spares 200 interpreter starts. It is done in a fresh process, since the test runner has threads.
KILLER = """
import os, random, signal, sys, time
from USQualityGuidanceLib.review.sitting import ReviewFolder, Sitting

random.seed(0)
for life in range(200):
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        sitting = Sitting(ReviewFolder(sys.argv[1 + life // 10]), "a")
        for number in range(10**6):
            text = f"{life}.{number}"
            sitting.comment(text.ljust(5000))
            os.write(write, f"{text} ".encode())
    os.close(write)
    with open(read, "rb", buffering=0) as pipe:
        first = pipe.read(1)
        time.sleep(random.uniform(0, 0.003))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print((first + pipe.read()).decode())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_200_kills_at_random_moments_lose_no_acknowledged_rating(tmp_path):
    folders = [review_of(tmp_path / str(number)) for number in range(20)]
    command = [sys.executable, "-c", KILLER, *(folder.path for folder in folders)]
    acknowledged = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    saved = {action.value.strip() for folder in folders for action in folder.log().actions}
    assert len({text.split(".")[0] for text in acknowledged}) == 200
    assert set(acknowledged) <= saved
