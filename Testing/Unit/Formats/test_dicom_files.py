import numpy as np
import pytest
from pydicom import uid
from support.recordings import as_rgb, moving_frames, pixels_of, write_dicom

from USQualityGuidanceLib import info, score
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.picture.reader import read_pictures

FRAMES = moving_frames(5)


@pytest.mark.parametrize(
    ("frames", "photometric", "tolerance"),
    [
        (FRAMES, "MONOCHROME2", 0),
        (255 - FRAMES, "MONOCHROME1", 0),
        (as_rgb(FRAMES), "RGB", 0),
        (as_rgb(FRAMES), "YBR_FULL_422", 4),
    ],
)
def test_one_cine_gives_the_same_grey_in_every_colour_space(tmp_path, frames, photometric, tolerance):
    recording = open_recording(write_dicom(tmp_path / "a.dcm", frames, photometric, FrameTime=40))
    assert np.abs(pixels_of(recording).astype(int) - FRAMES).max() <= tolerance
    assert (pixels_of(recording, 2, 4) == pixels_of(recording)[2:4]).all()
    assert not any(frame.doppler for frame in recording.frames())


def test_a_shuffled_sixteen_bit_palette_is_applied(tmp_path):
    table = np.random.default_rng(0).permutation(256)
    palette = {}
    for colour in ("Red", "Green", "Blue"):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = (table * 257).astype("<u2").tobytes()
    stored = np.argsort(table).astype(np.uint8)[FRAMES]
    assert (
        pixels_of(open_recording(write_dicom(tmp_path / "a.dcm", stored, "PALETTE COLOR", **palette))) == FRAMES
    ).all()


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, None])
def test_transfer_syntaxes_and_files_without_a_preamble_or_extension_are_read(tmp_path, syntax):
    data = write_dicom(tmp_path / "IM0001", FRAMES, syntax=syntax or uid.ImplicitVRLittleEndian).read_bytes()
    if syntax is None:
        (tmp_path / "IM0001").write_bytes(data[data.index(b"\x08\0\x16\0") :])
    (path,) = find_recordings(tmp_path)
    assert (pixels_of(open_recording(path), 1) == FRAMES[1:]).all()


def test_variable_frame_times_cut_clips_by_real_time(tmp_path):
    increments = [0, *[33, 33, 100] * 20]
    path = write_dicom(tmp_path / "a.dcm", moving_frames(61), FrameTimeVector=increments)
    times_s = np.cumsum(increments) / 1000
    assert [frame.time_s for frame in open_recording(path, fps=1).frames()] == pytest.approx(times_s)
    clips = score(path)
    assert len(clips) >= 3
    for clip in clips:
        assert times_s[clip.last_frame] - times_s[clip.first_frame] == pytest.approx(2, abs=0.21)


@pytest.mark.parametrize(
    ("elements", "duration_s"),
    [
        ({"FrameTime": 50, "CineRate": 10}, 0.2),
        ({"FrameTime": 0, "CineRate": 10, "RecommendedDisplayFrameRate": 4}, 0.4),
        ({"RecommendedDisplayFrameRate": 4}, 1.0),
        ({"FrameTime": 50, "FrameTimeVector": [0, 10, 10, 10, 10], "FrameIncrementPointer": 0x00181063}, 0.2),
        ({"FrameTime": 50, "FrameTimeVector": [0, 10, 10, 10, 10], "FrameIncrementPointer": 0x00181065}, 0.04),
    ],
)
def test_timing_comes_from_the_best_element_present(tmp_path, elements, duration_s):
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, **elements))
    assert recording.info.duration_s == pytest.approx(duration_s)


def test_a_cine_without_timing_asks_for_a_rate_and_records_that_it_was_assumed(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", FRAMES)
    assert info(path)[0].duration_s is None and "--fps" in info(path)[0].problems[0]
    assert info(path, fps=20)[0].problems == ("timing assumed: 20 frames a second",)


def test_a_split_screen_keeps_one_tissue_region_and_says_which(tmp_path):
    regions = [(3, 3, 0, 32, 63, 47, 1), (1, 1, 0, 0, 23, 31, 0.2), (1, 1, 24, 0, 63, 31, 0.4)]
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES[:1], regions=regions))
    (frame,) = recording.frames()
    assert "region 3 of 3" in recording.info.problems[0] and "0.4 mm" in recording.info.problems[0]
    assert (frame.pixels[:32, 24:] == FRAMES[0, :32, 24:]).all() and not frame.doppler
    assert not frame.pixels[32:].any() and not frame.pixels[:, :24].any()


@pytest.mark.parametrize("regions", [[(3, 3, 0, 0, 63, 47, 1)], [(1, 1, 0, 0, 63, 47, 1), (1, 2, 9, 9, 30, 30, 1)]])
def test_a_spectrum_alone_or_flow_over_the_tissue_is_doppler(tmp_path, regions):
    assert next(open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, regions=regions)).frames()).doppler


def test_the_subject_tells_patients_apart_without_holding_their_id(tmp_path):
    a, again, b, none = (
        open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, PatientID=name)).subject
        for name in ("ID-A", "ID-A", "ID-B", "")
    )
    assert a == again != b and "ID-" not in a and none is None


def test_another_modality_is_refused(tmp_path):
    with pytest.raises(InputError, match="modality is CT"):
        open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, Modality="CT"))


def test_every_public_dicom_decodes_and_only_the_colour_flow_ones_are_doppler(public_data):
    doppler = set()
    for path in find_recordings(public_data / "dicom"):
        recording = open_recording(path)
        frames = list(recording.frames())
        assert len(frames) == recording.info.frames and frames[0].pixels.std() > 10
        doppler |= {path.name for picture in read_pictures(frames) if picture.doppler}
    assert doppler == {"US1_J2KI.dcm", "color-pl.dcm"}
