import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

import USQualityGuidanceLib
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.io.poses import matrix_of
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.tables import open_table
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

SMALL = {"width": 64, "height": 48, "fps": 5}


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    path = tmp_path_factory.mktemp("volume") / "noise.nrrd"
    nrrd.write(str(path), np.random.default_rng(0).integers(1, 255, (30, 30, 24), np.uint8), {"spacings": [3, 3, 3]})
    return path


def test_the_command_writes_a_tracked_file_that_itk_and_our_reader_agree_on(tmp_path):
    assert main(["simulate", "--out", str(tmp_path), "--width=64", "--height=48", "--fps=5", "--plane=Abdomen"]) == 0
    with open_table(tmp_path / "scan_truth.csv", ["image_to_model"]) as table:
        truth = np.array([matrix_of(row, "image_to_model") for row in table])
    image = sitk.ReadImage(str(tmp_path / "scan.mha"))
    assert image.GetMetaData("Seq_Frame0069_ProbeToTrackerTransformStatus") == "OK"
    for config in (None, tmp_path / "scan_config.xml"):
        recording = open_recording(tmp_path / "scan.mha", config=config)
        assert (recording.info.simulated, recording.info.tracked_frames, recording.info.problems) == (True, 70, ())
        frames = list(recording.frames())
        assert np.array_equal([frame.pixels for frame in frames], sitk.GetArrayFromImage(image))
        assert np.array([frame.image_to_reference for frame in frames]) == pytest.approx(truth, abs=1e-4)
    with open_table(tmp_path / "scan_gaze.csv", ["time_s", "x", "y"]) as table:
        assert [row.number("time_s") for row in table] == pytest.approx([frame.time_s for frame in frames])


def test_frames_are_the_same_in_any_order_and_repeat_in_the_freeze(volume):
    scan = simulated_scan(ScanSettings(volume=volume, **SMALL))
    pixels = [frame.pixels for frame in scan.frames()]
    assert np.array_equal(next(scan.frames(41)).pixels, pixels[41])
    assert [np.array_equal(one, pixels[-1]) for one in pixels[-7:]] == [False] + [True] * 6


def test_the_registration_is_unknown_and_changes_when_the_fetus_moves(volume):
    scan = simulated_scan(ScanSettings(volume=volume, unknown_reference=True, fetus_move_mm=20, **SMALL))
    reference_to_model = scan.path.image_to_model @ np.linalg.inv(scan.image_to_reference)
    assert geometry.angle_deg(reference_to_model[0], np.eye(4)) > 20
    assert reference_to_model[34] == pytest.approx(reference_to_model[0])
    assert np.linalg.norm(reference_to_model[40] - reference_to_model[0]) == pytest.approx(20)


def test_an_earlier_scan_is_replaced_only_when_asked(tmp_path, volume, capsys):
    files = USQualityGuidanceLib.simulate(tmp_path / "v1.2.mha", volume=volume, duration_s=1, **SMALL)
    before = files.recording.read_bytes()
    words = ["simulate", "--out", str(files.recording), "--volume", str(volume), "--duration=1", "--fps=2"]
    assert main(words) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert files.recording.read_bytes() == before
    assert main([*words, "--overwrite"]) == 0
    assert open_recording(files.recording).info.frames == 2


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--fps=0"], 2, "frame rate"),
        (["--duration=nan"], 2, "duration"),
        (["--width=100000"], 2, "width"),
        (["--age=40"], 2, "20 to 28 weeks"),
        (["--volume=absent.nrrd"], 1, "absent.nrrd: no such file"),
        (["--volume=absent.nrrd", "--plane=femur"], 2, "belong to the phantom"),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(tmp_path, capsys, words, status, cause):
    assert main(["simulate", "--out", str(tmp_path / "out"), *words]) == status
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
