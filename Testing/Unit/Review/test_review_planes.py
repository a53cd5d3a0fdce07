import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from support.exams import audit_of_stills, still_score
from support.reviews import queue_of, rate

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.review.actions import Answer, Verdict
from USQualityGuidanceLib.review.agreement import measure_agreement
from USQualityGuidanceLib.review.queue import QueuedRecording, build_queue
from USQualityGuidanceLib.review.ratings import ClipRatings, Rating, ratings_by_clip
from USQualityGuidanceLib.review.sitting import Sitting

ACCEPT, REJECT, UNSURE, WRONG_PLANE = Verdict


def queue_of_stills(texts, **options):
    """Still n has the content hash n, and is subject n."""
    scores = {f"{number:064x}": [still_score(text)] for number, text in enumerate(texts)}
    recordings = {digest: QueuedRecording(int(digest, 16)) for digest in scores}
    return build_queue(scores, recordings, "auto", names_planes=True, **options)


def number_of(clip):
    return int(clip.key.recording, 16)


def rated(*verdicts, queue="", criteria=None):
    return ClipRatings({f"r{n}": Rating(own, criteria or {}, queue=queue) for n, own in enumerate(verdicts)})


def queued(folder):
    """Each clip as (exam/file, plane, flagged)."""
    paths = folder.locations().find_all(folder.queue().recordings)
    names = {digest: f"{path.parent.name}/{path.stem}" for digest, path in paths.items()}
    return {(names[clip.key.recording], clip.key.plane, clip.segment.flagged) for clip in folder.queue().clips}


def test_a_rare_plane_gets_its_share_of_the_sample_and_weights_that_undo_it():
    queue = queue_of_stills(["abdomen"] * 200 + ["femur"] * 20 + ["thorax"] * 2, sample=22)
    for plane, count, total in (("abdomen", 10, 200), ("femur", 10, 20), ("thorax", 2, 2)):
        weights = [clip.sampling_weight for clip in queue.clips if clip.key.plane == plane]
        assert (len(weights), sum(weights)) == (count, pytest.approx(total))


def test_queues_of_the_doubtful_planes_of_each_exams_best_and_of_one_plane(tmp_path):
    exams = {
        "a": ["femur!size", "femur:30", "femur:70", "abdomen!gain:2", "abdomen!gain:3", "other"],
        "b": ["transthalamic:90", "transthalamic~transventricular"],
    }
    audit = audit_of_stills(tmp_path, exams)
    doubtful = {("a/4", "abdomen", True), ("b/1", "transventricular", True)}
    assert queued(usqg.review_queue(audit, clips="doubtful", sample=0)) == doubtful
    assert main(["review", "queue", str(audit), "--clips", "Best", "--sample", "0"]) == 0
    good = {("a/2", "femur", False), ("b/0", "transthalamic", False)}
    assert queued(usqg.review_queue(audit, clips="best", sample=0)) == doubtful | good
    assert {name for name, _, _ in queued(usqg.review_queue(audit, plane="Femur"))} == {"a/0", "a/1", "a/2"}
    with pytest.raises(UsageError, match="no clip was named thorax: choose from abdomen, femur"):
        usqg.review_queue(audit, plane="thorax")


def test_ratings_from_another_models_queue_count_only_where_the_new_order_has_reached():
    # The old model flagged the bad clips that the new one finds, and 100 others. The new one finds 40 of 100.
    def verdict(clip):
        return REJECT if number_of(clip) < 40 or number_of(clip) >= 340 else ACCEPT

    estimates = []
    for seed in range(20):
        queue = queue_of("x" * 50 + "." * 350, sample=350, seed=seed)
        ratings = {clip.key: rated(verdict(clip), queue="old") for clip in queue.clips if number_of(clip) < 140}
        before = measure_agreement(queue, ratings)
        assert (before.model.sensitivity, before.not_reached) == (None, 140)
        fresh = [clip for clip in queue.clips if clip.key not in ratings]
        ratings |= {clip.key: rated(verdict(clip), queue=queue.id) for clip in [*fresh[:60], fresh[-1]]}
        estimates.append(measure_agreement(queue, ratings).model.sensitivity.value)
    assert np.mean(estimates) == pytest.approx(0.4, abs=0.05)
    ratings |= {clip.key: rated(verdict(clip), queue=queue.id) for clip in fresh}
    assert measure_agreement(queue, ratings).model.sensitivity.value == pytest.approx(0.4)


@pytest.mark.parametrize("other_planes", ["named", "called the wrong plane"])
def test_raters_who_guess_on_the_target_plane_gain_nothing_from_rejecting_the_others(other_planes):
    random, is_named = np.random.default_rng(0), other_planes == "named"
    others = ["abdomen!appearance" if is_named else "femur!appearance"] * 300
    queue = queue_of_stills(["femur!size"] * 15 + ["femur"] * 285 + others, sample=285)
    easy = rated(*[REJECT if is_named else WRONG_PLANE] * 2)
    ratings = {
        clip.key: easy if number_of(clip) >= 300 else rated(*random.choice([ACCEPT, REJECT], 2)) for clip in queue.clips
    }
    report = measure_agreement(queue, ratings)
    femur = report.planes["femur"]
    assert [pair.kappa.value for pair in (*femur.pairs, *report.pairs)] == pytest.approx([0, 0], abs=0.12)
    assert femur.model.sensitivity.high < 0.3
    if not is_named:
        assert (femur.model.right_plane.value, femur.model.wrong_plane_flagged.value) == (0.5, 1)


def test_disputed_clips_bound_the_figures_and_widen_their_intervals():
    queue = queue_of("x" * 10 + "." * 20)
    said = [(REJECT, REJECT)] * 8 + [(ACCEPT, REJECT)] * 10 + [(ACCEPT, ACCEPT)] * 12
    report = measure_agreement(queue, {clip.key: rated(*said[number_of(clip)]) for clip in queue.clips})
    sensitivity, specificity = report.model.sensitivity, report.model.specificity
    assert (sensitivity.value, sensitivity.least, sensitivity.most) == pytest.approx((1, 8 / 16, 1))
    assert (specificity.least, specificity.most) == pytest.approx((12 / 14, 1))
    assert sensitivity.low < 0.4
    assert "sensitivity between 0.50 and 1.00" in str(report)


def test_each_criterion_gets_the_raters_agreement_and_the_models_and_is_exported(tmp_path):
    folder = usqg.review_queue(audit_of_stills(tmp_path, {"a": ["femur!size"] * 2 + ["femur"] * 2 + ["abdomen"]}))
    fills, small = (
        "Fills at least 30% of the image",
        {clip.key for clip in folder.queue().clips if clip.segment.flagged},
    )
    for rater in ("a", "b"):
        sitting = Sitting(folder, rater)
        for key in sitting.clips:
            sitting.answer(fills, Answer.NOT_MET if key in small else Answer.MET)
            sitting.answer("Our own", Answer.MET if (key in small) == (rater == "a") else Answer.NOT_MET)
            sitting.give_verdict(REJECT if key in small else ACCEPT)
    size, own = usqg.review_agreement(folder.path).planes["femur"].criteria
    assert (size.criterion, size.not_met, size.answers) == (fills, 4, 8)
    assert [pair.kappa.value for pair in (*size.pairs, *size.model, *own.pairs)] == pytest.approx([1, 1, 1, -1])
    assert own.model == ()
    usqg.review_export(folder.path, tmp_path / "export")
    with open(tmp_path / "export" / "plane_agreement.csv", encoding="utf-8") as file:
        rows = {(row["plane"], row["criterion"], row["of"]): row["value"] for row in csv.DictReader(file)}
    assert (rows["femur", fills, "model"], rows["femur", "criterion_1", "rater_1"]) == ("1.0", "-1.0")


def as_release_0_1_0_wrote_it(folder, criteria):
    def without(fields, *names):
        return {name: value for name, value in fields.items() if name not in names}

    queue = without(json.loads((folder.path / "queue.json").read_text()), "selection", "names_planes")
    queue |= {"format_version": 1, "clips": [without(clip, "plane", "failed") for clip in queue["clips"]]}
    (folder.path / "queue.json").write_text(json.dumps(queue))
    (folder.path / "checklist.json").write_text(json.dumps({"format_version": 1, "criteria": criteria}))
    for path in folder.ratings_path.iterdir():
        actions = [without(json.loads(line), "plane", "queue") for line in path.read_text().splitlines()]
        path.write_text("".join("\n" + json.dumps(action | {"format_version": 1}) for action in actions))


def test_an_old_verdict_stays_with_the_plane_that_it_was_given_for(tmp_path):
    folder = usqg.review_queue(audit_of_stills(tmp_path, {"a": ["", "!appearance"]}, model="transventricular"))
    rate(folder, "a", *(REJECT if clip.segment.flagged else ACCEPT for clip in folder.queue().clips))
    as_release_0_1_0_wrote_it(folder, ["Our own"])
    assert usqg.review_agreement(folder.path).model.sensitivity.value == 1

    usqg.review_queue(audit_of_stills(tmp_path, {"a": ["transventricular", "abdomen"]}))
    sitting = Sitting(folder, "a")
    assert (sitting.done, sitting.clip.plane) == (1, "abdomen")
    sitting.give_verdict(ACCEPT)
    finals = sorted((key.plane, clip.final) for key, clip in ratings_by_clip(folder.log().actions).items())
    assert finals == [("abdomen", ACCEPT), ("transventricular", ACCEPT), ("transventricular", REJECT)]
    assert folder.checklists() == {"transventricular": ("Our own",)}


@pytest.mark.parametrize("models", [("mine", "abdomen"), ("abdomen", "mine")])
def test_ratings_pass_between_a_shipped_model_and_a_users_own_that_states_no_plane(tmp_path, models):
    folder = usqg.review_queue(audit_of_stills(tmp_path, {"a": ["", "!appearance"]}, model=models[0]))
    rate(folder, "a", ACCEPT, REJECT)
    as_release_0_1_0_wrote_it(folder, ["Our own"])
    usqg.review_queue(audit_of_stills(tmp_path, {"a": ["!appearance", ""]}, model=models[1]))
    assert Sitting(folder, "a").done == 2
    assert folder.checklists_of(folder.queue().planes) == {"abdomen": ("Our own",)}


def test_a_plane_that_the_user_named_is_not_exported(tmp_path):
    folder = usqg.review_queue(audit_of_stills(tmp_path, {"a": ["secret!size", "femur"]}))
    folder.set_queue(replace(folder.queue(), model="secret.toml"))
    rate(folder, "a", ACCEPT, REJECT)
    assert not any("secret" in path.read_text() for path in usqg.review_export(folder.path, tmp_path / "export"))
