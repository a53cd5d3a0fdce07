"""Our client and server against pyigtl's, and against the C++ library's example programs."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from support.streams import EXAMPLES, build_example

from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.io.igtl.content import (
    image_message,
    read_image,
    read_poses,
    string_message,
    transform_message,
)
from USQualityGuidanceLib.io.igtl.framing import Message
from USQualityGuidanceLib.io.igtl.server import IgtlServer

PIXELS = np.arange(24, dtype=np.uint8).reshape(4, 6)
POSE = rotation_about([1, 2, 3], 40, [10, -20, 30])
MESSAGES = [
    image_message("Image_Reference", 12.5, PIXELS, POSE),
    transform_message("ProbeToTracker", 12.5, POSE),
    string_message("Depth", 12.5, "90 mm"),
]


def serve_until(server, done):
    end_s = time.monotonic() + 30
    while not done():
        assert time.monotonic() < end_s
        server.serve(0.02)


def test_our_client_reads_the_server_of_pyigtl():
    server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    client, found = IgtlClient(LOOPBACK, server.server_address[1]), []
    try:
        server.send_message(pyigtl.ImageMessage(PIXELS[None], POSE, "ras", 5.0, "Image_Reference"), wait=False)
        server.send_message(pyigtl.TransformMessage(POSE, 5.0, "ProbeToTracker"), wait=False)
        end_s = time.monotonic() + 30
        while len(found) < 2 and time.monotonic() < end_s:
            found += [item for item in client.receive(0.1) if isinstance(item, Message)]
    finally:
        server.stop()
        client.close()
    assert np.array_equal(read_image(found[0]).pixels, PIXELS)
    assert np.allclose(read_poses(found[1])[0].matrix, POSE, atol=1e-5)


def test_the_client_of_pyigtl_reads_our_server():
    with IgtlServer(0) as server:
        client = pyigtl.OpenIGTLinkClient(LOOPBACK, server.port)
        try:
            serve_until(server, lambda: server.has_clients)
            server.send(MESSAGES)
            image, pose, text = (client.wait_for_message(message.device, 30) for message in MESSAGES)
        finally:
            client.stop()
    assert np.array_equal(image.image[0], PIXELS)
    assert np.allclose(image.ijk_to_world_matrix, POSE, atol=1e-4)
    assert (image.world_coordinate_system, image.timestamp, image.header_version) == ("ras", pytest.approx(12.5), 1)
    assert np.allclose(pose.matrix, POSE, atol=1e-5)
    assert text.string == "90 mm"


def test_the_cpp_example_client_reads_our_server(tmp_path):
    program, log = build_example("Receiver/ReceiveClient", tmp_path), tmp_path / "log"
    with IgtlServer(0) as server, log.open("w") as output:
        client = subprocess.Popen([program, LOOPBACK, str(server.port)], stdout=output, stderr=output)
        try:
            serve_until(server, lambda: server.has_clients)
            server.send(MESSAGES)
            serve_until(server, lambda: "90 mm" in log.read_text())
        finally:
            client.kill()
            client.wait()
    # It prints a message's content only if the CRC is right.
    assert "Dimensions            : (6, 4, 1)" in log.read_text()
    assert f"{POSE[0, 0]:.6g}, {POSE[0, 1]:.6g}" in log.read_text()


def test_our_client_reads_the_cpp_example_servers(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("the example servers listen on every address, and no private network namespace can be made")
    servers = {
        "Imager/ImagerServer": ["10", str(EXAMPLES / "Imager" / "img")],
        "Tracker/TrackerServer": ["10"],
        "Tracker/TrackerServer2": ["10"],
        "TrackingData/TrackingDataServer": [],
        "String/StringServer": ["10"],
        "Status/StatusServer": [],
    }
    commands = [
        [build_example(name, tmp_path), str(20000 + at), *rest] for at, (name, rest) in enumerate(servers.items())
    ]
    script = Path(__file__).with_name("example_in_namespace.py")
    output = subprocess.check_output([*isolated, sys.executable, script, json.dumps(commands)], timeout=200)
    seen = json.loads(output)

    shape, total, image_to_world = seen["IMAGE"]
    assert shape == [256, 256]
    assert total == np.fromfile(EXAMPLES / "Imager" / "img" / "igtlTestImage1.raw", np.uint8).sum()
    assert np.allclose(np.array(image_to_world) @ [127.5, 127.5, 0, 1], [0, 0, 0, 1])
    assert np.array(seen["TRANSFORM"]["Tracker"])[:3, 3] == pytest.approx([50, 0, 50])
    assert np.array(seen["POSITION"]["Tracker"])[:3, 3] == pytest.approx([50, 0, 50])
    assert list(seen["TDATA"]) == ["Channel 0", "Channel 1", "Channel 2"]
    assert (seen["STRING"], seen["STATUS"]) == ("OpenIGTLink", "OK")
