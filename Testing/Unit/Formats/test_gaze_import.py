import csv

import numpy as np
import pytest
from PIL import Image
from support.recordings import frame_fields, write_mha

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.io.formats.gaze_exports import read_gaze
from USQualityGuidanceLib.io.gaze import RECORDED_LABEL, SIMULATED_LABEL, ScreenRect, load_gaze
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import RecordingInfo

INFO = RecordingInfo("scan", frames=31, width=400, height=300, duration_s=1.0)
TIMES_S = np.arange(61) / 60


def export(folder, header, rows, separator=","):
    lines = [header.split(","), *rows]
    (folder / "gaze.csv").write_text("".join(separator.join(map(str, line)) + "\n" for line in lines), encoding="utf-8")
    return folder / "gaze.csv"


def peak_of(heat):
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    return (column + 0.5) / heat.shape[1], (row + 0.5) / heat.shape[0]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(("unit", "scale"), [("", 1e3), ("", 1e6), (" [ms]", 1e3), (" [μs]", 1e6), (" [µs]", 1e6)])
def test_pro_lab_gives_one_map_whatever_its_units_and_decimal_mark(tmp_path, unit, scale, mark):
    rows = [
        (round((5 + t) * scale), "Eye Tracker", f"{300 + 400 * t:.1f}".replace(".", mark), f"549{mark}5", "Valid")
        for t in TIMES_S
    ]
    rows.insert(31, (round(5.5 * scale), "Mouse", 900, 100, ""))
    header = f"Recording timestamp{unit},Sensor,Gaze point X,Gaze point Y,Validity left"
    gaze = load_gaze(export(tmp_path, header, rows, "\t"), INFO, offset_s=5, rect="100 100 800 600")
    assert gaze.point_at(0.5) == pytest.approx((199.5, 224.5), abs=0.3)
    assert peak_of(gaze.heat_at(0.5)) == pytest.approx((0.5, 0.75), abs=0.01)
    assert bool(gaze.samples.notes) == (not unit) and gaze.label == RECORDED_LABEL


def test_pro_lab_needs_a_rectangle_unless_it_states_the_screen_or_the_media(tmp_path):
    def point(extra_header, *extra):
        header = "Recording timestamp [ms],Gaze point X [DACS px],Gaze point Y [DACS px]" + extra_header
        return load_gaze(export(tmp_path, header, [(0, 480, 270, *extra)]), INFO).point_at(0)

    with pytest.raises(InputError, match="rectangle"):
        point("")
    assert point(",Recording resolution width,Recording resolution height", 1920, 1080) == pytest.approx(
        (100, 75), abs=1
    )
    assert point(",Gaze point X (MCSnorm),Gaze point Y (MCSnorm)", 0.5, 0.1) == pytest.approx((200, 30), abs=1)


@pytest.mark.parametrize(
    ("header", "seen", "lost"),
    [
        ("time_s,x,y", (100, 75), ("", "")),
        ("Time [s],X,Y", (100, 75), (0, 0)),
        ("time,x,y", (0.25, 0.25), ("NaN", "NaN")),
        ("time_s,x,y", (100, 75), (-40, 75)),
        ("gaze_timestamp,x_norm,y_norm,on_surf,confidence", (0.25, 0.75, True, 0.9), (0.5, 0.5, True, 0.3)),
        ("gaze_timestamp,x_norm,y_norm,on_surf,confidence", (0.25, 0.75, True, 0.9), (0.5, 0.5, False, 1)),
        (
            "Recording timestamp,Gaze point X (MCSnorm),Gaze point Y (MCSnorm),Validity left",
            (0.25, 0.25, 0),
            (0.5, 0.5, 4),
        ),
    ],
)
def test_missing_gaze_is_masked_and_never_placed_in_the_corner(tmp_path, header, seen, lost):
    gaze = load_gaze(export(tmp_path, header, [(t, *(lost if 0.3 < t < 0.7 else seen)) for t in TIMES_S]), INFO)
    assert gaze.point_at(0.5) is None and gaze.heat_at(0.5) is None and gaze.point_at(9) is None
    assert gaze.point_at(0.1) == pytest.approx((100, 75), abs=1)
    assert gaze.heat_at(0.3)[0, 0] == 0 and peak_of(gaze.heat_at(0.3)) == pytest.approx((0.25, 0.25), abs=0.01)


def test_pupil_cores_surface_counts_from_the_bottom_and_neons_from_the_top(tmp_path):
    core = export(tmp_path, "world_timestamp,gaze_timestamp,x_norm,y_norm", [(1, 812.5, 0.1, 0.9)])
    assert peak_of(load_gaze(core, INFO).heat_at(0)) == pytest.approx((0.1, 0.1), abs=0.01)
    header = "timestamp [ns],gaze position on surface x [normalized],gaze position on surface y [normalized],blink id"
    neon = load_gaze(export(tmp_path, header, [(17 * 10**17, 0.1, 0.9, ""), (17 * 10**17 + 10**9, 0.1, 0.9, 4)]), INFO)
    assert peak_of(neon.heat_at(0)) == pytest.approx((0.1, 0.9), abs=0.01) and neon.point_at(1) is None


def test_the_tobii_sdk_averages_valid_eyes_and_takes_a_rectangle_in_pixels_with_the_screens_size(tmp_path):
    header = "device_time_stamp," + ",".join(
        f"{side}_gaze_point_{part}" for side in ("left", "right") for part in ("on_display_area", "validity")
    )
    path = export(
        tmp_path,
        header,
        [(7_000_000, "(0.2, 0.5)", 1, "(0.3, 0.5)", 1), (7_500_000, "(nan, nan)", 0, "(0.3, 0.5)", 1)],
        ";",
    )
    gaze = load_gaze(path, INFO, rect="0 0 1000 1000 2000 1000")
    assert (gaze.point_at(0), gaze.point_at(0.5)) == (pytest.approx((199.5, 149.5)), pytest.approx((239.5, 149.5)))
    with pytest.raises(InputError, match="screen's width and height"):
        load_gaze(path, INFO, rect="0 0 1000 1000")


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("gaze_timestamp,world_index,confidence,norm_pos_x,norm_pos_y", [(1, 0, 1, 0.5, 0.5)], "scene camera"),
        ("time,x,y", [(0, 9, 9), (1, 9, 9), (2, 9, 9)], 'unit of "time" is unclear'),
        ("time_s,x,y", [(500, 9, 9)], "Set the offset"),
        ("time_s,x,y", [(0, 900, 900)], "rectangle"),
        ("time_s,x,y", [(0, "", "")], "no valid gaze"),
        ("Recording timestamp,Gaze point X,Gaze point Y,Validity left", [(0, 9, 9, "good")], "not Valid"),
        ("time_s,x,y", [(0, 9, 9), (5, 9, 9), (0, 9, 9)], "jumps back"),
        ("time_s,x,y,Recording name", [(0, 9, 9, "a"), (0.1, 9, 9, "b")], "second recording"),
    ],
)
def test_gaze_that_cannot_be_placed_is_refused(tmp_path, header, rows, cause):
    with pytest.raises(InputError, match=cause):
        load_gaze(export(tmp_path, header, rows), INFO)


def test_a_rectangle_is_read_however_it_is_typed():
    for text in ("10 20 800 600", "10,20,800,600", "10, 20, 800x600", "(10; 20; 800,0; 600)"):
        assert ScreenRect.parse(text) == ScreenRect(10, 20, 800, 600)
    with pytest.raises(UsageError, match="LEFT TOP"):
        ScreenRect.parse("10 20 0 600")


def test_simulated_gaze_says_so(tmp_path):
    assert load_gaze(export(tmp_path, "time_s,x,y,simulated", [(0, 9, 9, "true")]), INFO).label == SIMULATED_LABEL


def test_the_command_draws_gaze_where_it_fell(tmp_path, capsys):
    scan = write_mha(tmp_path / "scan.mha", np.full((11, 300, 400), 40, np.uint8), frame_fields(11))
    path = export(tmp_path, "time_ms,x,y", [(2000 + 100 * step, 300, 60) for step in range(6)])
    out = tmp_path / "out"
    assert main(["gaze", str(scan), str(path), "--out", str(out), "--offset", "2"]) == 0
    assert "6 of 11 frames have gaze" in capsys.readouterr().out
    with (out / "gaze_points.csv").open() as file:
        assert [row["x"] for row in csv.DictReader(file)] == ["300.0"] * 6 + [""] * 5
    first = np.asarray(Image.open(out / "gaze_overlay.png"), int)[:480, :640]
    assert peak_of(first[..., 0] - first[..., 2]) == pytest.approx((0.75, 0.2), abs=0.02)
    assert open_recording(out / "gaze_overlay.mp4").info.duration_s == pytest.approx(1)


def test_real_exports_are_read_or_refused(public_data):
    folder = public_data / "gaze"
    pro_lab = read_gaze(next(folder.glob("tobii_pro_lab/*.tsv")))
    assert (pro_lab.times_s[0], *pro_lab.positions[0]) == pytest.approx((38.098, 1312, 648))
    assert np.isnan(pro_lab.positions[:, 0]).sum() == 10
    sdk = read_gaze(folder / "tobii_4c" / "4Ctest.csv")
    assert 1 / np.median(np.diff(sdk.times_s)) == pytest.approx(90, abs=1)
    assert sdk.positions[0] == pytest.approx((0.1238, 0.6404), abs=1e-4)
    with pytest.raises(InputError, match="scene camera"):
        read_gaze(folder / "pupil_invisible" / "gaze.csv")
