"""What release 0.1.0 stored opens whole, and gives the answers that it gave."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from support.old_release import OLD, contents, copy_old

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.geometry import position_error_mm
from USQualityGuidanceLib.core.output import NeedsOverwrite
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.io.audit_record import read_audit
from USQualityGuidanceLib.io.live_summary import read_summary
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.poses import read_poses
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.ratings import ratings_by_clip


def verdicts(table):
    return {(*Path(clip.source).parts[-2:], clip.last_frame): clip.flagged for clip in read_scores(table)}


def ratings_in(review):
    """With the fields that 0.1.0 had, as plain JSON."""
    rows = [
        {name: getattr(key, name) for name in ("recording", "first_frame", "last_frame")}
        | {"role": role, "rater": rater}
        | {name: getattr(rating, name) for name in ("verdict", "criteria", "comment", "markups", "blind")}
        for key, clip in sorted(ratings_by_clip(ReviewFolder.open(review).log().actions).items())
        for role, by_rater in (("rater", clip.ratings), ("adjudicator", clip.adjudications))
        for rater, rating in by_rater.items()
    ]
    return json.loads(json.dumps(rows))


def test_an_old_audit_resumes_and_its_model_gives_the_verdicts_that_it_gave(tmp_path):
    scans, audit = copy_old(tmp_path, "scans", "audit")
    assert read_audit(audit).summary() == "files: 17, clips scored: 31, flagged: 15"
    review, before = contents(audit / "review"), verdicts(audit / "scores.csv")
    usqg.audit(scans, audit, model=OLD / "model")
    after = verdicts(audit / "scores.csv")
    assert np.mean([after.get(clip) == flagged for clip, flagged in before.items()]) >= 0.9
    assert contents(audit / "review") == review


@pytest.mark.parametrize("stopped", [False, True])
def test_an_old_audit_is_not_lost_to_another_model_or_other_files(tmp_path, stopped):
    (audit,) = copy_old(tmp_path, "audit")
    for name in ("audit.json", "scores.csv", "files.csv", "report.html") if stopped else ():
        (audit / name).unlink()
    before = contents(audit)
    with pytest.raises(NeedsOverwrite, match="another model"):
        usqg.audit(OLD / "scans", audit, model="abdomen")
    with pytest.raises(NeedsOverwrite, match="lose the scores of 13 file"):
        usqg.audit(OLD / "scans" / "0", audit, model=OLD / "model")
    assert contents(audit) == before


def test_an_old_set_gives_the_poses_that_it_gave():
    landmarks = load_set(OLD / "set")
    assert (len(landmarks), list(landmarks.targets)) == (40, ["mine"])
    before, after = list(read_poses(OLD / "poses" / "poses.csv")), usqg.locate(OLD / "scans" / "scan.mp4", OLD / "set")
    moved_mm = [
        np.inf if new.image_to_model is None else position_error_mm(new.image_to_model, old.image_to_model, (240, 320))
        for old, new in zip(before, after, strict=True)
    ]
    assert np.median(moved_mm) <= 2


def test_an_old_set_that_is_edited_keeps_its_own_model(tmp_path):
    (folder,) = copy_old(tmp_path, "set")
    assert main(["landmarks", str(folder), "--target", "second=3", "--out", str(folder)]) == 0
    assert list(load_set(folder).targets) == ["mine", "second"]
    (old,) = usqg.locate(OLD / "scans" / "0" / "a.jpg", OLD / "set")
    (new,) = usqg.locate(OLD / "scans" / "0" / "a.jpg", folder)
    assert position_error_mm(new.image_to_model, old.image_to_model, (240, 320)) < 0.5


def test_every_old_rating_is_kept_when_the_review_is_opened_exported_and_queued_again(tmp_path):
    (audit,) = copy_old(tmp_path, "audit")
    given = json.loads((OLD / "ratings as read.json").read_bytes())
    assert len(given) == 13
    assert ratings_in(audit) == given
    assert not usqg.review_agreement(audit).problems

    def exported(folder):
        with (folder / "ratings.csv").open(encoding="utf-8-sig") as file:
            return [(row["clip"], row["rater"], row["role"], row["verdict"]) for row in csv.DictReader(file)]

    usqg.review_export(audit, tmp_path / "export")
    assert exported(tmp_path / "export") == exported(OLD / "export")
    usqg.review_queue(audit, sample=3, seed=1)
    assert ratings_in(audit) == given


def test_an_old_live_run_opens_and_can_be_debriefed_and_reviewed(tmp_path):
    (run,) = copy_old(tmp_path, "run")
    summary, stored = read_summary(run), json.loads((run / "summary.json").read_bytes())
    kept = json.loads(json.dumps(asdict(summary)))
    assert all(kept[name] == value for name, value in stored.items() if name != "format_version")
    info = open_recording(run / summary.recordings[0].file).info
    assert (info.frames, info.tracked_frames, info.problems) == (24, 24, ())
    assert (len(list(read_poses(run / "poses.csv"))), len(list(read_scores(run / "scores.csv")))) == (24, 7)
    assert "7 of 7" in usqg.debrief(run).read_text(encoding="utf-8")
    assert len(usqg.review_queue(run).queue().clips) == 1


def test_a_run_whose_disk_filled_up_queues_only_the_frames_that_were_recorded(tmp_path):
    (run,) = copy_old(tmp_path, "run")
    frames = list(open_recording(run / "recording.igs.mhd").frames(0, 18))
    with PlusWriter(run / "recording.igs.mhd", overwrite=True) as writer:
        for frame in frames:
            writer.append(frame.pixels, frame.time_s, {})
    assert [(clip.key.first_frame, clip.key.last_frame) for clip in usqg.review_queue(run).queue().clips] == [(0, 17)]


def test_a_document_is_migrated_step_by_step_and_a_newer_one_is_refused(tmp_path):
    steps = (lambda old: {"size_cm": old["size_in"] * 2.5}, lambda old: {"size_mm": old["size_cm"] * 10})
    third, path = documents.Format("a size", steps), tmp_path / "size.json"
    for format_, fields in ((documents.Format(""), {"size_in": 2}), (documents.Format("", steps[:1]), {"size_cm": 5})):
        format_.write(path, fields)
        assert third.read(path, dict) == {"format_version": 3, "size_mm": 50}
    third.write(path, {"name": "caf\udce9 \N{DEGREE SIGN}"})
    assert third.read(path, dict)["name"] == "caf\udce9 \N{DEGREE SIGN}"
    with pytest.raises(InputError, match="format 3, which needs a newer"):
        documents.Format("a size").read(path, dict)
