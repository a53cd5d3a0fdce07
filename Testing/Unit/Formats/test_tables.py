import csv
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.results import ClipScore, PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.manifest import ManifestRow, read_manifest
from USQualityGuidanceLib.io.poses import read_poses, write_poses
from USQualityGuidanceLib.io.scores import ScoresWriter, read_scores, write_scores
from USQualityGuidanceLib.io.tables import open_table, write_table

CLIP = ClipScore("scans/a b.dcm", 0, 60, 0.0, 2.0, State.OK, "abdomen", 1.25, 3.5, True, True, False, "motion", "ab:3")
MANIFEST = "path,subject,first_frame,last_frame,fps\nscans/a.mp4,007,10,1200,12.5\nb.dcm,José,,,\n"


def saved(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return folder / "table.csv"


def numbers_in(folder, *cells):
    with open_table(saved(folder, "name;value\n" + "".join(f"a;{cell}\n" for cell in cells)), ["value"]) as table:
        return [row.number("value") for row in table]


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace(",", ";").replace("12.5", "12,5"),
        MANIFEST.replace(",", "\t").replace("/", "\\"),
        MANIFEST.replace(",", ", ").replace("\n", ",\n\n"),
        "Scans, spring\n\n" + MANIFEST.replace("first_frame", "First Frame").replace("path", "PATH") + ",,,,\n",
        MANIFEST.replace("é", "e\u0301").replace("1200", "1200.0"),
        "File,Patient,Frame range,FPS\nscans/a.mp4,007,10-1200,12.5\nb.dcm,José",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_manifest(saved(tmp_path, text)) == [
        ManifestRow(tmp_path / "scans" / "a.mp4", "007", 10, 1200, fps=12.5),
        ManifestRow(tmp_path / "b.dcm", "José"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("name,subject\na,b\n", '"path" column'),
        ("path,subject\n", "lists no recordings"),
        ("path,subject\na.mp4,Smith, J\n", "line 2: has more cells"),
        ('path,subject\na.mp4,"Smith\nb.mp4,c\n', "quotes"),
        ("path,subject,Subject\na.mp4,1,2\n", "more than one column"),
        ("path;last_frame\na.mp4;1.200\n", "thousands separator"),
        ("path,first_frame,last_frame\n\na.mp4,9,3\n", "line 3: frames 9 to 3"),
        ("path,first_frame\na.mp4,ten\n", "not a number"),
        ("path,last_frame\na.mp4,9\nTotal,9\n", "line 3: is a row of totals"),
    ],
)
def test_an_ambiguous_manifest_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(saved(tmp_path, text))


def test_a_manifests_folder_stands_for_its_recordings_and_case_does_not_split_a_subject(tmp_path):
    (tmp_path / "one").mkdir()
    for name in ("a.png", "b.png", "notes.txt"):
        (tmp_path / "one" / name).touch()
    rows = read_manifest(saved(tmp_path, "path,subject\none,P1\nc.png,p1\n"))
    assert [(row.path.name, row.subject) for row in rows] == [("a.png", "P1"), ("b.png", "P1"), ("c.png", "P1")]


def test_a_typographers_minus_and_full_width_digits_are_read(tmp_path):
    full_width = "".join(chr(ord(sign) + 0xFEE0) for sign in "29.97")
    assert numbers_in(tmp_path, "\N{MINUS SIGN}1.25", full_width) == [-1.25, 29.97]


def test_numbers_are_read_with_either_decimal_mark(tmp_path):
    assert numbers_in(tmp_path, "1.234,5", "1\u00a0234,5", "0,5", "1,234", "n/a") == [1234.5, 1234.5, 0.5, 1.234, None]
    assert numbers_in(tmp_path, "1,234.5", "-2e-3", "1.234") == [1234.5, -0.002, 1.234]


@pytest.mark.parametrize("cells", [("0,5", "1.234"), ("980", "1,020"), ("inf",), ("#DIV/0!",)])
def test_numbers_that_could_be_misread_are_refused(tmp_path, cells):
    with pytest.raises(InputError, match=r"line \d"):
        numbers_in(tmp_path, *cells)


@given(text=st.text("=+-@'\",;\n\t a1é", min_size=1, max_size=8).filter(lambda text: text == text.strip()))
def test_any_text_stays_text_in_a_spreadsheet_and_reads_back_unchanged(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_table(path, ["text", "number"], [(text, -1.5)])
    with path.open(encoding="utf-8", newline="") as file:
        (written,) = csv.DictReader(file)
    assert written["text"][0] not in "=+-@" and written["number"] == "-1.5"
    with open_table(path, ["text"]) as table:
        assert [row.text("text") for row in table] == [text]


def test_scores_have_the_documented_columns_first_and_read_back(tmp_path):
    clips = [CLIP, ClipScore("=b.dcm", None, None, None, None, State.ERROR, "abdomen", detail="is empty")]
    write_scores(tmp_path / "scores.csv", clips)
    header, first, _ = (tmp_path / "scores.csv").read_text().splitlines()
    assert header.startswith("source,first_frame,last_frame,start_s,end_s,state,anomaly,quality,flagged,model,")
    assert first.startswith("scans/a b.dcm,0,60,0.0,2.0,ok,1.25,3.5,true,abdomen,")
    assert list(map(asdict, read_scores(tmp_path / "scores.csv"))) == list(map(asdict, clips))


@pytest.mark.parametrize("cut", ["scans/a b.dcm,0,6", '"scans/a,'])
def test_flushed_scores_survive_a_cut_last_line(tmp_path, cut):
    with ScoresWriter(tmp_path / "scores.csv") as writer:
        writer.write(replace(CLIP, flagged=np.False_, anomaly=np.float32(0.1)))
        writer.flush()
        flushed = (tmp_path / "scores.csv").read_text()
    assert [(clip.flagged, clip.anomaly) for clip in read_scores(saved(tmp_path, flushed + cut))] == [(False, 0.1)]


def test_poses_read_back(tmp_path):
    matrix = np.diag([-0.123456789, 0.2, 1, 1])
    write_poses(
        tmp_path / "poses.csv",
        [PoseEstimate(3, 0.1, State.OK, 0.9, (7, 2), matrix), PoseEstimate(4, None, State.UNKNOWN)],
    )
    assert "\n3,0.1,ok,0.9,7 2,-0.123456789 0 0 0 0 0.2 " in (tmp_path / "poses.csv").read_text()
    found, lost = read_poses(tmp_path / "poses.csv")
    assert found.landmarks == (7, 2) and (found.image_to_model == matrix).all()
    assert (lost.state, lost.image_to_model) == (State.UNKNOWN, None)
