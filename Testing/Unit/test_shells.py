"""What Windows shells and consoles, and Python's prompt, ask of the program."""

import io
import json
import os
import shutil
import stat
import sys

import pytest
from support.old_release import OLD

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import output_kinds
from USQualityGuidanceLib.core.files import scratch_folder
from USQualityGuidanceLib.core.output import Output


def test_a_path_that_the_console_cannot_encode_is_printed_with_escapes(tmp_path, monkeypatch):
    still = shutil.copy(OLD / "scans" / "0" / "a.jpg", tmp_path / "Łódź.jpg")
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert main(["info", str(still)]) == 0
    assert "\\u0141ód\\u017a.jpg: 1 frame" in console.buffer.getvalue().decode("cp1252")


def test_a_pattern_that_the_shell_passed_on_is_expanded(tmp_path, capsys):
    folder = shutil.copytree(OLD / "scans" / "0", tmp_path / "scans [2024]")
    assert main(["info", "--json", str(folder / "*.jpg"), str(folder / "*.png")]) == 1
    sources = [entry["source"] for entry in json.loads(capsys.readouterr().out)]
    assert sources == [str(folder / name) for name in ("a.jpg", "b.jpg", "c.jpg", "d.jpg", "*.png")]


@pytest.mark.skipif(os.name == "nt", reason="there the mode stands for rights that are inherited")
def test_files_are_made_in_folders_with_ordinary_rights_which_they_keep_on_windows(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with scratch_folder(tmp_path) as scratch, Output(tmp_path / "out", output_kinds.POSES, {}).writing() as new:
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "ordinary", scratch, new, new.parent)}
    assert len(modes) == 1


def test_dir_lists_the_verbs():
    assert {"audit", "score", "review_queue", "__version__"} <= set(dir(usqg))
