"""The paper's task on the public data, and its figures."""

import pytest

pytest.importorskip("torch")

from USQualityGuidanceTraining.reconstruction.tables import Row, table
from USQualityGuidanceTraining.reconstruction.task import APPROACH, GOOD, TASKS, cases


def test_each_bad_class_meets_only_the_good_clips_of_its_own_source(tmp_path):
    # Every slice scores worse than every still, which would make the approach look easy.
    clips = [(GOOD, "stills", 1), (GOOD, "stills", 3), ("transcerebellar", "stills", 2), ("abdomen", "stills", 4)]
    clips += [(GOOD, "volumes", 9), (APPROACH, "volumes", 8)]
    kinds, sources, values = map(list, zip(*clips, strict=True))
    Row("model", kinds, sources, ["one subject"] * 6, {"video": values}, {"steps": 7}).save(tmp_path)
    cells = table([Row.load(tmp_path / "model.json")], "transcerebellar").splitlines()[-1].strip("| ").split(" | ")
    assert cells[:7] == ["model", "7", "0.500 (no interval)", "0.500", "1.000", "0.000", f"{5 / 9:.3f}"]


@pytest.mark.parametrize("task", TASKS)
def test_only_good_clips_are_learned_and_no_subject_is_in_two_parts(task, public_data):
    train, validation, test = (cases(public_data, task, p) for p in ("train", "validation", "test"))
    assert {case.kind for case in train} == {GOOD}
    assert {case.kind for case in test} == {GOOD, TASKS[task][1], "abdomen", APPROACH}
    subjects = [{case.subject for case in part} for part in (train, validation, test)]
    assert len(set.union(*subjects)) == sum(map(len, subjects))
