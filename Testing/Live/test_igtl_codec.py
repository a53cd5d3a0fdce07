import struct
from dataclasses import replace

import numpy as np
import pyigtl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.io.igtl.content import (
    image_message,
    read_image,
    read_poses,
    read_text,
    status_message,
    string_message,
    transform_message,
)
from USQualityGuidanceLib.io.igtl.framing import MAX_BODY_BYTES, BadMessage, Message, MessageReader, pack

PIXELS = np.arange(24, dtype=np.uint8).reshape(4, 6)
POSE = rotation_about([1, 2, 3], 40, [10, -20, 30]) @ np.diag([0.2, 0.3, 0.25, 1])


def one(data):
    (message,) = MessageReader().feed(data)
    return message


def by_pyigtl(data):
    fields = pyigtl.MessageBase.parse_header(data[:58])
    message = pyigtl.MessageBase.create_message(fields["message_type"])
    message.unpack(fields, data[58:])
    return message


def texts(items):
    return [read_text(item) for item in items if isinstance(item, Message)]


@pytest.mark.parametrize("version", [1, 2])
def test_our_bytes_equal_those_of_pyigtl_crc_included(version):
    theirs = pyigtl.TransformMessage(POSE, 1000.5, "ProbeToTracker")
    theirs.header_version = version
    theirs.metadata = {"TransformStatus": "OK"} if version == 2 else {}
    assert pack(transform_message("ProbeToTracker", 1000.5, POSE), version) == theirs.pack()


def test_an_image_is_placed_by_its_centre_on_the_wire_and_by_its_corner_in_memory():
    data = pack(image_message("Image_Reference", 1.0, PIXELS, POSE))
    assert struct.unpack_from(">3f", data, 58 + 12 + 36) == pytest.approx((POSE @ [2.5, 1.5, 0, 1])[:3], abs=1e-4)
    image = read_image(one(data))
    assert np.array_equal(image.pixels, PIXELS)
    assert np.allclose(image.image_to_world, POSE, atol=1e-4)


def test_an_lps_image_lands_where_its_ras_twin_does():
    lps = pyigtl.ImageMessage(PIXELS[None], np.diag([-1, -1, 1, 1]) @ POSE, "lps")
    assert np.allclose(read_image(one(lps.pack())).image_to_world, POSE, atol=1e-4)


def test_an_image_sent_without_a_pose_keeps_the_identity_though_it_says_lps():
    assert np.array_equal(read_image(one(pyigtl.ImageMessage(PIXELS[None]).pack())).image_to_world, np.eye(4))


def test_a_plain_2d_array_from_pyigtl_keeps_each_pixel_in_its_place():
    image = read_image(one(pyigtl.ImageMessage(PIXELS, POSE, "ras").pack()))
    assert np.array_equal(image.pixels, PIXELS)
    assert np.allclose(image.image_to_world @ [5, 3, 0, 1], POSE @ [0, 5, 3, 1], atol=1e-4)


@pytest.mark.parametrize("pixels", [np.dstack([PIXELS, PIXELS + 1, PIXELS + 2]), PIXELS.astype(">u2") * 9])
def test_colour_and_sixteen_bit_images_are_read(pixels):
    assert np.array_equal(read_image(one(pyigtl.ImageMessage(pixels[None]).pack())).pixels, pixels)


def test_a_volume_is_refused_by_name():
    with pytest.raises(BadMessage, match=r"Volume.*6x4x2, not a 2D image"):
        read_image(one(pyigtl.ImageMessage(np.stack([PIXELS, PIXELS]), device_name="Volume").pack()))


def test_a_long_name_is_cut_in_version_1_and_whole_in_version_2():
    message = transform_message("TransducerToReference", 0, POSE)
    assert one(pack(message, 1)).device == "TransducerToReferenc"
    assert one(pack(message, 2)).device == "TransducerToReference"
    assert by_pyigtl(pack(message, 2)).metadata["IGTL_DEVICE_NAME"] == "TransducerToReference"


@pytest.mark.parametrize(("count", "degrees"), [(7, 90), (6, 90), (3, 0)])
def test_a_position_is_read_in_each_of_its_three_sizes(count, degrees):
    numbers = [1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5][:count]
    (pose,) = read_poses(one(pack(Message("POSITION", "Tool", 0, struct.pack(f">{count}f", *numbers)))))
    assert np.allclose(pose.matrix[:3, :3], rotation_about([0, 0, 1], degrees)[:3, :3], atol=1e-6)
    assert list(pose.matrix[:3, 3]) == [1, 2, 3]


def test_a_position_in_the_layout_of_pyigtl_is_read():
    (pose,) = read_poses(one(pyigtl.PositionMessage([1, 2, 3], [0, 0, 1, 0], device_name="Tool").pack()))
    assert np.allclose(pose.matrix, [[-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])


def test_tdata_takes_full_names_and_statuses_from_the_metadata_that_plus_sends():
    names = ["ProbeToTracker", "TransducerToReference"]
    matrix = transform_message("", 0, POSE).content
    content = b"".join(struct.pack(">20sBB", name.encode(), 2, 0) + matrix for name in names)
    metadata = {"TransducerToReferenceIndex": "1", "TransducerToReferenceStatus": "OUT_OF_VIEW"}
    poses = read_poses(one(pack(Message("TDATA", "TDATA_2Elem", 0, content, metadata), 2)))
    assert [(pose.name, pose.status) for pose in poses] == [(names[0], ""), (names[1], "OUT_OF_VIEW")]
    assert np.allclose(poses[1].matrix, POSE, atol=1e-5)


def test_strings_and_statuses_are_read():
    assert read_text(one(pyigtl.StringMessage("9 cm").pack())) == "9 cm"
    assert by_pyigtl(pack(string_message("Depth", 0, "9 cm ±"))).string == "9 cm ±"
    assert read_text(one(pack(status_message(), 2))) == "OK"
    fault = Message("STATUS", "Tracker", 0, struct.pack(">Hq20s", 18, 0, b"Hardware") + b"unplugged\0")
    assert read_text(one(pack(fault))) == "error 18: Hardware unplugged"


@given(st.lists(st.integers(1, 90), min_size=1), st.sampled_from([1, 2]))
def test_messages_are_the_same_however_the_bytes_are_cut_up(steps, version):
    data = b"".join(pack(string_message("Note", 0, word), version) for word in "abc")
    reader, found = MessageReader(), []
    for step in [*steps, len(data)]:
        found += reader.feed(data[:step])
        data = data[step:]
    assert [read_text(message) for message in found] == ["a", "b", "c"]
    assert reader.waiting_since_s is None


@given(st.integers(58, 153), st.integers(0, 7))
def test_any_flipped_bit_of_a_body_costs_that_message_alone(at, bit):
    data = bytearray(pack(image_message("Image", 0, PIXELS)))
    data[at] ^= 1 << bit
    bad, good = MessageReader().feed(bytes(data) + pack(string_message("Note", 0, "next")))
    assert "CRC" in str(bad)
    assert read_text(good) == "next"


@given(st.integers(58, 153))
def test_the_messages_that_a_cut_one_swallowed_are_recovered(kept):
    after = b"".join(pack(string_message("Note", 0, word)) for word in "abc")
    assert texts(MessageReader().feed(pack(image_message("Image", 0, PIXELS))[:kept] + after)) == ["a", "b", "c"]


def test_a_size_past_the_limit_is_refused_at_once_and_the_stream_goes_on():
    header = struct.pack(">H12s20sQQQ", 1, b"IMAGE", b"Image", 0, MAX_BODY_BYTES + 1, 0)
    reader = MessageReader()
    assert "the limit is 64 MiB" in str(reader.feed(header)[0])
    assert texts(reader.feed(b"\7" * 500 + pack(string_message("Note", 0, "next")))) == ["next"]


def test_an_unknown_type_passes_through_without_disturbing_the_stream():
    data = pack(Message("TRACKEDFRAME", "Frame", 0, b"\1\2\3")) + pack(string_message("Note", 0, "next"))
    assert [message.kind for message in MessageReader().feed(data)] == ["TRACKEDFRAME", "STRING"]


@given(st.sampled_from(["IMAGE", "TRANSFORM", "POSITION", "TDATA", "STRING", "STATUS"]), st.binary(max_size=160))
def test_any_content_is_either_read_or_refused_as_a_bad_message(kind, content):
    message = Message(kind, "Device", 0, content)
    read = {"IMAGE": read_image, "STRING": read_text, "STATUS": read_text}.get(kind, read_poses)
    try:
        assert read(one(pack(message))) is not None
    except BadMessage as error:
        assert f"{kind} Device" in str(error)


@given(st.binary(max_size=60))
def test_any_version_2_body_is_either_read_or_refused(body):
    data = b"\0\2" + pack(replace(status_message(), content=body))[2:]
    assert isinstance(one(data), Message | BadMessage)
