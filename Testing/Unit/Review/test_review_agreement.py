import numpy as np
import pytest
from scipy.stats import beta
from sklearn.metrics import cohen_kappa_score, recall_score
from support.reviews import queue_of

from USQualityGuidanceLib.review.actions import Verdict
from USQualityGuidanceLib.review.agreement import measure_agreement
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.ratings import ClipRatings, Rating
from USQualityGuidanceLib.review.statistics import cohen_kappa, weighted_share

ACCEPT, REJECT, UNSURE, WRONG_PLANE = Verdict


def rated(adjudicated=None, **verdicts):
    return ClipRatings({rater: Rating(verdict) for rater, verdict in verdicts.items()}, {}, adjudicated)


def two_raters(random, count, copied):
    """The second copies the first with the chance `copied`, which is then the true kappa."""
    first, own = random.choice([ACCEPT, REJECT, UNSURE], (2, count), p=[0.55, 0.35, 0.1])
    return list(first), list(np.where(random.random(count) < copied, first, own))


@pytest.mark.parametrize("seed", range(5))
def test_kappa_equals_scikit_learns(seed):
    first, second = two_raters(np.random.default_rng(seed), 40, seed / 5)
    assert cohen_kappa(first, second, range(40)).value == pytest.approx(cohen_kappa_score(first, second))


def test_kappas_interval_holds_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    estimates = [cohen_kappa(*two_raters(random, 60, 0.6), range(60)) for _ in range(200)]
    assert 0.91 <= np.mean([estimate.low <= 0.6 <= estimate.high for estimate in estimates]) <= 0.99


def test_many_clips_of_the_same_subjects_do_not_narrow_the_interval_as_new_subjects_would():
    first, second = two_raters(np.random.default_rng(0), 30, 0.5)
    repeated = cohen_kappa(first * 9, second * 9, list(range(30)) * 9)
    independent = cohen_kappa(first * 9, second * 9, range(270))
    assert repeated.high - repeated.low > 2.5 * (independent.high - independent.low)


def test_agreeing_on_six_clips_is_not_reported_as_certain():
    kappa = cohen_kappa([ACCEPT, REJECT] * 3, [ACCEPT, REJECT] * 3, [0] * 6)
    assert (kappa.value, kappa.resampled) == (1, "clips")
    assert kappa.low < 0.5


def test_kappa_is_undefined_when_every_verdict_is_the_same():
    assert cohen_kappa([ACCEPT] * 5, [ACCEPT] * 5, range(5)) is None


def test_an_unweighted_share_has_the_jeffreys_interval():
    share = weighted_share([True] * 17 + [False] * 3, [1] * 20, range(20), (1, 1))
    assert (share.low, share.high) == pytest.approx(beta(17.5, 3.5).interval(0.95), abs=0.015)


def test_weighted_sensitivity_and_specificity_equal_scikit_learns():
    random = np.random.default_rng(1)
    queue = queue_of(["".join(random.choice(list("x....."), 30)) for _ in range(30)], sample=20)
    flagged = [clip.segment.flagged for clip in queue.clips]
    bad = [random.random() < (0.8 if flag else 0.2) for flag in flagged]
    ratings = {clip.key: rated(a=REJECT if own else ACCEPT) for clip, own in zip(queue.clips, bad, strict=True)}
    weights = [clip.sampling_weight * clip.segment.length for clip in queue.clips]
    expected = recall_score(bad, flagged, sample_weight=weights, average=None)
    model = measure_agreement(queue, ratings).model
    assert queue.unflagged_total > 20
    assert (model.specificity.value, model.sensitivity.value) == pytest.approx(expected)


def test_a_half_finished_sample_recovers_the_whole_archives_sensitivity():
    # 40 of 50 flagged clips are bad, and so are 40 of 400 unflagged ones: the model finds half.
    def is_bad(clip):
        number = int(clip.key.recording, 16)
        return number < 40 or number >= 410

    estimates = []
    for seed in range(25):
        queue = queue_of("x" * 50 + "." * 400, sample=150, seed=seed)
        ratings = {clip.key: rated(a=REJECT if is_bad(clip) else ACCEPT) for clip in queue.clips[:100]}
        estimates.append(measure_agreement(queue, ratings).model.sensitivity)
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0.5, abs=0.05)
    assert sum(estimate.low <= 0.5 <= estimate.high for estimate in estimates) >= 22


def test_with_no_unflagged_clip_rated_the_sensitivity_is_unknown_and_not_perfect():
    queue = queue_of("xx..")
    report = measure_agreement(queue, {clip.key: rated(a=REJECT) for clip in queue.clips if clip.segment.flagged})
    assert report.model.sensitivity is None
    assert "unknown: no unflagged clip" in str(report)


def test_adjudication_changes_the_models_figures_but_not_kappa():
    queue = queue_of("xx..")
    one, two, three, four = sorted(clip.key for clip in queue.clips)
    ratings = {one: rated(a=REJECT, b=REJECT), two: rated(a=REJECT, b=ACCEPT), three: rated(a=ACCEPT, b=ACCEPT)}
    ratings |= {four: rated(a=ACCEPT), ClipKey("other", 0, 5): rated(a=UNSURE, b=ACCEPT)}
    before = measure_agreement(queue, ratings)
    after = measure_agreement(queue, ratings | {two: rated(ACCEPT, a=REJECT, b=ACCEPT)})
    assert (before.unresolved, after.unresolved, after.outside_queue, after.pairs[0].clips) == (1, 0, 1, 4)
    assert before.pairs == after.pairs
    assert (before.model.specificity.value, after.model.specificity.value) == pytest.approx((1, 2 / 3))
