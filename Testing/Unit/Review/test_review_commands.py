import csv
import json
import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score, recall_score
from support.reviews import audit_of, rate, review_of, windows, write_scan

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.io.live_summary import LiveSummary, write_summary
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.review.actions import Answer, Role, Verdict
from USQualityGuidanceLib.review.dictionary import TABLES
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.locations import Locations
from USQualityGuidanceLib.review.sitting import Sitting

ACCEPT, REJECT, UNSURE, WRONG_PLANE = Verdict


@pytest.fixture
def study(tmp_path):
    scans = tmp_path / "study" / "scans"
    flags = {scans / "one" / "a.mha": "x.....", scans / "one" / "b.mhd": "xx", scans / "two" / "a.mha": "."}
    audit_of(tmp_path / "study" / "audit", flags)
    return tmp_path / "study"


def found(review):
    folder = ReviewFolder.open(review)
    return [folder.locations().find(digest) for digest in folder.queue().recordings]


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_commands_queue_merge_and_measure(study, tmp_path, capsys):
    audit = str(study / "audit")
    assert main(["review", "queue", audit, "--sample", "1", "--plane", "Abdomen", "--magnification", "50"]) == 0
    here = ReviewFolder.open(audit)
    there = ReviewFolder(shutil.copytree(here.path, tmp_path / "laptop"))
    rate(here, "a", ACCEPT, REJECT, ACCEPT)
    rate(there, "b", ACCEPT, REJECT, REJECT)
    assert main(["review", "merge", audit, str(there.path)]) == main(["review", "agreement", audit]) == 0
    printed = capsys.readouterr().out
    assert "2 of 2 flagged clips, and 1 of 2 unflagged" in printed
    assert "kappa 0.40" in printed
    assert "Fills at least 50% of the image" in here.checklists()["transventricular"]
    assert len({recording.subject for recording in here.queue().recordings.values()}) == 2


@pytest.mark.parametrize("step", ["queue", "agreement", "retrain"])
def test_a_folder_with_nothing_to_review_is_a_wrong_call(tmp_path, capsys, step):
    assert main(["review", step, str(tmp_path)]) == 2
    assert str(tmp_path) in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_review_that_moves_with_its_scans_finds_them(study, tmp_path):
    rate(usqg.review_queue(study / "audit"), "a", ACCEPT)
    moved = study.rename(tmp_path / "elsewhere")
    assert all(path.is_relative_to(moved) for path in found(moved / "audit"))
    assert Sitting(ReviewFolder.open(moved / "audit"), "a").done == 1


@pytest.mark.parametrize("before_queueing", [False, True])
def test_scans_that_were_moved_and_renamed_are_found_by_their_content(study, tmp_path, before_queueing):
    if not before_queueing:
        usqg.review_queue(study / "audit")
    moved = (study / "scans").rename(tmp_path / "archive")
    (moved / "two" / "a.mha").rename(moved / "renamed.mha")
    if before_queueing:
        usqg.review_queue(study / "audit")
    assert found(study / "audit") == [None] * 3
    assert usqg.review_find(study / "audit", moved / "one") == 1
    assert main(["review", "find", str(study / "audit"), str(moved)]) == 0
    assert {path.name for path in found(study / "audit")} == {"a.mha", "b.mhd", "renamed.mha"}


@pytest.mark.parametrize("name", ["a.mha", "b.raw"])
def test_another_scan_under_the_same_name_is_never_shown_in_its_place(study, name):
    usqg.review_queue(study / "audit")
    assert None not in found(study / "audit")
    path = study / "scans" / "one" / name
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**10))
    assert found(study / "audit").count(None) == 1


def test_ratings_and_the_edited_checklist_survive_scoring_again_elsewhere(study, tmp_path):
    folder = usqg.review_queue(study / "audit")
    folder.set_checklists({"transventricular": ["Our own"]})
    rate(folder, "a", ACCEPT, ACCEPT, REJECT, REJECT)
    scans = (study / "scans").rename(tmp_path / "moved")
    flags = {scans / "one" / "a.mha": "......", scans / "one" / "b.mhd": "..", scans / "two" / "a.mha": "x"}
    usqg.review_queue(audit_of(study / "audit", flags))
    report = usqg.review_agreement(study / "audit")
    assert (report.queued, report.rated, report.outside_queue) == (3, 2, 2)
    assert folder.checklists() == {"transventricular": ("Our own",)}
    usqg.review_export(folder.path, tmp_path / "export")
    assert len(read(tmp_path / "export" / "ratings.csv")) == 4


def test_a_live_session_from_another_computer_is_queued_as_one_subject_once_it_has_ended(tmp_path):
    names = ["recording.igs.mhd", "recording-2.igs.mhd"]
    for number, name in enumerate(names):
        write_scan(tmp_path / name, 25, level=number)
    write_scores(tmp_path / "scores.csv", [row for name in names for row in windows("x.", f"D:\\live\\{name}")])
    write_summary(tmp_path, LiveSummary())
    with pytest.raises(InputError, match="still recording"):
        usqg.review_queue(tmp_path)
    os.utime(tmp_path / "summary.json", (0, 0))  # It crashed long ago.
    queue = usqg.review_queue(tmp_path).queue()
    assert [recording.subject for recording in queue.recordings.values()] == [1, 1]
    assert {path.name for path in found(tmp_path)} == set(names)


@pytest.fixture
def private(tmp_path):
    """A review in which everything that a user can name is named SECRET."""
    audit = audit_of(tmp_path / "SECRET audit", {tmp_path / "SECRET 2024-03-09" / "1.2.840.5.mha": "x....."})
    folder = usqg.review_queue(audit)
    folder.set_queue(replace(folder.queue(), model=str(tmp_path / "SECRET model")))
    sitting = Sitting(folder, "SECRET rater", blind=False)
    sitting.comment("=SECRET()")
    sitting.answer("SECRET criterion", Answer.MET)
    sitting.answer("Fills at least 50% of the image", Answer.NOT_MET)
    sitting.mark(sitting.clip.first_frame, [(3, 4.5)])
    sitting.give_verdict(UNSURE)
    rate(folder, "SECRET judge", ACCEPT, role=Role.ADJUDICATOR)
    return folder


def test_an_export_holds_no_name_path_hash_uid_date_or_free_text(private, tmp_path):
    files = usqg.review_export(private.path, tmp_path / "export")
    assert sorted(files) == sorted((tmp_path / "export").glob("[!.]*"))
    everything = " ".join(path.read_text(encoding="utf-8") for path in files)
    assert not re.search(r"(?i)secret|1\.2\.840|\.mha|[0-9a-f]{32}|\d{4}-\d\d-\d\d|(?<![.\d])\d{10}", everything)
    assert tmp_path.name not in everything
    tables = json.loads((tmp_path / "export" / "review.json").read_text())
    assert [row["criterion"] for row in tables["criteria"]] == ["criterion_1", "Fills at least 50% of the image"]
    assert [(row["role"], row["verdict"], row["blind"]) for row in tables["ratings"]] == [
        ("rater", "unsure", False),
        ("adjudicator", "accept", True),
    ]
    assert [(row["column"], row["row"]) for row in tables["markups"]] == [(3, 4.5)]


def test_free_text_is_exported_on_request_and_stays_text_in_a_spreadsheet(private, tmp_path):
    assert main(["review", "export", str(private.path), "--out", str(tmp_path / "export"), "--free-text"]) == 0
    first = read(tmp_path / "export" / "ratings.csv")[0]
    assert (first["comment"], first["rater"]) == ("'=SECRET()", "rater_1")


def test_an_export_is_never_written_around_the_private_files(private):
    for out in (private.path, private.path.parent):
        with pytest.raises(UsageError, match="names and paths"):
            usqg.review_export(private.path, out)


def test_the_export_explains_every_column_and_reproduces_the_figures(tmp_path):
    folder, out = review_of(tmp_path / "review", ["x", "xxx", "x", "x", *"." * 12], sample=5), tmp_path / "export"
    verdicts = [REJECT, ACCEPT, REJECT, ACCEPT, ACCEPT, REJECT, ACCEPT, REJECT]
    rate(folder, "b", *verdicts)
    usqg.review_export(folder.path, out)
    rate(folder, "a", ACCEPT, *verdicts[1:])
    usqg.review_export(folder.path, out)
    explained = {(row["table"], row["column"]) for row in read(out / "dictionary.csv") if row["meaning"]}
    assert {(name, column) for name in TABLES for row in read(out / f"{name}.csv") for column in row} <= explained
    figures = {(row["measure"], row["against"]): float(row["value"]) for row in read(out / "agreement.csv")}
    clips = [row for row in read(out / "clips.csv") if row["final_verdict"]]
    assert figures["sensitivity", "final_verdict"] == pytest.approx(
        recall_score(
            [row["final_verdict"] == "reject" for row in clips],
            [row["flagged"] == "true" for row in clips],
            sample_weight=[float(row["analysis_weight"]) for row in clips],
        )
    )
    first, second = (
        [row["verdict"] for row in read(out / "ratings.csv") if row["rater"] == f"rater_{n}"] for n in "12"
    )
    assert sorted(first) == sorted(verdicts), "the rater of the first export keeps that pseudonym"
    assert figures["kappa", "rater_1"] == pytest.approx(cohen_kappa_score(first, second))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_files_whose_names_a_table_cannot_hold_are_queued_each_with_its_own_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = {Path(" a.mha"): "x", Path("a.mha"): ".", Path(os.fsdecode(b"caf\xe9.mha")): "x", Path(" =b.mha"): "."}
    for level, path in enumerate(flags):
        write_scan(tmp_path / "new.mha", 20, level).rename(path)
    folder = usqg.review_queue(audit_of(tmp_path / "audit", flags))
    queued = {folder.locations().find(clip.key.recording).name: clip.segment.flagged for clip in folder.queue().clips}
    assert queued == {path.name: own == "x" for path, own in flags.items()}


def test_finding_recordings_saves_the_list_of_places_once_and_not_for_each_file(study, monkeypatch):
    usqg.review_queue(study / "audit")
    saves = []
    monkeypatch.setattr(Locations, "_write", lambda self: saves.append(self))
    assert usqg.review_find(study / "audit", study / "scans") == 0
    assert len(saves) == 1
