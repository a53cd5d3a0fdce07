"""Protocol files, as users type and save them."""

import pytest

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.planes import STANDARD_PLANES
from USQualityGuidanceLib.io.protocol import is_protocol, read_protocol, write_protocol


def test_the_shipped_protocol_lists_the_standard_planes():
    assert read_protocol("Auto").planes == STANDARD_PLANES
    assert [is_protocol(name) for name in ("auto", "ours.TOML", "abdomen")] == [True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "format_version = 1\n[planes]\nabdomen = 'abdomen'\nprofile = 'models/profile'\n",
        "\ufeff# Ours\r\n\r\n[Planes]\r\nAbdomen = \"Abdomen \"\r\n\r\nPROFILE='models\\profile'",
    ],
)
def test_a_folder_is_relative_to_the_file_and_a_shipped_name_is_never_a_folder(tmp_path, text):
    (tmp_path / "abdomen").mkdir()
    (tmp_path / "ours.toml").write_bytes(text.encode())
    protocol = read_protocol(tmp_path / "ours.toml")
    assert protocol.name == "ours"
    assert protocol.models == {"abdomen": "abdomen", "profile": str(tmp_path.resolve() / "models" / "profile")}


def test_a_written_protocol_reads_back(tmp_path):
    models = {"femur": "femur", "upper lip": str(tmp_path.resolve() / "Łódź's")}
    write_protocol(tmp_path / "ours.toml", models)
    assert read_protocol(tmp_path / "ours.toml").models == models


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no plane"),
        ("[planes]\nfemur = femur", "single quotes"),
        ('[planes]\nlips = "models\\new"', "single quotes"),
        ("[planes]\nother = 'femur'", "cannot name a plane"),
        ("[planes]\nfemur = 'femur'\nFemur = 'mine'", "twice"),
        ("lips = 'mine'\n[planes]\nfemur = 'femur'", '"lips" means nothing here'),
        ("format_version = 2\n[planes]\nfemur = 'femur'", "newer"),
    ],
)
def test_a_wrong_protocol_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(InputError, match=f"ours.toml: .*{cause}"):
        read_protocol(tmp_path / "ours.toml")
