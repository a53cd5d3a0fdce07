"""However a writer is stopped, its folder holds the old result or the new."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import writers
from support.old_release import contents

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import output_kinds as kinds
from USQualityGuidanceLib.core import staging
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.staging import Busy, settle
from USQualityGuidanceLib.guidance.storage import load_set

ROUNDS = int(os.environ.get("USQG_KILL_ROUNDS", 0))
"""Set this to kill the slow writers too, that many times each. A round takes about a minute."""
SLOW = ("demo", *writers.NEED_TORCH)
OLD_NAMES, NEW_NAMES = ("a", "gone/b", "both/c"), ("a", "added/d", "both/c")


def results(folder):
    """What a user sees: no hidden file, and no work folder."""
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def is_whole_new_result(folder):
    """The record lists what the finished writer wrote, so a result is whole if it is exactly those files."""
    records = [json.loads(path.read_bytes()) for path in folder.glob(".usqg-output*.json")]
    listed = {name: digest for record in records for name, digest in record["files"].items()}
    found = {name for name, data in results(folder).items() if data is not None} - {"mine.txt"}
    return found == set(listed) and all(content_hash(folder / name) == digest for name, digest in listed.items())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_writer_killed_at_random_moments_leaves_the_old_result_or_the_new(tmp_path):
    inputs, trials = writers.make_inputs(tmp_path), []
    for name, kind in writers.KINDS.items():
        if name in writers.NEED_TORCH and not writers.HAS_TORCH:
            continue
        for number in range(ROUNDS if name in SLOW else 3 * max(ROUNDS, 1)):
            out = tmp_path / f"{name} {number}"
            if name == "simulate":
                assert main([*writers.command(name, inputs, out), "--seed=1"]) == 0
            else:
                writers.write_stand_in(out, kind)
            (out / "mine.txt").write_text("the user's")
            trials.append((writers.command(name, inputs, out), f"{out}{os.sep}", len(trials), number % 2 == 1))
    before = [results(Path(folder)) for _, folder, _, _ in trials]
    imports = (
        ["USQualityGuidanceTraining.guidance.fitting", "matplotlib.figure"] if ROUNDS and writers.HAS_TORCH else []
    )
    killer = [sys.executable, "-P", Path(writers.__file__).with_name("killer.py"), *imports]
    done = subprocess.run(killer, input=json.dumps(trials), capture_output=True, text=True, check=True)
    statuses = list(map(int, done.stdout.split()))
    outcomes = []
    for (words, folder, _, _), old, status in zip(trials, before, statuses, strict=True):
        staging.Staging(Path(folder), "-scan.mha" if words[0] == "simulate" else "").settle()
        assert status in (0, -signal.SIGKILL), (words, done.stderr[-2000:])
        is_old = results(Path(folder)) == old
        assert is_old or is_whole_new_result(Path(folder)), words
        assert not (is_old and status == 0), words
        assert Path(folder, "mine.txt").read_text() == "the user's"
        outcomes.append((status, is_old))
    assert {(-signal.SIGKILL, True), (-signal.SIGKILL, False)} <= set(outcomes)


def write_new(folder):
    with Output(folder, kinds.POSES, None, overwrite=True).writing() as new:
        for name in NEW_NAMES:
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(f"the new {name}")


@pytest.fixture
def old(tmp_path):
    return writers.write_stand_in(tmp_path / "out", kinds.POSES, OLD_NAMES)


@pytest.fixture
def new(tmp_path):
    write_new(tmp_path / "new")
    return contents(tmp_path / "new")


def before_each_move(monkeypatch, act):
    move, count = staging._move, itertools.count()

    def watched(source, target):
        act(next(count))
        move(source, target)

    monkeypatch.setattr(staging, "_move", watched)


def test_a_swap_cut_short_at_any_move_shows_no_mixture_and_is_finished_by_the_next_reader(
    old, new, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        before_each_move(patch, lambda number: shutil.copytree(old, tmp_path / f"cut {number}"))
        write_new(old)
    cut = list(tmp_path.glob("cut *"))
    assert len(cut) == 8
    for folder in cut:
        assert len({data.split()[1] for data in results(folder).values() if data}) <= 1
        settle(folder)
        assert contents(folder) == new


def test_a_set_whose_save_was_cut_short_opens(tmp_path, monkeypatch):
    words = writers.command("landmarks", tmp_path, tmp_path / "set")
    assert main(words) == 0
    with monkeypatch.context() as patch:
        before_each_move(patch, lambda number: number == 4 and shutil.copytree(tmp_path / "set", tmp_path / "cut"))
        assert main([*words, "--target", "third=2"]) == 0
    assert list(load_set(tmp_path / "cut").targets) == ["mine", "another", "third"]


@pytest.mark.parametrize("move", range(8))
def test_a_file_that_is_open_in_another_program_leaves_the_old_result(old, monkeypatch, move):
    def refuse(number):
        if number == move:
            raise PermissionError(errno.EACCES, "in use", "a")

    before = contents(old)
    before_each_move(monkeypatch, refuse)
    with pytest.raises(InputError, match="Close it if it is open"):
        write_new(old)
    assert contents(old) == before


@pytest.mark.parametrize("move", range(8))
def test_ctrl_c_during_the_swap_still_ends_it(old, new, monkeypatch, move):
    def interrupt(number):
        if number == move:
            raise KeyboardInterrupt

    before_each_move(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_new(old)
    assert contents(old) == new


@pytest.mark.parametrize("name", ["score", "landmarks", "review export", "simulate"])
def test_a_full_disk_leaves_the_old_result_and_no_new_folder(tmp_path, capsys, name):
    resource = pytest.importorskip("resource")
    inputs, out = writers.make_inputs(tmp_path), tmp_path / "results" / "out"
    words = writers.command(name, inputs, out)
    assert main(words) == 0
    before, limits = results(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        statuses = [main(words), main(writers.command(name, inputs, tmp_path / "another" / "out"))]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert statuses == [1, 1]
    assert "the results do not fit" in capsys.readouterr().err
    assert results(out) == before
    assert not results(tmp_path / "another" / "out")


def test_two_jobs_never_write_to_one_folder_at_once(old):
    with Output(old, kinds.POSES, None, overwrite=True).writing() as first:
        (first / "a").write_text("the first job's")
        with pytest.raises(Busy, match="another job is writing here"):
            write_new(old)
    assert results(old) == {"a": b"the first job's"}
