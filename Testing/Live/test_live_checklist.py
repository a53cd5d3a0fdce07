"""The checklist's rules, on clips as a live run cuts them: 2 s long, six a second."""

import pytest

from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.pipeline.live.checklist import Checklist, Moment

PLANES = ("head", "abdomen", "femur")


def feed(checklist, plane, from_s, to_s, quality=50.0, failed=(), state=State.OK):
    """The clips that end in this span, while the probe moves 10 mm a second."""
    for sixth in range(round(from_s * 6), round(to_s * 6) + 1):
        end_s = sixth / 6
        verdict = {"anomaly": 1 - quality / 100, "quality": quality, "flagged": bool(failed), "failed": failed}
        clip = ClipScore("a.mhd", sixth - 12, sixth, end_s - 2, end_s, state, "m", plane=plane, **verdict)
        checklist.take(clip, 10 * end_s)


def marks(checklist):
    shown = checklist.shown()
    return " ".join(row.mark for row in shown.rows), shown.current


def test_planes_are_ticked_off_in_any_order_and_each_gets_its_own_search():
    checklist = Checklist(PLANES)
    feed(checklist, "abdomen", 2, 4, failed=("size", "gain"))
    feed(checklist, "abdomen", 4.17, 5)
    assert marks(checklist) == ("missing missing missing", "head")
    feed(checklist, "abdomen", 5.17, 7.17)
    assert marks(checklist) == ("missing done missing", "head")
    feed(checklist, "head", 10, 11)
    assert marks(checklist) == ("done done missing", "femur")
    head, abdomen, femur = checklist.records(Moment(15, 150)).values()
    assert (abdomen.reached_s, abdomen.search_s, abdomen.held_s) == pytest.approx((5.167, 5.167, 3), abs=0.01)
    assert abdomen.missed_s == pytest.approx({"size": 2, "gain": 2}, abs=0.01)
    assert (head.reached_s, head.search_s, head.path_length_mm) == pytest.approx((11, 3.833, 38.3), abs=0.05)
    assert (femur.reached_s, femur.search_s, femur.path_length_mm, femur.best) == (None, 4, 40, None)


@pytest.mark.parametrize(
    "between", [{"plane": "head", "failed": ("motion",)}, {"plane": "femur"}, {"plane": "", "state": State.FROZEN}]
)
def test_passing_through_a_plane_twice_ticks_nothing(between):
    checklist = Checklist(PLANES)
    feed(checklist, "head", 2, 2.83)
    feed(checklist, from_s=3, to_s=3, **between)
    feed(checklist, "head", 3.17, 4)
    feed(checklist, "head", 9, 9.83)  # After a gap in the stream.
    assert checklist.shown().ticks == 0


def test_a_lucky_moment_is_not_the_best_clip():
    checklist = Checklist(PLANES)
    feed(checklist, "head", 2, 2.5, quality=99)
    feed(checklist, "head", 6, 6, quality=70)
    feed(checklist, "head", 6.17, 8, quality=60)
    feed(checklist, "head", 12, 12.5, quality=98)
    best = checklist.records(Moment(13))["head"].best
    assert (best.quality, best.end_s) == (70, 6)


def test_skipping_moves_on_and_repeating_needs_a_new_hold_and_keeps_the_first_arrival():
    checklist = Checklist(PLANES)
    checklist.repeat(Moment(0.5))
    checklist.skip(Moment(1, 10))
    assert marks(checklist) == ("skipped missing missing", "abdomen")
    feed(checklist, "abdomen", 2, 4)
    checklist.repeat(Moment(4, 40))
    feed(checklist, "abdomen", 4.17, 6.83, quality=80)
    assert marks(checklist) == ("skipped missing missing", "abdomen")
    feed(checklist, "abdomen", 7, 7)
    checklist.skip(Moment(8, 80))
    assert marks(checklist) == ("skipped done skipped", "")
    checklist.skip(Moment(9, 90))
    assert marks(checklist) == ("skipped done missing", "femur")
    feed(checklist, "head", 12, 13)
    head, abdomen, _ = checklist.records(Moment(13, 130)).values()
    assert (abdomen.reached_s, abdomen.search_s, abdomen.repeats, abdomen.best.quality) == (3, 2, 1, 80)
    assert (head.reached_s, head.search_s, head.skipped) == (13, 5, True)
