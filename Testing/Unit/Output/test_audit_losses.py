"""An audit brings itself up to date, loses nothing unasked, and accounts for every file and frame range."""

import shutil

import pytest
from support.old_release import OLD, contents

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import Cancelled, InputError, UsqgError
from USQualityGuidanceLib.core.output import NeedsOverwrite
from USQualityGuidanceLib.io.scores import read_scores

MODEL = OLD / "model"


def audit(paths, out, **options):
    return usqg.audit(paths, out, **{"model": MODEL, **options})


@pytest.fixture
def archive(tmp_path):
    return shutil.copytree(OLD / "scans" / "0", tmp_path / "archive")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_mistyped_or_unreadable_path_leaves_an_audit_as_it_was(archive, out, tmp_path, overwrite):
    with pytest.raises(InputError, match="archiv: no such file"):
        audit(tmp_path / "archiv", out)
    assert not out.exists()
    audit(archive, out)
    before = contents(out)
    (tmp_path / "letter.docx").write_text("no recording")
    for name in ("archiv", "letter.docx"):
        with pytest.raises(UsqgError):
            audit(tmp_path / name, out, overwrite=overwrite)
    assert contents(out) == before


def test_a_linked_folder_that_is_offline_loses_nothing_and_the_audit_goes_on_once_it_is_back(archive, out, tmp_path):
    share = shutil.copytree(OLD / "scans" / "1", tmp_path / "share")
    (archive / "ward").symlink_to(share, target_is_directory=True)
    audit(archive, out)
    before = contents(out)
    share.rename(tmp_path / "offline")
    with pytest.raises(NeedsOverwrite, match=r"4 file\(s\) not found this time, such as .*ward"):
        audit(archive, out)
    assert contents(out) == before
    (tmp_path / "offline").rename(share)
    shutil.copy(OLD / "scans" / "2" / "a.jpg", archive / "new.jpg")
    assert len(audit(archive, out).files) == 9
    (archive / "new.jpg").unlink()
    assert len(audit(archive, out, overwrite=True).files) == 8


@pytest.mark.parametrize("stopped", [False, True])
def test_another_model_is_refused(archive, out, stopped):
    def stop(fraction, message):
        if message.startswith("2 of"):
            raise Cancelled

    if stopped:
        with pytest.raises(Cancelled):
            audit(archive, out, progress=stop)
    else:
        audit(archive, out)
    before = contents(out)
    with pytest.raises(NeedsOverwrite, match=r"another model \(model\)"):
        audit(archive, out, model="abdomen")
    assert contents(out) == before


def test_a_forgotten_manifest_does_not_cost_the_labels(archive, out):
    (archive / "list.csv").write_text("path,operator\n.,A\n")
    audit(archive, out, manifest=archive / "list.csv")
    with pytest.raises(NeedsOverwrite, match="manifest"):
        audit(archive, out)


def test_frame_ranges_are_honoured_or_the_cause_is_named(archive, out, tmp_path):
    for name in ("ranges", "one frame", "past the end"):
        shutil.copy(OLD / "scans" / "scan.mp4", archive / f"{name}.mp4")
    rows = ["ranges.mp4,50,65", "ranges.mp4,0,9", "ranges.mp4,5,15", "one frame.mp4,60,60", "past the end.mp4,500,600"]
    (archive / "list.csv").write_text("\n".join(["path,first_frame,last_frame", *rows]))
    files = audit(archive / "list.csv", out).files
    clips = [(clip.first_frame, clip.last_frame) for clip in read_scores(out / "scores.csv") if clip.state == "ok"]
    assert clips == [(0, 15), (50, 65), (60, 60)]
    assert "frames: 0-15, 50-65, of 72" in files[0].problems[-1]
    assert files[2].error == "its frame range starts at 500, and it has only 72 frames, counted from 0"
    (archive / "list.csv").write_text("path,first_frame,last_frame\nranges.mp4,0,15\none frame.mp4,60,60")
    with pytest.raises(NeedsOverwrite, match="outside the manifest's frame ranges"):
        audit(archive / "list.csv", out)
    (archive / "list.csv").write_text("path,first_frame,last_frame\nranges.mp4,500,600")
    with pytest.raises(UsqgError, match="starts at 500, and it has only 72 frames"):
        usqg.train_quality(archive / "list.csv", tmp_path / "model")


def test_scans_in_formats_that_are_not_read_are_counted_and_listed(archive, out, capsys):
    names = ["exam 2.ZIP", "head.v1.nii.gz", "head.vol"]
    for name in (*names, "notes.txt"):
        (archive / name).write_text(f"the bytes of {name}")
    assert main(["score", str(archive), "--out", str(out), "--model", str(MODEL)]) == 1
    said = capsys.readouterr()
    assert "unreadable: 3" in said.out
    assert "head.v1.nii.gz: is a NIfTI volume, which is not read" in said.err
    assert [entry.source for entry in usqg.info(archive) if not entry.frames] == [str(archive / name) for name in names]
