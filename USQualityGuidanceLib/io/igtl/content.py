"""The content of IMAGE, TRANSFORM, POSITION, TDATA, STRING and STATUS messages, in our conventions."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyigtl
from numpy.typing import NDArray

from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.igtl.framing import NAME_BYTES, BadMessage, Message, encoding_of, text_of

POSE_KINDS = ("TRANSFORM", "POSITION", "TDATA")
TEXT_KINDS = ("STRING", "STATUS")
TRANSFORM_STATUS = "TransformStatus"

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_TDATA_ELEMENT = struct.Struct(">20s2x48s")
_STATUS = struct.Struct(">Hq20s")
_STATUS_OK = 1
_PYIGTL_POSITION_BYTES = 152


@dataclass(frozen=True, eq=False)
class StreamImage:
    pixels: NDArray[Any]
    """(rows, columns) or (rows, columns, channels), of the type that was sent."""
    image_to_world: Matrix
    """The embedded matrix, in RAS, from pixel (0, 0). Exactly the identity where the sender set none."""


@dataclass(frozen=True, eq=False)
class ToolPose:
    name: str
    matrix: Matrix
    status: str = ""
    """As PLUS names it; empty where none was sent."""


@contextmanager
def _decoding(message: Message) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, KeyError, NotImplementedError, struct.error) as error:
        raise BadMessage(f"{message.kind} {message.device} cannot be read: {error}") from error


def _unpacked(into: Any, content: bytes | memoryview) -> Any:
    """pyigtl reads the content alone when it is told that there is no version-2 envelope."""
    into.unpack({"header_version": 1, "message_type": "", "device_name": "", "timestamp": 0}, content)
    return into


def _content_of(message: Any) -> bytes:
    """pyigtl's `pack` would add its own, slow, CRC."""
    return bytes(message._pack_content())


def read_image(message: Message) -> StreamImage:
    with _decoding(message):
        image = _unpacked(pyigtl.ImageMessage(), message.content)
        sizes = image.image.shape[2::-1]
        if 1 not in sizes or sorted(sizes)[1] < 2 or 0 in image.image.shape:
            raise ValueError("it is {}x{}x{}, not a 2D image".format(*sizes))
        matrix = image.ijk_to_world_matrix
        if np.array_equal(matrix, np.eye(4)):
            return StreamImage(image.image.squeeze(2 - sizes.index(1)), matrix)
        # pyigtl sends a plain 2D array as one column of a volume.
        flat = sizes.index(1)
        matrix = matrix[:, [*(axis for axis in range(3) if axis != flat), flat, 3]]
        if image.world_coordinate_system == "lps":
            matrix = _LPS_TO_RAS @ matrix
        return StreamImage(image.image.squeeze(2 - flat), matrix)


def read_poses(message: Message) -> list[ToolPose]:
    """The tools of a message of one of `POSE_KINDS`."""
    with _decoding(message):
        if message.kind != "TDATA":
            read = _read_matrix if message.kind == "TRANSFORM" else _read_position
            return [ToolPose(message.device, read(message.content), message.metadata.get(TRANSFORM_STATUS, ""))]
        # PLUS gives each element's full name as `<name>Index`, and its status as `<name>Status`.
        full_names = {at: key.removesuffix("Index") for key, at in message.metadata.items() if key.endswith("Index")}
        poses = []
        for index, (padded, matrix) in enumerate(_TDATA_ELEMENT.iter_unpack(message.content)):
            name = text_of(padded)
            if len(name) == NAME_BYTES and full_names.get(str(index), "").startswith(name):
                name = full_names[str(index)]
            poses.append(ToolPose(name, _read_matrix(matrix), message.metadata.get(f"{name}Status", "")))
        return poses


def _read_matrix(content: bytes | memoryview) -> Matrix:
    return np.asarray(_unpacked(pyigtl.TransformMessage(), content).matrix, dtype=np.float64)


def _read_position(content: bytes | memoryview) -> Matrix:
    """A position, then none, three or all four numbers of the quaternion (x, y, z, w)."""
    if len(content) == _PYIGTL_POSITION_BYTES:  # pyigtl lays the message out in a way of its own.
        message = _unpacked(pyigtl.PositionMessage(), bytes(content))
        numbers = np.array([*message.positions[0], *message.quaternions[0]])
    elif len(content) in (12, 24, 28):
        numbers = np.pad(np.frombuffer(content, ">f4").astype(float), (0, 7 - len(content) // 4))
        if len(content) < 28:
            numbers[6] = np.sqrt(max(0.0, 1 - numbers[3:6] @ numbers[3:6]))
    else:
        raise ValueError(f"it holds {len(content)} bytes, not 12, 24 or 28")
    sine = np.linalg.norm(numbers[3:6])
    matrix = rotation_about(numbers[3:6], np.degrees(2 * np.arctan2(sine, numbers[6]))) if sine else np.eye(4)
    matrix[:3, 3] = numbers[:3]
    return matrix


def read_text(message: Message) -> str:
    """What a message of one of `TEXT_KINDS` says. A STATUS that reports no fault says "OK"."""
    with _decoding(message):
        if message.kind == "STRING":
            (length,) = struct.unpack_from(">2xH", message.content)
            return text_of(message.content[4 : 4 + length])
        code, _, name = _STATUS.unpack_from(message.content)
        if code == _STATUS_OK:
            return "OK"
        return f"error {code}: {text_of(name)} {text_of(message.content[_STATUS.size :])}".strip()


def image_message(
    device: str,
    timestamp_s: float,
    pixels: NDArray[Any],
    image_to_world: Matrix | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Message:
    content = _content_of(pyigtl.ImageMessage(pixels[None], image_to_world, "ras"))
    return Message("IMAGE", device, timestamp_s, content, metadata or {})


def transform_message(device: str, timestamp_s: float, matrix: Matrix, status: str = "OK") -> Message:
    content = _content_of(pyigtl.TransformMessage(matrix))
    return Message("TRANSFORM", device, timestamp_s, content, {TRANSFORM_STATUS: status})


def string_message(device: str, timestamp_s: float, text: str) -> Message:
    encoded = text.encode()  # pyigtl's class fails on all but ASCII.
    return Message("STRING", device, timestamp_s, struct.pack(">HH", encoding_of(encoded), len(encoded)) + encoded)


def status_message() -> Message:
    """The nameless "OK" that PLUS and Slicer send to show that they are there."""
    return Message("STATUS", "", 0.0, _STATUS.pack(_STATUS_OK, 0, b"") + b"\0")
