"""A command replaces only its own result, and only a repeat needs no `--overwrite`."""

import json
import shutil

import pytest
from support import writers
from support.old_release import OLD, contents, copy_old
from support.streams import Peer

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import output_kinds as kinds
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.output import NeedsOverwrite, Occupied, Output, check_single_file
from USQualityGuidanceLib.core.staging import WORK, settle
from USQualityGuidanceLib.guidance.storage import load_set

OLD_KINDS = {
    "audit": kinds.AUDIT,
    "audit/review": kinds.REVIEW,
    "export": kinds.EXPORT,
    "model": kinds.QUALITY_MODEL,
    "poses": kinds.POSES,
    "run": kinds.LIVE_RUN,
    "scan": kinds.SCAN,
    "set": kinds.LANDMARK_SET,
    "set/model": None,
}
NEVER_OVERWRITING = {"live": kinds.LIVE_RUN, "review queue": kinds.REVIEW, "review retrain": kinds.RETRAINED_MODEL}
USERS_NAMES = (
    "scores.csv",
    "poses.csv",
    "report.html",
    "clips.csv",
    "summary.json",
    "scan.mha",
    "configs/metadata.json",
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return writers.make_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def occupied(tmp_path_factory):
    """Folders of every kind, by this release and by 0.1.0, and two of the user's own. Each with its kind.

    A set's copy of its model is of no kind, since no command may replace it alone.
    """
    top = tmp_path_factory.mktemp("occupied")
    copy_old(top, *(name for name in OLD_KINDS if "/" not in name))
    folders = {top / name: kind for name, kind in OLD_KINDS.items()}
    folders |= {writers.write_stand_in(top / f"new {kind.key}", kind): kind for kind in kinds.KINDS}
    for folder, names in (("same names", USERS_NAMES), ("other names", ("thesis.docx",))):
        for name in names:
            (top / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (top / folder / name).write_text("path,notes\nmine,all mine\n")
        folders[top / folder] = None
    return top, folders


@pytest.mark.parametrize("name", [*writers.KINDS, *NEVER_OVERWRITING])
def test_no_command_changes_a_byte_of_another_kind_of_folder_even_with_overwrite(name, inputs, occupied, capsys):
    if name in writers.NEED_TORCH and not writers.HAS_TORCH:
        pytest.skip('needs the "train" extra')
    (top, folders), own = occupied, (writers.KINDS | NEVER_OVERWRITING)[name]
    before = contents(top)
    with Peer(listening=False) as peer:
        for folder, kind in folders.items():
            if kind is own and name not in ("live", "review retrain"):
                continue
            if name == "live":
                words = ["live", "--port", str(peer.port), "--duration=0.1", "--out", str(folder)]
            elif name in NEVER_OVERWRITING:
                words = [*name.split(), str(inputs / "audit"), "--out", str(folder)]
            else:
                words = writers.command(name, inputs, folder)
            assert main(words) == 2, folder
            named = kind.words if kind and folder.name != "scan" else str(folder)
            assert named in capsys.readouterr().err
    assert contents(top) == before


@pytest.mark.parametrize("name", ["score", "train quality", "landmarks", "locate", "review export", "gaze", "simulate"])
def test_a_repeat_needs_no_overwrite_and_keeps_the_users_files(name, inputs, tmp_path):
    words = writers.command(name, inputs, tmp_path / "out")[:-1]
    assert main(words) == 0
    (tmp_path / "out" / "notes.txt").write_text("mine")
    names = contents(tmp_path / "out").keys()
    assert main(words) == 0
    assert contents(tmp_path / "out").keys() == names


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("train quality", "model"),
        ("landmarks", "set"),
        ("locate", "poses"),
        ("review export", "export"),
        ("simulate", "scan"),
    ],
)
def test_a_result_of_0_1_0_is_replaced_by_its_own_command_with_overwrite_alone(name, folder, inputs, tmp_path, capsys):
    (out,) = copy_old(tmp_path, folder)
    (out / "notes.txt").write_text("mine")
    words, before = writers.command(name, inputs, out), contents(out)
    assert main(words[:-1]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert contents(out) == before
    assert main(words) == 0
    assert contents(out) != before
    assert (out / "notes.txt").read_text() == "mine"


def test_other_input_and_an_edited_table_need_overwrite_which_leaves_no_stale_file(tmp_path, capsys):
    def locate(still, *options):
        return main(
            ["locate", str(OLD / "scans" / still), "--landmarks", str(OLD / "set"), "--out", str(out), *options]
        )

    out = tmp_path / "out"
    assert locate("0/a.jpg", "--target", "mine") == 0
    assert locate("0/b.jpg") == 2
    assert "what differs: recording" in capsys.readouterr().err
    assert (out / "directions.csv").exists()
    assert locate("0/a.jpg") == 0
    assert not (out / "directions.csv").exists()
    with (out / "poses.csv").open("a") as table:
        table.write("a note\n")
    assert locate("0/a.jpg") == 2
    assert "poses.csv has been edited" in capsys.readouterr().err
    (out / "directions.csv").write_text("mine")
    assert locate("0/b.jpg", "--overwrite", "--target", "mine") == 2
    assert locate("0/b.jpg", "--overwrite") == 0
    assert (out / "directions.csv").read_text() == "mine"


def test_building_a_set_again_does_not_undo_its_edits(tmp_path):
    usqg.landmarks(OLD / "scan" / "scan.mha", tmp_path / "set", count=3)
    usqg.landmarks(OLD / "scan" / "scan.mha", tmp_path / "set", count=3)
    assert main(["landmarks", str(tmp_path / "set"), "--target", "mine=1", "--out", str(tmp_path / "set")]) == 0
    with pytest.raises(NeedsOverwrite, match="targets"):
        usqg.landmarks(OLD / "scan" / "scan.mha", tmp_path / "set", count=3)
    assert "mine" in load_set(tmp_path / "set").targets


def test_named_scans_share_a_folder_and_never_replace_a_recording(inputs, tmp_path):
    shutil.copy(OLD / "run" / "recording.igs.raw", tmp_path / "real.raw")
    for name in ("a.mha", "b.mhd"):
        assert main(writers.command("simulate", inputs, tmp_path / name)) == 0
    shutil.copy(tmp_path / "a.mha", tmp_path / "c.mha")
    before = contents(tmp_path)
    for name in ("real.mhd", "c.mha"):
        assert main(writers.command("simulate", inputs, tmp_path / name)) == 2
    assert contents(tmp_path) == before


def test_a_table_saved_from_the_panel_never_replaces_part_of_a_result(occupied):
    top, _ = occupied
    for path in ("run/scores.csv", "audit/scores.csv", "poses/poses.csv", "new demo/poses.csv"):
        with pytest.raises(Occupied, match="is part of"):
            check_single_file(top / path)
    check_single_file(top / "same names" / "scores.csv")
    check_single_file(top / "run" / "another.csv")


def test_a_folder_whose_result_was_deleted_or_that_holds_only_clutter_is_empty(tmp_path):
    writers.write_stand_in(tmp_path, kinds.AUDIT, ["scores.csv"])
    (tmp_path / "scores.csv").unlink()
    for name in (".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    writers.write_stand_in(tmp_path, kinds.POSES, ["poses.csv"])
    with pytest.raises(Occupied, match="is a file"):
        Output(tmp_path / "poses.csv" / "below", kinds.POSES, None)


def test_a_folder_from_someone_else_cannot_move_files_outside_itself(tmp_path):
    (tmp_path / "precious").write_text("mine")
    folder = tmp_path / "shared"
    (folder / WORK).mkdir(parents=True)
    (folder / WORK / "plan.json").write_text(json.dumps({"format_version": 1, "old": ["../precious"], "new": []}))
    with pytest.raises(InputError, match="outside the folder"):
        settle(folder)
    shutil.rmtree(folder / WORK)
    record = {"format_version": 1, "kind": "poses", "origin": {}, "files": {str(tmp_path / "precious"): None}}
    (folder / ".usqg-output.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="outside the folder"):
        Output(folder, kinds.POSES, None, overwrite=True)
    assert (tmp_path / "precious").read_text() == "mine"
