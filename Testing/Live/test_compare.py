"""Live runs side by side, from summaries as a run writes them."""

import csv
import json

import pytest
from support.old_release import copy_old

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.io.live_summary import HeldClip, LiveSummary, PlaneRecord, write_summary


def write_run(folder, trainee, day, *searches_s, frames=100):
    """A search of None is a plane that was given up after a second."""
    best = HeldClip("recording.igs.mhd", 0, 59, 0.0, 2.0, 70.0, 0.1)
    planes = {
        plane: PlaneRecord(search_s=1, skipped=True)
        if search_s is None
        else PlaneRecord(search_s, search_s, 10.0 * search_s, 2.0, best, {"gain": 1.5})
        for plane, search_s in zip(("abdomen", "femur"), searches_s, strict=True)
    }
    started = f"2026-03-{day:02}T09:00:00+01:00"
    write_summary(
        folder, LiveSummary(frames, model="auto", finished=True, trainee=trainee, started=started, planes=planes)
    )


def rows_of(comparison):
    with comparison.table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_trainees_are_placed_by_skill_and_their_runs_by_date(tmp_path):
    runs = tmp_path / "runs"
    write_run(runs / "a", "slow", 9, 20, 22)
    write_run(runs / "b", "Slow", 2, 40, 44)
    write_run(runs / "c", "=quick<b>", 3, 8, 9)
    write_run(runs / "d", "gives up", 3, 4, None)
    write_run(runs / "teacher" / "a", "teacher", 1, 3, 4)
    write_run(runs / "no image", "slow", 5, None, None, frames=0)
    comparison = usqg.compare([runs, runs / "a"], tmp_path / "out", expert=runs / "teacher")
    assert [trainee.name for trainee in comparison.trainees] == ["=quick<b>", "Slow", "gives up"]
    assert comparison.warnings == ("Left out, since no image came: runs/no image.",)
    femur = [row for row in rows_of(comparison) if row["plane"] == "femur"]
    names = ("trainee", "expert", "run", "run_number", "reached", "search_s", "missed_gain_s")
    assert [" ".join(row[name] for name in names) for row in femur] == [
        "'=quick<b> false runs/c 1 true 9 1.5",
        "Slow false runs/b 1 true 44 1.5",
        "Slow false runs/a 2 true 22 1.5",
        "gives up false runs/d 1 false 1 0.0",
        "teacher true teacher/a 1 true 4 1.5",
    ]
    page = comparison.report.read_text(encoding="utf-8")
    assert "Slow, run 2: 22.0" in page
    assert "the range of the expert" in page
    assert "quick<b>" not in page


def test_a_run_of_0_1_0_takes_part_with_the_plane_that_its_scores_show(tmp_path):
    (run,) = copy_old(tmp_path, "run")
    (row,) = rows_of(usqg.compare(run, tmp_path / "flagged"))
    assert (row["trainee"], row["plane"], row["reached"]) == ("run", "transventricular", "false")
    assert (row["missed_appearance_s"], row["path_length_mm"]) == ("1.0", "")

    scores, summary = run / "scores.csv", run / "summary.json"
    scores.write_text(scores.read_text().replace("0.0,true", "55.0,false"))
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"trainee": 7}))
    (row,) = rows_of(usqg.compare(run, tmp_path / "good"))
    assert (row["trainee"], row["reached_s"], row["best_quality"]) == ("7", "2.875", "55.0")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent"], "absent: does not exist"),
        (["empty"], "empty: holds no summary.json"),
        (["run", "cut"], "summary.json: is damaged"),
        (["run", "--expert", "run"], "no run is left"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", "T1", 1, 5, 6)
    for name in ("empty", "cut"):
        (tmp_path / name).mkdir()
    (tmp_path / "cut" / "summary.json").write_text('{"format_version": 1, "fra')
    assert main(["compare", *words, "--out", "out"]) != 0
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
