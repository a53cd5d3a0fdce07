import os
import subprocess
import sys

import numpy as np
import pytest

from USQualityGuidanceLib.benchmarking.inputs import USQG
from USQualityGuidanceLib.benchmarking.timing import Table, duration, side_by_side
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import UsqgError


def test_jobs_take_turns_after_one_call_each_to_warm_up():
    calls = []
    medians = side_by_side({name: lambda name=name: calls.append(name) for name in "ab"}, rounds=2, turn_s=0)
    assert "".join(calls) == "ababab" and list(medians) == ["a", "b"]


def test_a_table_prints_as_markdown():
    table = Table("Speed", ("Job", "Time"), [["one", duration(0.00234)], ["two", duration(2.345)]], "A note.")
    assert str(table) == "## Speed\n\n| Job | Time |\n| --- | --- |\n| one | 2.3 ms |\n| two | 2.35 s |\n\nA note."


@pytest.mark.parametrize(
    ("words", "cause"), [(["tiny"], "not tiny"), (["peers"], "--peers"), (["--data", "."], "--peers")]
)
def test_a_wrong_call_says_what_is_missing(words, cause, capsys):
    assert main(["benchmark", *words]) == 2
    assert cause in capsys.readouterr().err


def test_every_feature_runs_through_every_interface_and_leaves_nothing_behind(tmp_path):
    pytest.importorskip("slicer")
    pytest.importorskip("PySide6")
    scratch = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    done = subprocess.run(
        [*USQG, "benchmark", "small"], capture_output=True, text=True, cwd=tmp_path, env=os.environ | scratch
    )
    assert done.returncode == 0, done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines() if "|" in line]
    everywhere = {name.partition(":")[0] for name, *cells in rows[2:] if all(cells)}
    assert everywhere == {
        "score a recording",
        "locate",
        "landmarks",
        "audit stills",
        "review queue",
        "train quality on stills",
        "live",
    }
    assert not list(tmp_path.iterdir())


def test_a_peers_answers_are_kept_only_for_the_same_images(tmp_path):
    pytest.importorskip("monai")
    from USQualityGuidanceLib.benchmarking.peers import Trial

    trial, images = Trial(sys.executable, tmp_path), np.zeros((2, 8, 8), np.uint8)
    trial.hand_over(images, images, (4, 4))
    np.save(tmp_path / "no-such-peer.npy", [1.0, 2.0])
    trial.hand_over(images, images, (4, 4))
    assert trial.answer("no-such-peer", export=False).tolist() == [1, 2]
    trial.hand_over(images, images + 1, (4, 4))
    with pytest.raises(UsqgError, match=r"no-such-peer failed in .*anomalib"):
        trial.answer("no-such-peer", export=False)
