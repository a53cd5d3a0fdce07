import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import as_rgb, frame_fields, moving_frames, pixels_of, write_mha, write_nrrd

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.io.timing import make_timeline

FRAMES = moving_frames(6)
IMAGE_TO_PROBE = rotation_about((0, 0, 1), 90) @ np.diag([0.2, 0.3, 0.25, 1.0])
PROBE_TO_TRACKER = rotation_about((1, 2, 3), 40) + np.outer([5, 6, 7, 0], [0, 0, 0, 1])
REFERENCE_TO_TRACKER = rotation_about((3, 0, 1), -70) + np.outer([-9, 2, 30, 0], [0, 0, 0, 1])
TRACKING = {"ProbeToTracker": PROBE_TO_TRACKER, "ReferenceToTracker": REFERENCE_TO_TRACKER}
IMAGE_TO_REFERENCE = np.linalg.inv(REFERENCE_TO_TRACKER) @ PROBE_TO_TRACKER @ IMAGE_TO_PROBE


def problems_of(recording):
    return "\n".join(recording.info.problems)


@pytest.mark.parametrize(("orientation", "axes"), [("MFA", ()), ("UF", (2,)), ("MN", (1,)), ("UNA", (1, 2))])
def test_every_orientation_is_read_as_mf_with_the_same_pose(tmp_path, orientation, axes):
    fields = {"UltrasoundImageOrientation": orientation, **frame_fields(6, ImageToReference=IMAGE_TO_REFERENCE)}
    recording = open_recording(write_mha(tmp_path / "a.mha", np.flip(FRAMES, axes), fields))
    assert (pixels_of(recording) == FRAMES).all()
    assert next(recording.frames()).image_to_reference == pytest.approx(IMAGE_TO_REFERENCE)


def test_radio_frequency_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="RF"):
        open_recording(write_mha(tmp_path / "a.mha", FRAMES, {"UltrasoundImageType": "RF_IQ_LINE"}))


def test_an_embedded_calibration_needs_no_configuration(tmp_path):
    path = write_mha(tmp_path / "a.mha", FRAMES, frame_fields(6, ImageToProbe=IMAGE_TO_PROBE, **TRACKING))
    recording = open_recording(path)
    assert (recording.info.tracked_frames, recording.info.problems) == (6, ())
    assert next(recording.frames(3)).image_to_reference == pytest.approx(IMAGE_TO_REFERENCE)
    assert recording.transforms(3)["ProbeToTracker"] == pytest.approx(PROBE_TO_TRACKER)


def test_a_configured_calibration_outranks_the_embedded_pose(tmp_path):
    path = write_mha(tmp_path / "a.mha", FRAMES, frame_fields(6, ImageToReference=np.eye(4), **TRACKING))
    frame = next(open_recording(path, config={"ImageToProbe": IMAGE_TO_PROBE}).frames())
    assert frame.image_to_reference == pytest.approx(IMAGE_TO_REFERENCE)


def test_with_only_probe_to_tracker_the_missing_links_are_named_and_identity_is_never_used(tmp_path):
    path = write_mha(tmp_path / "a.mha", FRAMES, frame_fields(6, ProbeToTracker=PROBE_TO_TRACKER))
    assert "missing ImageToProbe and ReferenceToTracker" in problems_of(open_recording(path))
    calibrated = open_recording(path, config={"ImageToProbe": IMAGE_TO_PROBE})
    assert "missing ReferenceToTracker" in problems_of(calibrated)
    assert all(frame.image_to_reference is None for frame in calibrated.frames())


def test_only_transforms_whose_status_is_ok_give_a_pose(tmp_path):
    references = [REFERENCE_TO_TRACKER, None, np.diag([0, 0, 0, 1]), *[REFERENCE_TO_TRACKER] * 3]
    fields = frame_fields(6, ProbeToTracker=PROBE_TO_TRACKER, ReferenceToTracker=references)
    del fields["Seq_Frame0003_ProbeToTrackerTransformStatus"]
    fields["Seq_Frame0004_ProbeToTrackerTransform"] = "1 0 0"
    recording = open_recording(write_mha(tmp_path / "a.mha", FRAMES, fields), config={"ImageToProbe": IMAGE_TO_PROBE})
    assert [frame.index for frame in recording.frames() if frame.image_to_reference is not None] == [0, 5]
    assert recording.info.tracked_frames == 2


def test_frames_without_a_time_or_a_valid_image_are_left_out_and_listed(tmp_path):
    fields = frame_fields(6) | {"Seq_Frame0004_ImageStatus": "INVALID"}
    del fields["Seq_Frame0002_Timestamp"]
    recording = open_recording(write_mha(tmp_path / "a.mhd", FRAMES, fields, compress=True))
    assert {frame.index: round(frame.time_s, 6) for frame in recording.frames()} == {0: 0, 1: 0.1, 3: 0.3, 5: 0.5}
    assert (pixels_of(recording, 2) == FRAMES[[3, 5]]).all()
    assert "frame 2 left out" in problems_of(recording) and "frame 4 left out" in problems_of(recording)


@pytest.mark.parametrize(
    ("stamps", "kept"),
    [
        ([0, 1, 1e9, 3, 4, 5], [0, 1, 3, 4, 5]),
        ([50, 51, 52, 0, 54, 55], [0, 1, 2, 4, 5]),
        ([0, 1, 1, 2, 3, 4], [0, 1, 3, 4, 5]),
        ([50, 51, 52, 0, 1, 2], [0, 1, 2, 3, 4, 5]),
    ],
)
def test_a_stray_timestamp_costs_one_frame_and_a_restarted_clock_none(stamps, kept):
    timeline = make_timeline(6, stamps, None)
    assert timeline.indices.tolist() == kept and timeline.duration_s <= 5 and timeline.problems


@pytest.mark.parametrize("clock_s", [5, 345.6, 1.7e9])
@pytest.mark.parametrize("wild", [0, 1.79769e308, -1e7, 4e9])
@pytest.mark.parametrize("places", [[0], [5], [0, 1], [4, 5], [0, 5]])
def test_wild_timestamps_at_either_end_are_left_out_and_listed(tmp_path, clock_s, wild, places):
    fields = {f"Seq_Frame{at:04d}_Timestamp": wild if at in places else clock_s + at / 10 for at in range(6)}
    recording = open_recording(write_mha(tmp_path / "a.mha", FRAMES, fields))
    kept = [at for at in range(6) if at not in places]
    expected = {at: (at - kept[0]) / 10 for at in kept}
    assert {frame.index: frame.time_s for frame in recording.frames()} == pytest.approx(expected, abs=1e-5)
    assert "left out" in problems_of(recording)


def test_a_pause_is_kept_but_a_clock_that_is_set_mid_scan_is_a_short_gap():
    half = np.arange(10) / 10
    paused, set_anew = (make_timeline(20, [*half, *half + later_s], None) for later_s in (600, 1.7e9))
    assert (paused.duration_s, paused.problems) == (pytest.approx(600.9), ())
    assert set_anew.duration_s == pytest.approx(2.8) and "the clock jumps at frame 10" in set_anew.problems[0]


@pytest.mark.parametrize("step_s", [1e-9, 1e9])
def test_an_absurd_frame_rate_is_no_timing(step_s):
    timeline = make_timeline(6, np.arange(6) * step_s, None)
    assert timeline.times_s is None and "timestamps are not used" in timeline.problems[0]


@pytest.mark.parametrize("size", ["0 0 6", "1 1 6", "0 0 0 6"])
def test_tracking_alone_is_no_damage_whatever_its_pixel_type(tmp_path, size):
    fields = {"DimSize": size, "ElementType": "MET_OTHER", **frame_fields(6, **TRACKING)}
    info = open_recording(write_mha(tmp_path / "a.mha", FRAMES[:0], fields)).info
    assert (info.frames, info.problems) == (0, ("no images: the file holds tracking data alone",))


def test_identities_that_slicer_saved_as_ok_are_lost_frames_unless_the_tool_passes_through(tmp_path):
    lost = [np.eye(4) if at in (0, 3) else PROBE_TO_TRACKER for at in range(6)]
    passing = [np.eye(4) + np.outer([at, 0, 0, 0], [0, 0, 0, 1]) for at in range(6)]
    for probe, tracked in ((lost, 4), (passing, 6)):
        fields = frame_fields(6, ImageToProbe=IMAGE_TO_PROBE, ProbeToReference=probe)
        path = write_mha(tmp_path / "a.mha", FRAMES, fields | {"UltrasoundImageOrientation": "??"})
        assert open_recording(path).info.tracked_frames == tracked


def test_the_missing_link_is_named_after_the_files_own_tracker(tmp_path):
    path = write_mha(tmp_path / "a.mha", FRAMES, frame_fields(6, ProbeToPolarisTracker=PROBE_TO_TRACKER))
    assert "missing ImageToProbe and ReferenceToPolarisTracker" in problems_of(open_recording(path))


@given(st.lists(st.one_of(st.floats(-1e6, 1e6), st.just(np.nan)), max_size=12))
def test_times_always_rise_from_zero(stamps):
    times_s = make_timeline(len(stamps), np.round(stamps, 3), 30).times_s
    assert len(stamps) < 2 or (times_s[0] == 0 and (np.diff(times_s) > 0).all())


@pytest.mark.parametrize("name", ["plain.mha", "plain.mhd", "plain.nrrd", "plain.nhdr"])
@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.float32])
def test_a_plain_stack_from_another_tool_needs_a_rate_and_says_why_it_has_no_poses(tmp_path, name, kind):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(FRAMES.astype(kind)), tmp_path / name, useCompression=True)
    assert open_recording(tmp_path / name).info.duration_s is None
    recording = open_recording(tmp_path / name, fps=5)
    assert recording.info.duration_s == 1 and (pixels_of(recording) == FRAMES).all()
    assert "timing assumed: 5" in problems_of(recording) and "guidance" in problems_of(recording)


@pytest.mark.parametrize(
    ("array", "kinds", "axis"),
    [
        (FRAMES[:, None], "domain domain domain list", 3),
        (np.moveaxis(FRAMES[:, None], 0, -1), "list domain domain domain", 0),
        (as_rgb(FRAMES[:, None]), "RGB-color domain domain domain list", 4),
    ],
)
def test_a_slicer_sequence_is_read_with_its_list_axis_first_or_last(tmp_path, array, kinds, axis):
    def written(label, unit):
        quoted = [" ".join(f'"{word * (at == axis)}"' for at in range(array.ndim)) for word in (label, unit)]
        lines = (f"labels: {quoted[0]}", f"units: {quoted[1]}", f"axis {min(axis, 3)} index values:=2 3 4 6 7 9")
        return open_recording(write_nrrd(tmp_path / "a.seq.nrrd", array, kinds, *lines))

    assert [frame.time_s for frame in written("time", "s").frames()] == [0, 1, 2, 4, 5, 7]
    assert (pixels_of(written("time", "s"), 1, 5) == FRAMES[1:5]).all()
    assert written("frame", "").info.duration_s is None


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(("index_name", "unit", "duration_s"), [("time", "s", 2.5), ("frame", "", None)])
def test_a_sequence_saved_by_slicer_itself_is_read(tmp_path, index_name, unit, duration_s, colour):
    slicer = pytest.importorskip("slicer", reason='needs the "viewer" extra')
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData

    scene = slicer.vtkMRMLScene()
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    sequence.SetIndexName(index_name)
    sequence.SetIndexUnit(unit)
    for index, pixels in enumerate(FRAMES):
        image, volume = vtkImageData(), slicer.vtkMRMLVectorVolumeNode() if colour else slicer.vtkMRMLScalarVolumeNode()
        image.SetDimensions(64, 48, 1)
        image.GetPointData().SetScalars(numpy_to_vtk(as_rgb(pixels.ravel()) if colour else pixels.ravel(), deep=True))
        volume.SetAndObserveImageData(image)
        sequence.SetDataNodeAtValue(volume, str(index / 2))
    storage = scene.AddNode(slicer.vtkMRMLVolumeSequenceStorageNode())
    storage.SetFileName(str(tmp_path / "a.seq.nrrd"))
    assert storage.WriteData(sequence)
    recording = open_recording(tmp_path / "a.seq.nrrd")
    assert recording.info.duration_s == duration_s and (pixels_of(recording) == FRAMES).all()


def test_a_compressed_file_streams_in_flat_memory_and_can_be_entered_anywhere(tmp_path):
    frames = np.repeat(np.arange(200, dtype=np.uint8), 500 * 400).reshape(200, 400, 500)
    recording = open_recording(write_mha(tmp_path / "a.mha", frames, compress=True))
    tracemalloc.start()
    try:
        assert [frame.pixels[-1, -1] for frame in recording.frames()] == list(range(200))
        assert tracemalloc.get_traced_memory()[1] < frames.nbytes / 10
    finally:
        tracemalloc.stop()
    for start in (170, 41, 42, 199):
        assert (pixels_of(recording, start, start + 1) == start).all()


def test_two_scans_with_one_header_have_different_hashes(tmp_path):
    path = tmp_path / "a.mhd"
    assert recording_hash(write_mha(path, FRAMES)) != recording_hash(write_mha(path, FRAMES[::-1]))


@pytest.mark.parametrize("name", ["a.igs.mha", "a.igs.mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_itk_reads_what_the_writer_flushes_and_what_it_closes(tmp_path, name, compress):
    def read_by_itk():
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / name))

    with PlusWriter(tmp_path / name, simulated=True, compress=compress) as writer:
        for index, pixels in enumerate(FRAMES):
            writer.append(pixels, 7 + index / 30, {"ImageToReference": IMAGE_TO_REFERENCE if index else None})
            if index % 2 == 0:
                writer.flush()
                assert (read_by_itk() == FRAMES[: index + 1]).all()
    assert (read_by_itk() == FRAMES).all()
    recording = open_recording(tmp_path / name)
    assert recording.info.simulated and recording.info.tracked_frames == 5
    assert recording.info.duration_s == pytest.approx(5 / 30)
    assert next(recording.frames(1)).image_to_reference == pytest.approx(IMAGE_TO_REFERENCE)
    assert len(list(tmp_path.iterdir())) == (1 if name.endswith(".mha") else 2)


ENDLESS_WRITER = """
import sys, numpy as np
from USQualityGuidanceLib.io.plus_writer import PlusWriter
writer = PlusWriter(sys.argv[1], compress=sys.argv[2] == "True")
for index in range(200_000):
    writer.append(np.full((20, 30), index % 251, np.uint8), index / 30, {"ImageToReference": np.eye(4)})
    if index % 3 == 2:
        writer.flush()
        print(index + 1, flush=True)
"""


@pytest.mark.parametrize(("name", "compress"), [("a.mha", True), ("a.mhd", False)])
def test_a_killed_writer_leaves_all_that_it_flushed(tmp_path, name, compress):
    command = [sys.executable, "-c", ENDLESS_WRITER, str(tmp_path / name), str(compress)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = [process.stdout.readline() for _ in range(40)]
        process.kill()
        flushed = max(map(int, said + process.stdout.read().split()))
    recording = open_recording(tmp_path / name)
    assert recording.info.tracked_frames >= flushed and not recording.info.problems
    assert all((frame.pixels == frame.index % 251).all() for frame in recording.frames())


def test_the_file_is_valid_between_any_two_writes_of_a_flush(tmp_path):
    counts = []

    class Watched(PlusWriter):
        def _write_at(self, position, text):
            super()._write_at(position, text)
            recording = open_recording(self.path)
            counts.append((sum(1 for _ in recording.frames()), recording.info.tracked_frames))

    with Watched(tmp_path / "a.mhd") as writer:
        for index in range(2):
            writer.append(FRAMES[index], index, {"ImageToReference": np.eye(4)})
            writer.flush()
    assert counts == sorted(counts) and set(counts) == {(0, 0), (1, 1), (2, 2)}


def test_a_recording_whose_last_pixels_a_power_cut_lost_keeps_its_whole_frames(tmp_path):
    with PlusWriter(tmp_path / "a.mhd") as writer:
        for index, pixels in enumerate(FRAMES):
            writer.append(pixels, index / 10, {"ImageToReference": IMAGE_TO_REFERENCE})
    (tmp_path / "a.raw").write_bytes(FRAMES.tobytes()[: 4 * FRAMES[0].size + 99])
    recording = open_recording(tmp_path / "a.mhd")
    assert (pixels_of(recording) == FRAMES[:4]).all()
    assert recording.info.problems == ("is cut short: only 4 of its 6 frames are there",)


@pytest.mark.parametrize(("origin", "region"), [("4 6", (4, 6, 40, 30)), ("", (1, 2, 20, 20)), ("40 6", None)])
def test_a_configurations_clip_rectangle_says_where_the_ultrasound_is(tmp_path, origin, region):
    (tmp_path / "c.xml").write_text(
        f"""<PlusConfiguration><DataSource ClipRectangleOrigin="0 0" ClipRectangleSize="16 16" />
        <Segmentation ClipRectangleOrigin="1 2" ClipRectangleSize="20 20" />
        <VolumeReconstruction ClipRectangleOrigin="{origin}" ClipRectangleSize="40 30" /></PlusConfiguration>"""
    )
    recording = open_recording(write_mha(tmp_path / "a.mha", FRAMES), config=tmp_path / "c.xml")
    assert next(recording.frames()).stated.region == region


@pytest.mark.skipif(sys.platform != "linux", reason="only there may a name be any bytes")
def test_a_pair_whose_name_is_in_latin_1_is_written_and_read(tmp_path):
    with PlusWriter(tmp_path / os.fsdecode(b"caf\xe9.igs.mhd")) as writer:
        writer.append(FRAMES[0], 0, {})
    assert (pixels_of(open_recording(writer.path)) == FRAMES[:1]).all()


def test_the_writer_keeps_an_existing_recording_and_refuses_another_size(tmp_path):
    with PlusWriter(tmp_path / "a.mha") as writer:
        writer.append(FRAMES[0], 0, {})
        with pytest.raises(ValueError, match="one shape"):
            writer.append(FRAMES[0].T, 1, {})
    with pytest.raises(UsageError, match="exists"):
        PlusWriter(tmp_path / "a.mha")
    assert (pixels_of(open_recording(tmp_path / "a.mha")) == FRAMES[:1]).all()


def test_public_sequences_agree_across_formats_and_with_itk(public_data):
    folder = public_data / "plus"
    config = folder / "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml"
    mha, nrrd = (open_recording(folder / f"NwirePhantomFreehand.igs.{end}", config=config) for end in ("mha", "nrrd"))
    assert mha.info.tracked_frames == nrrd.info.tracked_frames == 97
    by_itk = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / "NwirePhantomFreehand.igs.mha"))
    assert (pixels_of(mha, 90) == by_itk[90:]).all() and (pixels_of(nrrd, 90) == by_itk[90:]).all()
    # PLUS reconstructed this sweep itself, and every wire that we place must lie inside its volume.
    volume = SimpleITK.ReadImage(folder / "NwirePhantomFreehandReconstructed.mha")
    frame = next(mha.frames(50))
    rows, columns = np.nonzero(frame.pixels[62:550, 167:662] > 200)
    wires_mm = [(frame.image_to_reference @ (x + 167, y + 62, 0, 1))[:3] for x, y in zip(columns, rows, strict=True)]
    assert np.median([volume[volume.TransformPhysicalPointToIndex(point.tolist())] for point in wires_mm]) > 80
    assert open_recording(folder / "Prostate10_video.igs.mhd").info.frames == 9
    assert "no images" in problems_of(open_recording(folder / "Prostate10_tracker.igs.mha"))
