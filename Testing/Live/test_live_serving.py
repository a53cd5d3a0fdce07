"""`usqg live --serve`, as other programs on this machine see it."""

import json
import socket
import struct
import subprocess
from contextlib import closing

import numpy as np
import pyigtl
import pytest
from support.streams import PATIENCE_S, Peer, build_example, free_port, image_to_reference, running, stamp, until

from USQualityGuidanceLib import live
from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.results import ClipScore, PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.io.igtl.content import image_message, read_poses, read_text
from USQualityGuidanceLib.io.igtl.framing import Message
from USQualityGuidanceLib.pipeline.live.serving import ResultServer
from USQualityGuidanceLib.pipeline.live.types import LiveClip, LivePose
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

DEVICES = ("ImageToModel", "Quality", "Directions")
POSE = LivePose(PoseEstimate(0, 0.0, State.OK, 0.9, (), image_to_reference(0)), (48, 64), 0.0, None, stamp(3))
CLIP = LiveClip(ClipScore("a", 0, 59, 0, 2, State.OK, "m", 1.0, 73.25, False, plane="femur"), (48, 64), 0.0, stamp(3))


class Listener:
    def __init__(self, port):
        self.client, self.messages = IgtlClient(LOOPBACK, port), []
        until(lambda: self.messages, self.step)  # The first keep-alive shows that the server has taken it on.

    def step(self):
        self.messages += [item for item in self.client.receive(0.01) if isinstance(item, Message)]

    def of(self, device):
        return [message for message in self.messages if message.device == device]

    def close(self):
        self.client.close()


def test_a_client_gets_each_result_of_a_run_stamped_with_its_frames_time(tmp_path):
    scan, port = (
        simulated_scan(ScanSettings(motion="wander", duration_s=2.4, fps=10, width=160, height=120)),
        free_port(),
    )

    def directions():
        return [message for message in listener.of("Directions") if "no images" not in read_text(message)]

    def has_gone_silent():
        return read_text(listener.of("Directions")[-1]) == "No directions: no images are coming"

    with Peer() as peer, running(tmp_path, peer.port, serve=port, target="abdomen") as run:
        peer.accept()
        with closing(Listener(port)) as listener:
            peer.send([image_message("Image", stamp(3 * frame.index), frame.pixels) for frame in scan.frames()])
            until(lambda: len(directions()) == 24 and has_gone_silent() and listener.of("Quality"), listener.step)
    poses = run.of(LivePose)
    for message, pose in zip(directions(), poses, strict=True):
        assert message.timestamp_s == pytest.approx(stamp(3 * pose.pose.frame), abs=1e-5)
        assert read_text(message) == (pose.directions.words if pose.directions else "No directions")
    assert any(pose.directions for pose in poses)
    located = [pose for pose in poses if pose.pose.state is State.OK]
    assert located
    for message, pose in zip(listener.of("ImageToModel"), located, strict=True):
        assert message.timestamp_s == pytest.approx(stamp(3 * pose.pose.frame), abs=1e-5)
        assert np.allclose(read_poses(message)[0].matrix, pose.pose.image_to_model, atol=1e-3)
    quality, clip = listener.of("Quality")[0], run.of(LiveClip)[0].clip
    assert quality.timestamp_s == pytest.approx(stamp(3 * clip.last_frame), abs=1e-5)
    assert json.loads(read_text(quality))["state"] == clip.state


def test_the_client_of_pyigtl_reads_the_results():
    with ResultServer(port := free_port()) as server:
        client, got = pyigtl.OpenIGTLinkClient(LOOPBACK, port), {}

        def step():
            server.tell(POSE)
            server.tell(CLIP)
            got.update({name: message for name in DEVICES if (message := client.wait_for_message(name, 0.02))})

        try:
            until(lambda: len(got) == len(DEVICES), step)
        finally:
            client.stop()
    assert np.allclose(got["ImageToModel"].matrix, image_to_reference(0), atol=1e-3)
    assert int(got["ImageToModel"].timestamp) == int(stamp(3))
    assert got["Directions"].string == "No directions"
    assert json.loads(got["Quality"].string)["quality"] == 73.2


def test_the_cpp_example_client_reads_the_results(tmp_path):
    program, log = build_example("Receiver/ReceiveClient", tmp_path), tmp_path / "log"
    with ResultServer(port := free_port()) as server, log.open("w") as output:
        client = subprocess.Popen([program, LOOPBACK, str(port)], stdout=output, stderr=output)

        def has_printed_all():
            server.tell(POSE)
            server.tell(CLIP)
            return '"plane": "femur"' in log.read_text() and "No directions" in log.read_text()

        try:
            until(has_printed_all)
        finally:
            client.kill()
            client.wait()
    # It prints a message's content only if the CRC is right.
    assert f"{np.float32(image_to_reference(0)[0, 0]):.6g}" in log.read_text()
    assert f"Time stamp: {int(stamp(3))}." in log.read_text()


def test_a_client_that_stops_reading_or_vanishes_holds_up_no_other():
    long_clip = LiveClip(ClipScore("a", 0, 59, 0, 2, State.OK, "m", advice="x" * 60_000), (48, 64), 0.0)
    with ResultServer(port := free_port()) as server, socket.create_connection((LOOPBACK, port), PATIENCE_S) as stalled:
        with socket.create_connection((LOOPBACK, port)) as vanishing:
            vanishing.recv(1)
            vanishing.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with closing(Listener(port)) as listener:
            for count in range(4, 300, 4):  # 18 MB, which is more than the system holds for a client.
                for _ in range(4):
                    server.tell(long_clip)
                until(lambda count=count: len(listener.of("Quality")) == count, listener.step)
        until(lambda: not stalled.recv(1 << 24), lambda: None)


def test_results_are_served_on_loopback_alone_and_a_port_in_use_is_refused_before_anything_is_written(tmp_path):
    with ResultServer(port := free_port()) as server:
        assert server._server._listener.getsockname()[0] == LOOPBACK
        with pytest.raises(UsqgError, match=f"cannot serve on 127.0.0.1:{port}"):
            live(tmp_path / "run", free_port(), serve=port)
        with pytest.raises(UsageError, match="need another"):
            live(tmp_path / "run", port, serve=port)
    assert not (tmp_path / "run").exists()
