import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support.exams import audit_of_stills
from support.panel_scans import head
from support.reviews import rate, review_of, write_simulated_archive

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.io.protocol import read_protocol, write_protocol
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.comparison import HeldOutClip, Judgement, Outcome, compare, hold_out
from USQualityGuidanceLib.review.sitting import Sitting


def test_the_weighted_auc_equals_scikit_learns_ties_included():
    random = np.random.default_rng(0)
    bad, weights = random.random(60) < 0.4, random.uniform(1, 9, 60)
    old, new = random.integers(0, 5, 60) + bad, random.integers(0, 5, 60) + 4 * bad
    result = compare(
        [
            HeldOutClip(n // 3, bad[n], weights[n], Judgement(old[n], old[n] > 3), Judgement(new[n], new[n] > 3))
            for n in range(60)
        ]
    )
    expected = [roc_auc_score(bad, anomalies, sample_weight=weights) for anomalies in (old, new)]
    assert [result.old.auc, result.new.auc] == pytest.approx(expected)
    assert 0 < result.auc_gain.low < expected[1] - expected[0] < result.auc_gain.high


def test_with_no_rejected_clip_there_is_no_auc():
    result = compare([HeldOutClip(1, False, 1.0, Judgement(1, True), Judgement(0, False))])
    assert (result.new.auc, result.new.sensitivity, result.new.specificity.value) == (None, None, 1)
    assert result.outcome == Outcome.UNKNOWN


@pytest.mark.parametrize(
    ("old_misses", "new_misses", "outcome"),
    [(0, 15, "worse"), (0, 1, "looks_worse"), (2, 2, "no_worse"), (1, 0, "no_worse"), (15, 0, "better")],
)
def test_a_new_model_that_ranks_as_well_but_flags_fewer_bad_clips_is_called_worse(old_misses, new_misses, outcome):
    def judged(number, misses):
        return Judgement(float(number < 20), misses <= number < 20)

    result = compare([HeldOutClip(n, n < 20, 1.0, judged(n, old_misses), judged(n, new_misses)) for n in range(40)])
    assert result.auc_gain.value == 0
    assert result.outcome == outcome
    assert ("Keep the old one" in str(result)) == (new_misses > old_misses)


@given(st.sets(st.integers(0, 20), min_size=3), st.sets(st.integers(0, 20)), st.integers(0, 9))
def test_only_unseen_subjects_are_held_out_and_two_remain_to_learn_from(accepted, unseen, seed):
    held_out = hold_out(accepted, unseen, seed)
    assert held_out <= unseen
    assert bool(held_out) == bool(unseen)
    assert len(accepted - held_out) >= 2


def test_too_few_subjects_get_a_message_saying_how_many_are_needed(tmp_path):
    rate(review_of(tmp_path), "a", Verdict.ACCEPT, Verdict.ACCEPT)
    with pytest.raises(UsqgError, match=r"at least 3 subjects.* there are 2"):
        usqg.review_retrain(tmp_path)


def test_retraining_learns_from_accepted_clips_and_compares_on_subjects_that_neither_model_saw(tmp_path):
    scans = write_simulated_archive(tmp_path / "scans")
    heads, abdomens = sorted(scans.rglob("transventricular.mha")), sorted(scans.rglob("abdomen.mha"))
    usqg.train_quality([*heads[:2], abdomens[0]], tmp_path / "old")
    usqg.audit([scans], tmp_path / "audit", model=tmp_path / "old", jobs=1)
    folder = usqg.review_queue(tmp_path / "audit")
    sitting = Sitting(folder, "a")
    while sitting.done < len(sitting.clips):
        is_head = folder.locations().find(sitting.clip.recording) in heads
        sitting.give_verdict(Verdict.ACCEPT if is_head else Verdict.REJECT)
    with pytest.raises(UsageError, match="choose another folder"):
        usqg.review_retrain(folder.path, tmp_path / "old")

    report = usqg.review_retrain(folder.path)
    (done,) = report.planes.values()
    old, new = QualityModel.load(tmp_path / "old"), QualityModel.load(report.model)
    seen_by_neither = [path for path in heads + abdomens if not old.has_seen(path) and not new.has_seen(path)]
    assert not any(map(new.has_seen, abdomens))
    assert (done.fit.subjects, done.comparison.subjects, len(seen_by_neither)) == (5, 4, 4)
    assert done.comparison.auc_gain.value == pytest.approx(done.comparison.new.auc - done.comparison.old.auc)
    assert "simulated" in str(report)
    assert json.loads((report.model / "comparison.json").read_text())["subjects"] == 4


def test_a_protocol_is_retrained_plane_by_plane_and_keeps_the_old_model_where_the_new_is_not_shown_good(tmp_path):
    planes = ("transventricular", "transthalamic", "abdomen")
    write_protocol(tmp_path / "ours.toml", {plane: plane for plane in planes})
    # Only the first plane has rejected clips to compare on, and the last has too few clips to learn from.
    stills = ["transventricular"] * 4 + ["transventricular!shadow"] + ["transthalamic"] * 4
    exams = {f"exam{n}": stills + ["abdomen"] * (n < 2) for n in range(8)}

    def draw(text, seed):
        return head(seed, shadowed="!" in text)

    audit = audit_of_stills(tmp_path, exams, planes=planes, model=str(tmp_path / "ours.toml"), draw=draw)
    folder = usqg.review_queue(audit, sample=100)
    rate(folder, "a", *(Verdict.REJECT if clip.segment.flagged else Verdict.ACCEPT for clip in folder.queue().clips))
    report = usqg.review_retrain(audit)
    outcomes = {plane: own.comparison.outcome for plane, own in report.planes.items()}
    assert (outcomes["transventricular"].is_safe, outcomes["transthalamic"]) == (True, Outcome.UNKNOWN)
    assert "at least 3 subjects" in report.skipped["abdomen"]
    new = str(report.model / "transventricular")
    assert read_protocol(report.model).models == {plane: plane for plane in planes} | {"transventricular": new}
    assert QualityModel.load(report.model).model_of("transventricular").planes == ("transventricular",)
    assert "uses the new model for transventricular, and the old for the rest" in str(report)
