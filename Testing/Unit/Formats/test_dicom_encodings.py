from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from support.recordings import as_jpeg, as_rgb, as_run_lengths, moving_frames, pixels_of, write_dicom, write_video

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.formats.dicom_frames import open_frames
from USQualityGuidanceLib.io.readers import open_recording

FRAMES = moving_frames(6)
PYDICOMS_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def screens(kind):
    """Tissue between black margins: grey, tinted amber, or with a patch of colour flow."""
    rgb = (as_rgb(FRAMES[:2]) * ((1, 0.75, 0.45) if kind == "tint" else 1)).astype(np.uint8)
    rgb[:, :, :8] = rgb[:, :, -8:] = 0
    if kind == "flow":
        rgb[:, 16:32, 16:48] = (200, 40, 20)
    return rgb


def as_ycbcr(rgb):
    return np.asarray(Image.fromarray(rgb).convert("YCbCr"))


def without_markers(jpeg):
    """Drops JFIF's and Adobe's segments, which say what the colours are."""
    position = 2
    while jpeg[position + 1] >= 0xE0:
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return jpeg[:2] + jpeg[position:]


def as_jpeg_2000(pixels, **options):
    encoded = BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG2000", **options)
    return encoded.getvalue()


def decoded(path):
    """Before any conversion to grey, and whatever the modality."""
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True)
        frames = open_frames(path, file, header, int(header.get("NumberOfFrames") or 1))
    return np.stack([pixels for _, pixels in frames.read(list(range(frames.count)))]).astype(int)


ENCODERS = {
    "JPEG in YCbCr": (uid.JPEGBaseline8Bit, lambda rgb: as_jpeg(rgb, "4:4:4")),
    "JPEG in YCbCr, unmarked": (uid.JPEGBaseline8Bit, lambda rgb: without_markers(as_jpeg(rgb))),
    "JPEG in RGB": (uid.JPEGBaseline8Bit, lambda rgb: as_jpeg(rgb, "4:4:4", keep_rgb=True)),
    "JPEG in RGB, unmarked": (uid.JPEGBaseline8Bit, lambda rgb: without_markers(as_jpeg(rgb, "4:4:4", keep_rgb=True))),
    "JPEG converted twice": (uid.JPEGBaseline8Bit, lambda rgb: as_jpeg(as_ycbcr(rgb), "4:4:4")),
    "JPEG 2000 in RGB": (uid.JPEG2000Lossless, lambda rgb: as_jpeg_2000(rgb, mct=1)),
    "JPEG 2000 in YCbCr": (uid.JPEG2000Lossless, lambda rgb: as_jpeg_2000(as_ycbcr(rgb), no_jp2=True)),
    "run lengths in RGB": (uid.RLELossless, as_run_lengths),
    "run lengths in YCbCr": (uid.RLELossless, lambda rgb: as_run_lengths(as_ycbcr(rgb))),
    "plain RGB": (uid.ExplicitVRLittleEndian, lambda rgb: rgb),
    "plain YCbCr": (uid.ExplicitVRLittleEndian, as_ycbcr),
}


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("kind", ["grey", "tint", "flow"])
def test_colours_come_out_right_whatever_the_header_calls_them(tmp_path, encoding, kind):
    syntax, encode = ENCODERS[encoding]
    rgb = screens(kind)
    stored = [encode(frame) for frame in rgb]
    for label in ("RGB", "YBR_FULL", "YBR_FULL_422"):
        if syntax.is_compressed:
            path = write_dicom(tmp_path / "a.dcm", rgb, label, syntax=syntax, fragments=stored)
        else:
            path = write_dicom(tmp_path / "a.dcm", np.stack(stored), label, syntax=syntax)
        assert np.abs(decoded(path) - rgb).mean() < 3, label


def test_a_tint_with_no_black_or_grey_is_read_as_the_header_says(tmp_path):
    rgb = (as_rgb(FRAMES // 2 + 100) * (1, 0.75, 0.45)).astype(np.uint8)
    assert (decoded(write_dicom(tmp_path / "a.dcm", rgb)) == rgb).all()
    ycbcr = np.stack([as_ycbcr(frame) for frame in rgb])
    assert np.abs(decoded(write_dicom(tmp_path / "a.dcm", ycbcr, "YBR_FULL")) - rgb).mean() < 2


@pytest.mark.parametrize(("stored", "labelled"), [(FRAMES, as_rgb(FRAMES)), (as_rgb(FRAMES), FRAMES)])
def test_a_jpeg_is_grey_or_colour_as_it_says_itself(tmp_path, stored, labelled):
    fragments = [as_jpeg(frame, "4:4:4") for frame in stored]
    path = write_dicom(tmp_path / "a.dcm", labelled, syntax=uid.JPEGBaseline8Bit, fragments=fragments)
    assert np.abs(pixels_of(open_recording(path)).astype(int) - FRAMES).max() <= 4


def test_frames_that_span_several_fragments_are_read_from_any_start(tmp_path):
    streams = [as_jpeg_2000(frame, no_jp2=True) for frame in FRAMES]
    fragments = [stream[start : start + 500] for stream in streams for start in range(0, len(stream), 500)]
    assert len(fragments) > len(FRAMES)
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, syntax=uid.JPEG2000, fragments=fragments))
    assert (pixels_of(recording, 2) == FRAMES[2:]).all()


def test_frames_beyond_the_headers_count_are_read_and_listed(tmp_path):
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, NumberOfFrames=1, FrameTime=40))
    assert (pixels_of(recording) == FRAMES).all()
    assert recording.info.problems == ("holds 6 frames, though its header says 1: all are read",)


def test_plain_pixels_that_do_not_fit_the_headers_size_are_refused(tmp_path):
    with pytest.raises(InputError, match="not 6 frames of 59x48"):
        open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, Columns=59))


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [
        ("a.mp4", "libx264", uid.MPEG4HP41),
        ("a.mts", "libx264", f"{uid.MPEG4HP41}.1"),
        ("a.h264", "libx264", uid.MPEG4HP41),
        ("a.m2v", "mpeg2video", uid.MPEG2MPML),
        ("a.mp4", "libx265", uid.HEVCMP51),
    ],
)
def test_video_inside_dicom_is_read_with_the_headers_timing(tmp_path, name, codec, syntax):
    options = {"libx264": {"crf": "12", "g": "3"}, "libx265": {"x265-params": "crf=12:log-level=none"}}.get(codec)
    video = write_video(tmp_path / name, FRAMES, codec, options=options).read_bytes()
    path = write_dicom(
        tmp_path / "a.dcm",
        as_rgb(FRAMES),
        "YBR_PARTIAL_420",
        syntax=syntax,
        fragments=[video[:1000], video[1000:]],
        FrameTime=100,
    )
    recording = open_recording(path)
    assert (recording.info.frames, recording.info.duration_s, recording.info.problems) == (6, 0.5, ())
    for start in (0, 4):
        assert np.abs(pixels_of(recording, start).astype(int) - FRAMES[start:]).mean() < 3


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
@pytest.mark.parametrize(
    ("name", "twin", "tolerance"),
    [
        *[(f"MR_small_{kind}", "MR_small", 0) for kind in ("RLE", "bigendian", "jp2klossless", "jpeg_ls_lossless")],
        ("MR_small_padded", "MR_small", 0),
        ("SC_rgb_jpeg", "SC_rgb_jpeg_dcmd", 0),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle", 0),
        ("SC_rgb_small_odd_big_endian", "SC_rgb_small_odd", 0),
        ("SC_ybr_full_422_uncompressed", "SC_rgb_rle", 4),
    ],
)
def test_pydicoms_files_equal_their_plain_twins(name, twin, tolerance):
    pixels, expected = (decoded(PYDICOMS_FILES / f"{one}.dcm") for one in (name, twin))
    assert np.abs(pixels - expected).mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("GDCMJ2K_TextGBR", 0, 255), ("J2K_pixelrep_mismatch", -2000, 1896), ("JPGExtended", 0, 264)],
)
def test_pydicoms_unusual_files_have_the_range_that_other_decoders_give(name, low, high):
    pixels = decoded(PYDICOMS_FILES / f"{name}.dcm")
    assert (pixels.min(), pixels.max()) == (low, high)
