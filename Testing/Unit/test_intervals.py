"""The intervals of `usqg evaluate quality` stay honest on few subjects."""

import numpy as np
import pytest
from scipy import stats

from USQualityGuidanceTraining.evaluation.metrics import auc_with_interval, interval, share


def subjects_of(count, clips_each=1):
    return np.repeat(np.arange(count), clips_each).astype(str)


@pytest.mark.parametrize("clips_each", [1, 40])
def test_15_subjects_that_are_all_right_give_the_jeffreys_interval_however_many_clips_each_has(clips_each):
    found = share(np.ones(15 * clips_each, bool), subjects_of(15, clips_each))
    assert (found.value, found.high) == (1, 1)
    assert found.low == pytest.approx(stats.beta.ppf(0.025, 15.5, 0.5), abs=0.015)


def test_the_aucs_interval_holds_the_truth_where_few_subjects_are_often_told_apart_perfectly():
    rng, bad, gap = np.random.default_rng(0), np.arange(16) >= 8, 2.5
    found = [auc_with_interval(bad, rng.normal(gap * bad), subjects_of(16)) for _ in range(12)]
    assert any(one.value == 1 for one in found)
    assert all(one.low < stats.norm.cdf(gap / np.sqrt(2)) < one.high for one in found)


def test_one_subject_gives_no_interval():
    assert str(interval(lambda rows: 0.5, subjects_of(1, 30))) == "0.500 (no interval)"
