import json
import os
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.recordings import (
    as_rgb,
    frame_fields,
    moving_frames,
    pixels_of,
    write_dicom,
    write_mha,
    write_nrrd,
    write_video,
)

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.readers import open_recording

FRAMES = moving_frames(30)
FIELDS = frame_fields(30, ImageToReference=np.eye(4))
WRITERS = {
    "raw.mha": lambda path: write_mha(path, FRAMES, FIELDS),
    "zlib.mha": lambda path: write_mha(path, FRAMES, FIELDS, compress=True),
    "gzip.nrrd": lambda path: write_nrrd(path, FRAMES, "domain domain list"),
    "native.dcm": lambda path: write_dicom(path, FRAMES, FrameTime=30),
    "jpeg.dcm": lambda path: write_dicom(path, as_rgb(FRAMES), "YBR_FULL_422", FrameTime=30),
    "index_last.mp4": lambda path: write_video(path, FRAMES),
    "index_first.mp4": lambda path: write_video(path, FRAMES, muxer={"movflags": "faststart"}),
    "a.avi": lambda path: write_video(path, FRAMES),
    "a.mkv": lambda path: write_video(path, FRAMES),
    "a.png": lambda path: Image.fromarray(FRAMES[0]).save(path),
    "a.jpg": lambda path: Image.fromarray(FRAMES[0]).save(path),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.002, 0.1, 0.6])
def test_a_truncated_file_is_refused_before_its_second_frame(sound, tmp_path, name, kept):
    data = (sound / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match=name):
        next(open_recording(tmp_path / name).frames())


@pytest.mark.parametrize("name", WRITERS)
@given(damage=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_header_gives_frames_or_a_clear_error(sound, name, damage):
    data = bytearray((sound / name).read_bytes())
    for place, value in damage:
        data[place % len(data)] = value
    (sound / f"damaged.{name}").write_bytes(data)
    with suppress(InputError):
        for frame in open_recording(sound / f"damaged.{name}").frames(0, 2):
            assert frame.pixels.dtype == np.uint8 and frame.pixels.ndim == 2


@pytest.mark.parametrize("name", ["zlib.mha", "gzip.nrrd"])
@pytest.mark.parametrize("size", [2, 4096])
@pytest.mark.parametrize("from_the_end", [4200, 20000, 40000])
def test_a_hole_in_compressed_pixels_is_refused_before_any_frame_is_used(sound, tmp_path, name, size, from_the_end):
    data = bytearray((sound / name).read_bytes())
    data[-from_the_end : size - from_the_end] = bytes(size)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        next(open_recording(tmp_path / name).frames(0, 1))


def write_absurd_files(folder):
    for name, size in {
        "wide": "2000000000 2000000000 1",
        "long": "64 48 99999999999",
        "big": "8000 8000 1000000",
    }.items():
        for compress in (False, True):
            write_mha(folder / f"{name}{compress}.mha", FRAMES, {"DimSize": size}, compress)
        write_nrrd(folder / f"{name}.nrrd", FRAMES, "domain domain list", f"sizes: {size}")
    write_mha(folder / "negative.mha", FRAMES, {"DimSize": "64 -48 30"})
    write_mha(folder / "channels.mha", FRAMES, {"ElementNumberOfChannels": 10**9})
    write_dicom(folder / "wide.dcm", FRAMES, Rows=65535, Columns=65535)
    write_dicom(folder / "big.dcm", FRAMES, Rows=8000, Columns=8000, NumberOfFrames=10**6)
    write_dicom(folder / "long.dcm", as_rgb(FRAMES), "YBR_FULL_422", NumberOfFrames=10**6)
    (folder / "element.dcm").write_bytes(bytes(128) + b"DICM\2\0\1\0OB\0\0\xf0\xff\xff\xff" + bytes(99))
    Image.fromarray(FRAMES[0]).save(folder / "wide.png")
    png = (folder / "wide.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 60000, 60000) + png[24:29]
    (folder / "wide.png").write_bytes(png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:])


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_headers_that_claim_absurd_sizes_are_refused_under_a_two_gigabyte_cap(tmp_path):
    write_absurd_files(tmp_path)
    script = (
        "import os, resource, sys; os.environ['OPENBLAS_NUM_THREADS'] = '1';"
        "resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30));"
        "from USQualityGuidanceLib.cli.main import main; sys.exit(main())"
    )
    done = subprocess.run([sys.executable, "-c", script, "info", tmp_path, "--json"], capture_output=True, check=False)
    entries = json.loads(done.stdout)
    assert done.returncode == 1 and len(entries) == len(list(tmp_path.iterdir()))
    assert all(entry["problems"][0].startswith("unreadable") for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_holes_cuts_and_wild_numbers_are_read_right_refused_or_listed_in_bounded_time_and_memory(tmp_path):
    command = [sys.executable, "-m", "support.damage", tmp_path]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    report = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment))
    assert report["failures"] == []
    assert min(report["counts"][outcome] for outcome in ("right", "refused", "listed")) > 10


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [("a.mts", "libx264", None), ("a.mpg", "mpeg2video", None), ("a.wmv", "wmv2", None), ("a.mkv", "mpeg4", "aac")],
)
def test_half_of_a_video_that_states_no_count_is_listed_and_its_whole_frames_are_read(tmp_path, name, codec, sound):
    path = write_video(tmp_path / name, moving_frames(30, 192, 256), codec, options={"g": "5"}, sound=sound)
    whole = open_recording(path)
    assert whole.info.problems == ()
    expected = pixels_of(whole)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 | 1])
    half = open_recording(path)
    assert "cut short" in half.info.problems[0]
    assert half.info.frames >= 5
    assert all(np.array_equal(frame.pixels, expected[frame.index]) for frame in half.frames())


def test_a_jpeg_whose_black_is_coded_as_zeros_is_not_taken_for_damaged(tmp_path):
    screen = np.pad(FRAMES[0], 600)
    Image.fromarray(screen).save(tmp_path / "a.jpg", optimize=True, quality=95)
    assert bytes(512) in (tmp_path / "a.jpg").read_bytes()
    assert np.abs(pixels_of(open_recording(tmp_path / "a.jpg")).astype(int) - screen).mean() < 0.1


def test_info_lists_the_good_files_beside_a_bad_one(sound, tmp_path, capsys):
    assert main(["info", str(sound / "zlib.mha"), str(tmp_path / "absent.mha"), "--json"]) == 1
    good, bad = json.loads(capsys.readouterr().out)
    assert [good[key] for key in ("frames", "width", "height", "tracked_frames", "problems")] == [30, 64, 48, 30, []]
    assert good["duration_s"] == pytest.approx(2.9) and bad["problems"] == ["unreadable: no such file"]
    assert main(["info", str(tmp_path)]) == 2
