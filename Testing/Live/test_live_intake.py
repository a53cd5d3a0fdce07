"""Pairing, the pre-flight check and the states, over a real socket."""

import struct
import time
from dataclasses import replace

import numpy as np
import pyigtl
import pytest
from support.streams import (
    IMAGE_TO_PROBE,
    REFERENCE_TO_TRACKER,
    Peer,
    image_to_reference,
    plus_frame,
    probe_to_tracker,
    speckle,
    stamp,
    until,
)

from USQualityGuidanceLib.io.igtl import client as igtl_client
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.io.igtl.content import image_message, string_message, transform_message
from USQualityGuidanceLib.io.igtl.framing import Message, MessageReader, pack
from USQualityGuidanceLib.pipeline.live.intake import Intake
from USQualityGuidanceLib.pipeline.live.types import LinkState

CALIBRATED = {"ImageToProbe": IMAGE_TO_PROBE}


class Link:
    def __init__(self, peer, configured, image):
        self.peer, self.client = peer, IgtlClient(LOOPBACK, peer.port)
        self.intake = Intake(self.client, configured, image)
        self.frames = []

    def step(self):
        self.frames += self.intake.receive(0.01)

    def connect(self):
        until(lambda: self.state[0] is LinkState.CONNECTING and "first image" in self.state[1], self.step)
        return self.peer.accept()

    def play(self, messages, version=2):
        """The frame that these messages make."""
        count = len(self.frames)
        self.peer.send(messages, version)
        until(lambda: len(self.frames) > count, self.step)
        return self.frames[-1].frame

    @property
    def state(self):
        """As it stood when the last frame came, however slow this machine is."""
        return self.intake.state(self.frames[-1].arrived_s if self.frames else 0.0)

    @property
    def report(self):
        return "\n".join(self.intake.preflight(time.perf_counter()).lines())


@pytest.fixture
def link():
    made = []

    def make(configured=None, image=None):
        made.append(Link(Peer(), configured or {}, image))
        made[-1].greeting = made[-1].connect()
        return made[-1]

    yield make
    for one in made:
        one.client.close()
        one.peer.__exit__()


def bare_image(index, pixels=None):
    return image_message("Image_Image", stamp(index), speckle(index) if pixels is None else pixels)


def is_at(frame, index):
    return np.allclose(frame.image_to_reference, image_to_reference(index), atol=2e-3)


def test_the_client_asks_plus_for_tdata_and_then_for_version_2(link):
    greeting = MessageReader().feed(link().greeting)
    assert [(message.kind, message.version) for message in greeting] == [("STT_TDATA", 1), ("STATUS", 2)]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("configured", [{}, CALIBRATED])
def test_an_embedded_pose_is_applied_once_with_or_without_a_configuration(link, configured, version):
    stream = link(configured)
    for index in range(3):
        frame = stream.play(plus_frame(index), version)
        assert is_at(frame, index)
        assert (frame.index, frame.time_s) == (index, pytest.approx(index / 30, abs=1e-5))
    assert stream.state == (LinkState.LIVE, "")


def test_poses_are_paired_by_timestamp_and_not_by_order(link):
    stream = link(CALIBRATED)
    stream.peer.send([message for index in range(4) for message in plus_frame(index)[1:]])
    assert all(is_at(stream.play([bare_image(index)]), index) for index in range(4))


def test_a_tracker_at_another_rate_is_interpolated(link):
    stream = link(CALIBRATED)
    assert is_at(stream.play([*plus_frame(-0.5, speckle(0))[1:], *plus_frame(1, speckle(0))[1:], bare_image(0)]), 0)


def test_the_pose_of_the_last_image_is_not_passed_off_as_that_of_the_next(link):
    stream = link(CALIBRATED)
    stream.play([bare_image(0), *plus_frame(0)[1:]])
    assert stream.play([bare_image(1), plus_frame(1)[2]]).image_to_reference is None


@pytest.mark.parametrize("version", [1, 2])
def test_a_name_of_21_letters_is_found(link, version):
    stream = link()
    image = image_message("Image_Transducer", stamp(0), speckle(0), IMAGE_TO_PROBE)
    tool = transform_message(
        "TransducerToReference", stamp(0), np.linalg.inv(REFERENCE_TO_TRACKER) @ probe_to_tracker(0)
    )
    assert is_at(stream.play([image, tool], version), 0)
    assert "TransducerToReference x ImageToTransducer" in stream.report


def test_bare_tool_names_in_tdata_are_relative_to_the_tracker(link):
    stream = link(CALIBRATED)
    tools = zip((b"Probe", b"Reference"), plus_frame(0)[1:], strict=True)
    content = b"".join(struct.pack(">20sBB", name, 2, 0) + message.content for name, message in tools)
    assert is_at(stream.play([bare_image(0), Message("TDATA", "Tracker", stamp(0), content)], 1), 0)


def test_the_preflight_check_lists_the_devices_and_the_chain(link):
    stream = link(CALIBRATED)
    others = [string_message("Depth", stamp(0), "90 mm\x1b[2J"), Message("VIDEO", "Camera", stamp(0), b"\1\2")]
    stream.play([*others, *plus_frame(0)])
    assert stream.report.splitlines()[:6] == [
        "STRING Depth: 90 mm [2J",
        "VIDEO Camera: this type is skipped",
        "IMAGE Image_Reference: 64x48 grey",
        "TRANSFORM ProbeToTracker: OK",
        "TRANSFORM ReferenceToTracker: OK",
        "Pose: inverse(ReferenceToTracker) x ProbeToTracker x ImageToProbe",
    ]


def test_a_missing_link_is_named_and_never_taken_for_the_identity(link):
    stream = link()
    assert stream.play([bare_image(0), plus_frame(0)[1]]).image_to_reference is None
    assert "missing ImageToProbe and ReferenceToTracker" in stream.report
    assert stream.state[0] is LinkState.LIVE


@pytest.mark.parametrize("embedded", [None, np.diag([-0.2, -0.2, 0.2, 1])])
def test_a_stream_without_a_tracker_is_live_and_has_no_poses(link, embedded):
    stream = link()
    for index in range(15):
        frame = stream.play([image_message("Image_Reference", stamp(index), speckle(index), embedded)])
        assert frame.image_to_reference is None
    assert stream.state[0] is LinkState.LIVE
    assert "No tracker" in stream.report


def test_a_repeated_picture_then_silence_then_closing_are_three_states(link):
    stream = link()
    stream.play(plus_frame(0))
    for index in range(1, 15):
        stream.play(plus_frame(index, speckle(0)))
    assert stream.state[0] is LinkState.FROZEN
    assert stream.intake.state(time.perf_counter() + 0.45)[0] is LinkState.SILENT
    stream.peer.hang_up()
    until(lambda: stream.state[0] is LinkState.DISCONNECTED, stream.step)
    assert "trying again" in stream.state[1]


def test_a_server_that_is_not_up_yet_is_waited_for():
    with Peer(listening=False) as peer:
        stream = Link(peer, {}, None)
        stream.step()
        assert stream.state[0] is LinkState.CONNECTING
        assert f"Not connected to 127.0.0.1:{peer.port}" in stream.report
        peer.listen()
        stream.connect()
        assert is_at(stream.play(plus_frame(0)), 0)
        assert stream.intake.reconnects == 0
        stream.client.close()


def unsent_but_listed(index):
    image, _, reference = plus_frame(index)
    return [replace(image, metadata={"ProbeToTrackerTransformStatus": "MISSING"}), reference]


@pytest.mark.parametrize(
    ("hidden", "version", "cause"),
    [
        (lambda index: plus_frame(index)[::2], 1, "ProbeToTracker has gone silent"),
        (unsent_but_listed, 2, "ProbeToTracker has the status MISSING"),
        (lambda index: plus_frame(index, status="OUT_OF_VIEW"), 2, "ProbeToTracker has the status OUT_OF_VIEW"),
        (lambda index: plus_frame(index, probe=np.eye(4)), 1, "ProbeToTracker is the identity"),
        (lambda index: plus_frame(index, probe=np.eye(4)), 2, "ProbeToTracker is the identity"),
        (lambda index: plus_frame(index, probe=np.full((4, 4), np.nan)), 2, "ProbeToTracker is no usable matrix"),
        (lambda index: plus_frame(index, probe=probe_to_tracker(2)), 2, "ProbeToTracker is stuck"),
    ],
)
def test_a_lost_tool_shows_within_half_a_second_though_the_image_still_embeds_a_pose(link, hidden, version, cause):
    stream = link()
    for index in range(3):
        stream.play(plus_frame(index), version)
    for index in range(3, 15):
        frame = stream.play(hidden(index), version)
    assert stream.state[0] is LinkState.TOOL_LOST
    assert stream.state[1].startswith(cause)
    assert frame.image_to_reference is None
    assert stream.frames[-1].transforms["ImageToReference"] is None
    assert is_at(stream.play(plus_frame(15), version), 15)
    assert stream.state[0] is LinkState.LIVE


@pytest.mark.parametrize("tracker", ["PolarisTracker", "Polaris"])
@pytest.mark.parametrize("how", ["status", "listed", "silent", "identity"])
def test_a_lost_reference_shows_whatever_the_tracker_is_called(link, tracker, how):
    stream, name = link(), f"ReferenceTo{tracker}"
    for index in range(16):
        image, probe, reference = plus_frame(index)
        tools = [replace(probe, device=f"ProbeTo{tracker}")]
        if index < 8:
            tools.append(replace(reference, device=name))
        elif how == "listed":
            image = replace(image, metadata={f"{name}TransformStatus": "MISSING"})
        elif how != "silent":
            tools.append(transform_message(name, stamp(index), np.eye(4), "MISSING"))
        frame = stream.play([*tools, image], 1 if how == "identity" else 2)
        assert (frame.image_to_reference is not None) == (index < 8)
    assert stream.state[0] is LinkState.TOOL_LOST
    assert stream.state[1].startswith(name)


def test_names_that_version_1_cuts_at_different_letters_share_their_tracker(link):
    stream = link(CALIBRATED)
    tools = [replace(tool, device=tool.device.replace("Tracker", "PolarisTracker")) for tool in plus_frame(0)[1:]]
    assert is_at(stream.play([*tools, bare_image(0)], 1), 0)


@pytest.mark.parametrize("late_s", [1, 3])
def test_images_that_come_seconds_after_a_fast_trackers_poses_are_all_paired(link, late_s):
    stream = link(CALIBRATED)

    def poses(start, stop):
        return [tool for at in np.arange(start, stop, 1 / 4) + 1 / 8 for tool in plus_frame(at, speckle(0))[1:]]

    stream.play([*poses(0, 30 * late_s), bare_image(-10, speckle(0))])
    assert f"images that come {late_s + 0.3:.1f} s late" in stream.state[1]
    for index in range(1, 15):
        assert is_at(stream.play([*poses(30 * late_s + index - 1, 30 * late_s + index), bare_image(index)]), index)
    assert stream.state[0] is LinkState.LIVE


def test_a_fixed_reference_and_a_lost_stylus_are_no_lost_probe(link):
    stream = link()
    for index in range(15):
        others = [
            transform_message(name, stamp(index), np.eye(4), status)
            for name, status in (("StylusToTracker", "MISSING"), ("ProbeToStylus", "MISSING"), ("ReferenceToRas", ""))
        ]
        frame = stream.play([*plus_frame(index), *others])
    assert is_at(frame, 14)
    assert stream.state[0] is LinkState.LIVE


def test_a_tracker_on_another_clock_is_said_to_be(link):
    stream = link(CALIBRATED)
    stream.play([bare_image(0), *plus_frame(3000)[1:]])
    assert "100 s from the images: their clocks differ" in stream.state[1]


def test_time_goes_on_rising_when_stamps_are_absent_or_jump_back(link):
    stream = link()
    for index, timestamp_s in enumerate([0, 0, stamp(900), stamp(0), stamp(0), stamp(1)]):
        stream.play([image_message("Image", timestamp_s, speckle(index))])
    times_s = [live.frame.time_s for live in stream.frames]
    assert all(0 < step_s < 60 for step_s in np.diff(times_s))
    assert stream.frames[3].connection > stream.frames[2].connection


def test_only_one_of_two_image_devices_is_used(link):
    stream = link(image="Ultrasound")
    frame = stream.play(
        [image_message("Webcam", stamp(0), speckle(1)), image_message("Ultrasound", stamp(0), speckle(0))]
    )
    assert np.array_equal(frame.pixels, speckle(0))
    assert "Webcam: 64x48 grey, not used" in stream.report


def test_colour_is_scored_as_grey_and_recorded_as_colour(link):
    stream, colour = link(), np.repeat(speckle(0)[..., None], 3, axis=2)
    assert np.array_equal(stream.play(pyigtl.ImageMessage(colour[None]).pack()).pixels, speckle(0))
    assert np.array_equal(stream.frames[0].original, colour)


def test_a_float_image_with_infinite_and_undefined_pixels_is_still_read(link):
    pixels = (speckle(0) / 255).astype(np.float32)
    pixels[0, :3] = np.inf, np.nan, 3e38
    grey = link().play([bare_image(0, pixels)]).pixels
    assert grey[0, :3].tolist() == [255, 0, 255]
    assert np.array_equal(grey[1:], speckle(0)[1:])


def flipped(data):
    return data[:200] + bytes([data[200] ^ 1]) + data[201:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flipped, "failed its CRC check"),
        (lambda data: data[:1000], "failed its CRC check"),
        (lambda data: data[:42] + struct.pack(">Q", 2**62) + data[50:], "the limit is 64 MiB"),
        (lambda data: b"GET / HTTP/1.1\r\n" * 8, "no OpenIGTLink message"),
        (lambda data: pack(Message("IMAGE", "Image_Reference", 0, data[58:500])), "cannot be read"),
    ],
)
def test_a_corrupt_cut_or_huge_message_costs_that_message_alone(link, damage, cause):
    stream = link()
    stream.play(plus_frame(0))
    stream.peer.send(damage(pack(plus_frame(1)[0])))
    assert is_at(stream.play(plus_frame(2)), 2)
    assert len(stream.frames) == 2
    assert stream.intake.bad_messages == 1
    assert cause in stream.intake.problem(stream.frames[-1].arrived_s)


@pytest.mark.parametrize("size", [2**20, 2**62])
def test_a_message_that_never_ends_is_given_up_for_a_new_connection(link, monkeypatch, size):
    stream = link()
    stream.play(plus_frame(0))
    with monkeypatch.context() as patch:
        patch.setattr(igtl_client, "STALL_S", 0.1)
        stream.peer.send(struct.pack(">H12s20sQQQ", 1, b"IMAGE", b"Image", 0, size, 0))
        until(lambda: stream.intake.reconnects == 1, stream.step)
    stream.peer.accept()
    assert is_at(stream.play(plus_frame(1)), 1)
    assert stream.frames[1].connection != stream.frames[0].connection
