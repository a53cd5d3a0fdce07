import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.recordings import as_rgb, moving_frames, pixels_of, write_mha, write_video

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.readers import find_recordings, open_recording

FRAMES = moving_frames(24)
B_FRAMES = {"bf": "2", "g": "6", "qmax": "2"}
H264 = {"crf": "12", "x264-params": "bframes=3:b-adapt=0:keyint=8:scenecut=0"}


def error_of(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean(axis=(-2, -1)).max()


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", H264),
        ("a.mkv", "libx264", "yuv420p", H264),
        ("a.avi", "libx264", "yuv420p", H264),
        ("a.mts", "libx264", "yuv420p", H264),
        ("a.mov", "libx264", "yuv420p10le", H264),
        ("a.avi", "mpeg4", "yuv420p", B_FRAMES),
        ("a.avi", "mjpeg", "yuvj422p", None),
        ("a.avi", "rawvideo", "bgr24", None),
        ("a.mkv", "ffv1", "gray", None),
        ("a.mpg", "mpeg2video", "yuv420p", B_FRAMES),
        ("a.wmv", "wmv2", "yuv420p", None),
    ],
)
def test_a_video_gives_every_frame_at_full_range_from_any_start(tmp_path, name, codec, pixel_format, options):
    # MPEG stamps one frame of each packet, and real frames are larger than a packet.
    muxer = {"packetsize": "256"} if name == "a.mpg" else None
    recording = open_recording(write_video(tmp_path / name, FRAMES, codec, pixel_format, options=options, muxer=muxer))
    assert (recording.info.frames, recording.info.problems) == (24, ())
    assert [frame.time_s for frame in recording.frames()] == pytest.approx(np.arange(24) / 25, abs=1e-3)
    assert error_of(pixels_of(recording), FRAMES) < 3
    for start in (1, 7, 11, 22):
        assert error_of(pixels_of(recording, start, start + 2), FRAMES[start : start + 2]) < 3


def test_a_video_keeps_its_uneven_timing(tmp_path):
    path = write_video(tmp_path / "a.mp4", FRAMES[:5], times_ms=[0, 33, 66, 400, 433])
    assert [frame.time_s for frame in open_recording(path).frames()] == pytest.approx([0, 0.033, 0.066, 0.4, 0.433])


def test_an_avi_without_an_index_or_a_frame_count_is_decoded_in_order(tmp_path):
    data = bytearray(write_video(tmp_path / "a.avi", FRAMES).read_bytes())
    for chunk, place in ((b"avih", 24), (b"strh", 40)):
        data[data.index(chunk) + place : data.index(chunk) + place + 4] = bytes(4)
    (tmp_path / "a.avi").write_bytes(data[: data.rindex(b"idx1")])
    recording = open_recording(tmp_path / "a.avi")
    assert recording.info.frames == 24
    assert error_of(pixels_of(recording), FRAMES) < 3 and error_of(pixels_of(recording, 13), FRAMES[13:]) < 3


def test_a_capture_that_starts_between_key_frames_loses_only_the_frames_before_the_first(tmp_path):
    data = write_video(tmp_path / "a.mts", FRAMES, "mpeg2video", options={"g": "8", "qmax": "2"}).read_bytes()
    (tmp_path / "a.mts").write_bytes(data[len(data) // 188 // 5 * 188 :])
    recording = open_recording(tmp_path / "a.mts")
    assert error_of(pixels_of(recording), FRAMES[8:]) < 3
    assert "left out" in recording.info.problems[0]


def test_a_playlist_under_a_videos_name_opens_no_other_file(tmp_path):
    write_video(tmp_path / "other.avi", FRAMES)
    (tmp_path / "a.avi").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(InputError, match="not a video"):
        open_recording(tmp_path / "a.avi")


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_a_picture_is_one_untimed_grey_frame(tmp_path, mode):
    Image.fromarray(FRAMES[0]).convert(mode).save(tmp_path / "a.PNG")
    (frame,) = open_recording(tmp_path / "a.PNG", fps=30).frames()
    assert frame.time_s is None and (frame.pixels == FRAMES[0]).all()


def test_a_sixteen_bit_stack_is_scaled_alike_in_every_frame(tmp_path):
    frames = np.stack([FRAMES[0] // 2, FRAMES[1]])
    frames[1, 0, 0] = 255
    first, second = map(Image.fromarray, frames.astype(np.uint16) * 16)
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    assert (pixels_of(open_recording(tmp_path / "a.tif")) == frames).all()


def test_a_picture_is_turned_upright_as_viewers_show_it(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(FRAMES[0])).save(tmp_path / "a.jpg", exif=exif, quality=95)
    recording = open_recording(tmp_path / "a.jpg")
    assert recording.info.width == 64 and error_of(pixels_of(recording), FRAMES[:1]) < 2


@pytest.mark.parametrize("pixels", [FRAMES, list(FRAMES), as_rgb(FRAMES), FRAMES / 255, FRAMES.astype(int)])
def test_arrays_of_any_form_give_the_same_frames(pixels):
    recording = ArrayRecording(pixels, fps=10, image_to_reference=[None, *[np.eye(4)] * 23])
    assert (pixels_of(recording) == FRAMES).all()
    assert (recording.info.duration_s, recording.info.tracked_frames) == (2.3, 23)


def test_arrays_that_are_no_images_are_refused():
    with pytest.raises(InputError, match="shape"):
        ArrayRecording(np.zeros(5))
    with pytest.raises(InputError, match="as many times"):
        ArrayRecording(FRAMES, [0, 1])


def test_a_folder_gives_its_recordings_once_and_nothing_else(tmp_path):
    (tmp_path / "b" / "deep").mkdir(parents=True)
    wanted = [tmp_path / "a.JPG", write_mha(tmp_path / "b" / "deep" / "scan.mhd", FRAMES)]
    for name in ("a.JPG", "._a.JPG", "index.csv", "LICENSE", "b/config.xml", "b/DICOMDIR"):
        (tmp_path / name).write_text("text")
    if sys.platform != "win32":
        (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_recordings([tmp_path, tmp_path / "b" / ".." / "a.JPG"]) == wanted


def test_reading_a_still_imports_no_other_formats_library(tmp_path):
    Image.fromarray(FRAMES[0]).save(tmp_path / "a.png")
    script = "import sys, USQualityGuidanceLib as u; assert u.info(sys.argv[1])[0].frames; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"], text=True).split()
    assert not {"av", "pydicom", "cv2", "scipy", "onnxruntime"} & set(modules)


def test_a_video_whose_tags_are_not_utf_8_opens(tmp_path):
    path = write_video(tmp_path / "a.avi", FRAMES)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4\xfff", 1))
    assert error_of(pixels_of(open_recording(path)), FRAMES) < 3
