"""Whole runs with the shipped models, over real sockets."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from support.streams import IMAGE_TO_PROBE, Peer, image_to_reference, plus_frame, running, speckle, until

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.geometry import probe_position
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.igtl.content import read_image
from USQualityGuidanceLib.io.igtl.server import IgtlServer
from USQualityGuidanceLib.io.live_summary import read_summary
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.poses import read_poses
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.io.tables import open_table
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.live import record as live_record
from USQualityGuidanceLib.pipeline.live.lanes import Lane
from USQualityGuidanceLib.pipeline.live.measures import Latencies, PathLength
from USQualityGuidanceLib.pipeline.live.replay import messages_of, replaying
from USQualityGuidanceLib.pipeline.live.types import (
    BestClip,
    LinkState,
    LiveChecklist,
    LiveImage,
    LivePose,
    LiveStatus,
    Preflight,
)
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

USQG = [sys.executable, "-m", "USQualityGuidanceLib.cli"]


@pytest.fixture(scope="module")
def models():
    return {"model": QualityModel.load(threads=1), "landmarks": open_locator("phantom", threads=1)}


@pytest.fixture(scope="module")
def scan_file(tmp_path_factory):
    """Three seconds of the phantom, then a freeze, at times that are not evenly spaced."""
    path = tmp_path_factory.mktemp("scan") / "scan.igs.mha"
    frames = list(simulated_scan(ScanSettings(motion="wander", duration_s=3, fps=20, width=160, height=120)).frames())
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.04, 0.06, len(frames) + 14))
    with PlusWriter(path, simulated=True) as writer:
        for index, time_s in enumerate(times_s):
            frame = frames[min(index, len(frames) - 1)]
            writer.append(frame.pixels, 2000 + time_s, {"ImageToReference": frame.image_to_reference})
    return path


@pytest.fixture(scope="module")
def replayed(scan_file, models, tmp_path_factory):
    out, count = tmp_path_factory.mktemp("run"), open_recording(scan_file).info.frames
    with replaying(scan_file) as port, running(out, port, **models) as run:
        until(lambda: len(run.of(LivePose)) == count)
    return out, run


def send_frames(peer, run, indices, **options):
    count = len(run.of(LiveImage)) + len(indices)
    peer.send([message for index in indices for message in plus_frame(index, **options)])
    until(lambda: len(run.of(LiveImage)) == count)


def test_a_file_and_its_replayed_stream_give_the_same_scores(scan_file, replayed):
    out, run = replayed
    streamed = {(clip.first_frame, clip.last_frame): clip for clip in read_scores(out / "scores.csv")}
    from_file = usqg.score(scan_file)
    assert run.summary.frames_dropped == 0
    assert [clip.state for clip in from_file].count(State.OK) >= 3
    assert from_file[-1].state is State.FROZEN
    for clip in from_file:
        twin = streamed[clip.first_frame, clip.last_frame]
        assert (twin.state, twin.flagged, twin.before_freeze) == (clip.state, clip.flagged, clip.before_freeze)
        assert (twin.anomaly or 0) == pytest.approx(clip.anomaly or 0, rel=1e-4, abs=1e-5)
    ends_s = sorted(clip.end_s for clip in streamed.values() if clip.state is State.OK)
    assert np.diff(ends_s).max() < 0.25


def test_a_file_and_its_replayed_stream_give_the_same_poses(scan_file, replayed):
    streamed, from_file = list(read_poses(replayed[0] / "poses.csv")), usqg.locate(scan_file, "phantom")
    assert [(pose.frame, pose.state) for pose in streamed] == [(pose.frame, pose.state) for pose in from_file]
    located = [pair for pair in zip(streamed, from_file, strict=True) if pair[0].state is State.OK]
    assert len(located) > 30
    assert all(np.allclose(ours.image_to_model, theirs.image_to_model, atol=0.05) for ours, theirs in located)


def test_the_recording_holds_the_frames_times_and_poses_that_were_sent(scan_file, replayed):
    recording = open_recording(replayed[0] / "recording.igs.mhd")
    assert recording.info.simulated
    for got, sent in zip(recording.frames(), open_recording(scan_file).frames(), strict=True):
        assert np.array_equal(got.pixels, sent.pixels)
        assert got.time_s == pytest.approx(sent.time_s, abs=1e-5)
        assert np.allclose(got.image_to_reference, sent.image_to_reference, atol=1e-3)


def test_the_summary_and_the_debrief_tell_of_the_run(scan_file, replayed):
    out, run = replayed
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["frames_received"], summary["frames_dropped"], summary["reconnects"]) == (74, 0, 0)
    assert 0 < summary["latency_ms_p50"] <= summary["latency_ms_p99"] <= summary["latency_ms_max"]
    poses = np.stack([frame.image_to_reference for frame in open_recording(scan_file).frames()])
    true_mm = np.linalg.norm(np.diff(probe_position(poses, (120, 160)), axis=0), axis=1).sum()
    assert summary["path_length_mm"] == pytest.approx(true_mm, abs=3)
    best = min((clip for clip in read_scores(out / "scores.csv") if clip.state is State.OK), key=lambda c: c.anomaly)
    assert run.of(BestClip)[-1].clip.first_frame == best.first_frame
    page = (out / "debrief.html").read_text()
    for words in ("Simulated scan", "time to plane", f"{summary['path_length_mm']:.0f} mm", "Quality over", "<img"):
        assert words in page
    assert f"frames {best.first_frame} to {best.last_frame} of recording.igs.mhd" in page


def test_the_record_holds_the_trainee_each_direction_and_the_planes(scan_file, models, tmp_path):
    steps, count = [], open_recording(scan_file).info.frames
    options = {"trainee": " T07 ", "steps": lambda: [steps.pop()] if steps else []}
    options |= {"model": "transventricular", "landmarks": models["landmarks"]}
    with replaying(scan_file) as port, running(tmp_path, port, **options) as run:
        until(lambda: len(run.of(LivePose)) == count)
        steps.append("skip")
        until(lambda: not run.of(LiveChecklist)[-1].current)
    summary = json.loads((tmp_path / "summary.json").read_text())
    first = summary["planes"]["transventricular"]
    assert (summary["trainee"], first["reached_s"], first["skipped"]) == ("T07", None, True)
    assert first["path_length_mm"] == summary["path_length_mm"]
    assert read_summary(tmp_path) == run.summary
    given = [(live.pose.frame, live.directions.words) for live in run.of(LivePose) if live.directions]
    assert len(given) > 30
    with open_table(tmp_path / "directions.csv", ["frame", "directions", "confidence"]) as table:
        assert [(row.integer("frame"), row.text("directions")) for row in table] == given


def test_the_debrief_of_a_real_scan_holds_frames_only_when_asked_even_after_a_move(scan_file, models, tmp_path):
    frames = list(open_recording(scan_file).frames(0, 45))
    real = ArrayRecording([frame.pixels for frame in frames], [frame.time_s for frame in frames])
    with Peer() as peer, running(tmp_path / "run", peer.port, **models) as run:
        peer.accept()
        peer.send([message for frame in real.frames() for message in messages_of(real, frame, 9 + frame.time_s)])
        until(lambda: len(run.of(LivePose)) == 45)
    assert (run.summary.frames_tracked, run.summary.path_from, run.summary.simulated) == (0, "images", False)
    assert "<img" not in (tmp_path / "run" / "debrief.html").read_text()
    shutil.move(tmp_path / "run", tmp_path / "moved")
    assert main(["live", "--debrief", "--frames", "--out", str(tmp_path / "moved")]) == 0
    assert (tmp_path / "moved" / "debrief.html").read_text().count("<img") == 3


def test_an_earlier_run_is_never_overwritten(replayed):
    out, _ = replayed
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    with Peer() as peer, pytest.raises(UsageError, match="never overwritten"):
        usqg.live(out, peer.port, duration_s=1)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_run_that_got_no_image_fails_and_its_folder_may_be_used_again(tmp_path, capsys):
    with Peer(listening=False) as peer:
        for _ in range(2):
            assert main(["live", "--port", str(peer.port), "--out", str(tmp_path), "--duration", "0.1"]) == 1
            assert "no image came" in capsys.readouterr().err


def test_a_gap_a_new_size_and_a_reconnection_each_restart_the_clip(models, tmp_path):
    with Peer() as peer, running(tmp_path, peer.port, **models) as run:
        peer.accept()
        send_frames(peer, run, range(5))
        send_frames(peer, run, range(60, 65))
        send_frames(peer, run, range(65, 70), shape=(60, 80))
        peer.accept()  # This hangs up first.
        send_frames(peer, run, range(70, 75), shape=(60, 80))
    clips = [(os.path.basename(c.source), c.first_frame, c.last_frame) for c in read_scores(tmp_path / "scores.csv")]
    first, second = "recording.igs.mhd", "recording-2.igs.mhd"
    assert clips == [(first, 0, 4), (first, 5, 9), (second, 0, 4), (second, 5, 9)]
    assert [(part.file, part.first_frame) for part in run.summary.recordings] == [(first, 0), (second, 10)]
    assert [pose.frame for pose in read_poses(tmp_path / "poses.csv")] == list(range(20))
    (frame,) = open_recording(tmp_path / second).frames(7, 8)
    assert np.array_equal(frame.pixels, speckle(72, (60, 80)))
    assert np.allclose(frame.image_to_reference, image_to_reference(72), atol=2e-3)
    assert run.summary.reconnects == 1


def test_the_recorded_transforms_form_no_loop_and_keep_the_calibration(models, tmp_path):
    config = tmp_path / "config.xml"
    matrix = " ".join(map(str, IMAGE_TO_PROBE.ravel()))
    definition = (
        f'<CoordinateDefinitions><Transform From="Image" To="Probe" Matrix="{matrix}"/></CoordinateDefinitions>'
    )
    config.write_text(f"<PlusConfiguration>{definition}</PlusConfiguration>")
    with Peer() as peer, running(tmp_path / "run", peer.port, config=config, **models) as run:
        peer.accept()
        send_frames(peer, run, range(3))
    recording = open_recording(tmp_path / "run" / "recording.igs.mhd")
    assert set(recording.transforms(2)) == {"ImageToProbe", "ProbeToTracker", "ReferenceToTracker"}
    assert recording.info.tracked_frames == 3


def test_a_stalled_model_costs_counted_drops_and_no_recorded_frame(models, tmp_path, monkeypatch):
    locator, gate = models["landmarks"], threading.Event()
    with Peer() as peer, running(tmp_path, peer.port, **models, patience_s=0.02) as run:
        peer.accept()
        push = locator.push
        monkeypatch.setattr(locator, "push", lambda frame: gate.wait() and push(frame))
        send_frames(peer, run, range(30))
        time.sleep(0.05)
        gate.set()
    located = [pose.frame for pose in read_poses(tmp_path / "poses.csv")]
    assert located[-1] == 29
    assert len(located) <= 2
    assert 30 - len(located) <= run.summary.frames_dropped < 30
    assert open_recording(tmp_path / "recording.igs.mhd").info.frames == 30


def test_a_slow_quality_model_skips_whole_clips_and_counts_them(models, tmp_path, monkeypatch):
    model = models["model"]
    assess = model.assess
    monkeypatch.setattr(model, "assess", lambda *clip: time.sleep(0.2) or assess(*clip))
    with Peer() as peer, running(tmp_path, peer.port, **models, patience_s=0.5) as run:
        peer.accept()
        send_frames(peer, run, range(150))
    clips = [clip for clip in read_scores(tmp_path / "scores.csv") if clip.state is not State.TOO_SHORT]
    assert len(clips) < 19
    assert all(clip.last_frame - clip.first_frame == 59 for clip in clips)
    assert run.summary.frames_dropped >= 19 - len(clips)


def test_a_lane_holds_a_bounded_number_of_bytes_however_patient_it_is():
    gate, done, dropped = threading.Event(), [], []
    lane = Lane(lambda item: gate.wait() and done.append(item), dropped.append, patience_s=1e9)
    for item in range(100):
        lane.put(item, 16 * 2**20)
    gate.set()
    lane.close()
    assert len(done) <= 6
    assert done[-1] == 99
    assert sorted(done + dropped) == list(range(100))


def test_a_model_that_fails_on_a_frame_does_not_end_the_scan(models, tmp_path, monkeypatch):
    locator = models["landmarks"]
    with Peer() as peer, running(tmp_path, peer.port, **models) as run:
        peer.accept()
        push = locator.push
        monkeypatch.setattr(
            locator, "push", lambda frame: push(replace(frame, pixels=None) if frame.index == 1 else frame)
        )
        send_frames(peer, run, range(3))
    assert [pose.frame for pose in read_poses(tmp_path / "poses.csv")] == [0, 2]
    assert run.summary.problems[0].startswith("guidance failed at frame 1")


def test_a_full_disk_stops_the_images_and_says_so_while_results_go_on(models, tmp_path, monkeypatch):
    with Peer() as peer, running(tmp_path, peer.port, **models) as run:
        peer.accept()
        send_frames(peer, run, range(10))
        until(lambda: len(list(read_poses(tmp_path / "poses.csv"))) == 10)
        monkeypatch.setattr(live_record, "RESERVED_BYTES", 2**70)
        send_frames(peer, run, range(10, 30))
        until(lambda: "the disk is nearly full" in run.of(LiveStatus)[-1].problem)
    assert open_recording(tmp_path / "recording.igs.mhd").info.frames == run.summary.frames_recorded == 16
    assert len(list(read_poses(tmp_path / "poses.csv"))) == 30
    assert "stopped after 16 frames" in (tmp_path / "debrief.html").read_text()


def test_a_16_bit_stream_is_recorded_as_it_came_whatever_one_pixel_does(models, tmp_path):
    sent = [speckle(index).astype(np.uint16) * 16 for index in range(4)]
    sent[1][5, 5] = 65535
    with Peer() as peer, running(tmp_path, peer.port, **models) as run:
        peer.accept()
        for index, pixels in enumerate(sent):
            send_frames(peer, run, [index], pixels=pixels)
    stored = SimpleITK.ReadImage(str(tmp_path / "recording.igs.mhd"))
    assert np.array_equal(SimpleITK.GetArrayFromImage(stored), sent)
    assert open_recording(tmp_path / "recording.igs.mhd").info.frames == 4


@pytest.mark.parametrize(("crop", "picture"), [("8,4,40,32", "cropped to 8,4,40,32; "), ("40,4,40,32", "")])
def test_a_crop_and_a_flip_reach_the_picture_and_leave_the_recording_as_it_came(models, tmp_path, crop, picture):
    with Peer() as peer, running(tmp_path, peer.port, crop=crop, flip="ud", **models) as run:
        peer.accept()
        send_frames(peer, run, range(3))
        until(lambda: any(report.picture for report in run.of(Preflight)))
    assert f"{picture}turned upright (flip ud)" in run.summary.picture
    assert any("reaches outside" in problem for problem in run.summary.problems) == (not picture)
    assert np.array_equal(next(open_recording(tmp_path / "recording.igs.mhd").frames()).pixels, speckle(0))


def test_replay_sends_a_colour_recording_in_colour():
    amber = (speckle(0)[..., None] * (1, 0.75, 0.45)).astype(np.uint8)
    recording = ArrayRecording([amber, amber], fps=10)
    (message,) = messages_of(recording, next(recording.frames()), 0.0)
    assert np.abs(read_image(message).pixels.astype(int) - amber).max() <= 4


def serve(path, port):
    server = subprocess.Popen([*USQG, "replay", path, "--port", str(port), "--loop"], stdout=subprocess.PIPE, text=True)
    return server, int(server.stdout.readline().rpartition(":")[2])


def test_a_server_that_is_killed_and_restarted_is_found_again(scan_file, models, tmp_path):
    server, port = serve(scan_file, 0)
    try:
        with running(tmp_path, port, **models) as run:
            until(lambda: len(run.of(LivePose)) >= 3)
            server.kill()
            server.communicate()
            until(lambda: run.of(LiveStatus)[-1].state is LinkState.DISCONNECTED)
            before = len(run.of(LiveImage))
            server, _ = serve(scan_file, port)
            until(lambda: len(run.of(LivePose)) >= before + 3)
    finally:
        server.kill()
        server.communicate()
    assert run.summary.reconnects >= 1
    assert np.all(np.diff([pose.time_s for pose in read_poses(tmp_path / "poses.csv")]) > 0)
    assert all(clip.last_frame < before or clip.first_frame >= before for clip in read_scores(tmp_path / "scores.csv"))


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_what_was_received_outlives_the_end_of_the_command(tmp_path, how):
    def recorded():
        try:
            return open_recording(tmp_path / "recording.igs.mhd").info.frames
        except InputError:
            return 0

    with Peer() as peer:
        command = subprocess.Popen([*USQG, "live", "--port", str(peer.port), "--out", tmp_path])
        try:
            peer.accept()
            peer.send([message for index in range(20) for message in plus_frame(index)])
            until(lambda: recorded() == 20 and 19 in [pose.frame for pose in read_poses(tmp_path / "poses.csv")])
        finally:
            getattr(command, how)()
            command.wait()
    orderly = how == "terminate" and sys.platform != "win32"
    assert (command.returncode == 0) is read_summary(tmp_path).finished is orderly
    assert np.array_equal(list(open_recording(tmp_path / "recording.igs.mhd").frames())[-1].pixels, speckle(19))
    assert ("ended in a crash" in usqg.debrief(tmp_path).read_text()) is not orderly


def test_the_check_prints_the_chain_and_the_replay_then_starts_afresh(scan_file, models, tmp_path, capsys):
    with replaying(scan_file) as port:
        assert main(["live", "--check", "--port", str(port)]) == 0
        assert "Pose: ImageToReference" in capsys.readouterr().out
        with running(tmp_path, port, **models) as run:
            until(lambda: run.of(LiveImage))
    assert np.array_equal(run.of(LiveImage)[0].pixels, next(open_recording(scan_file).frames()).pixels)


def test_a_real_plus_file_is_replayed_with_its_own_tools(public_data, models, tmp_path):
    folder = public_data / "plus"
    config = folder / "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly.xml"
    recording = open_recording(folder / "SpinePhantomFreehand.igs.mha", config=config)
    with replaying(recording) as port, running(tmp_path, port, config=config, **models) as run:
        until(lambda: len(run.of(LivePose)) == recording.info.frames)
    assert "ProbeToTracker" in run.summary.chain
    for got, sent in zip(open_recording(tmp_path / "recording.igs.mhd").frames(), recording.frames(), strict=True):
        assert np.allclose(got.image_to_reference, sent.image_to_reference, atol=2e-3)


def test_a_replay_says_why_it_cannot_serve():
    with pytest.raises(InputError, match="no timing"):
        usqg.replay(ArrayRecording([speckle(0), speckle(1)]), 0)
    with pytest.raises(InputError, match="is a still"):
        usqg.replay(ArrayRecording(speckle(0)), 0)
    with IgtlServer(0) as taken, pytest.raises(Exception, match=f"cannot serve on 127.0.0.1:{taken.port}"):
        usqg.replay(ArrayRecording([speckle(0), speckle(1)], fps=10), taken.port)


def test_latency_percentiles_are_within_one_percent():
    latencies = Latencies()
    for milliseconds in range(1, 1001):
        latencies.add(milliseconds / 1000)
    assert 990 <= latencies.percentile_ms(99) <= 1000
    assert 500 <= latencies.percentile_ms(50) <= 505


def test_jitter_and_jumps_across_a_gap_add_nothing_to_the_path():
    path, rng = PathLength(step_mm=2), np.random.default_rng(0)
    for index in range(300):
        path.add(index / 30, rng.normal(0, 0.2, 3))
    for index in range(51):
        path.add(20 + index / 30, np.array([500.0 + index, 0, 0]))
    assert path.length_mm == pytest.approx(50)
