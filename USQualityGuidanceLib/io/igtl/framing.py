"""OpenIGTLink's envelope, in header versions 1 and 2: header, CRC and metadata around a message's content.

pyigtl's envelope checks no CRC and no size, cannot recover from a cut message, and may take 100 ms over a frame's CRC.
"""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastcrc import crc64

MAX_BODY_BYTES = 64 * 2**20
"""Above a 4K colour frame, which takes 25 MB."""
NAME_BYTES = 20
FULL_NAME = "IGTL_DEVICE_NAME"

_HEADER = struct.Struct(">H12s20sIIQQ")
_EXTENDED_HEADER = struct.Struct(">HHII")
_METADATA_ENTRY = struct.Struct(">HHI")
_VERSION_AND_TYPE_BYTES = 14
_ANY_HEADER = re.compile(rb"\x00[\x01\x02][A-Za-z][\w-]{1,11}(\x00|(?<=[\w-]{12}))")
# While searching through pixels, only these are taken for the start of a message.
_KNOWN_HEADER = re.compile(rb"\x00[\x01\x02](IMAGE|TRANSFORM|POSITION|TDATA|STRING|STATUS)\x00\x00\x00")


class BadMessage(ValueError):
    """A message that cannot be used, and why. The stream goes on without it."""


@dataclass(frozen=True, eq=False)
class Message:
    kind: str
    device: str
    """In full, where the sender gave it."""
    timestamp_s: float
    """On the sender's clock; 0 where it sets none."""
    content: bytes | memoryview = field(repr=False)
    metadata: Mapping[str, str] = field(default_factory=dict)
    version: int = 1
    arrived_s: float = 0.0
    """When its first bytes were read, on `time.perf_counter`."""


def text_of(padded: bytes | memoryview) -> str:
    """A fixed-width field, up to its first zero byte."""
    return bytes(padded).partition(b"\0")[0].decode(errors="replace")


def encoding_of(encoded: bytes) -> int:
    """IANA's number for US-ASCII or for UTF-8."""
    return 3 if encoded.isascii() else 106


def pack(message: Message, version: int = 1) -> bytes:
    """The bytes to send. Version 1 has no room for metadata, nor for a name past 20 bytes."""
    name = message.device.encode()
    body = bytes(message.content)
    if version > 1:
        metadata = {**message.metadata, FULL_NAME: message.device} if len(name) > NAME_BYTES else message.metadata
        pairs = [(key.encode(), value.encode()) for key, value in metadata.items()]
        index = struct.pack(">H", len(pairs)) + b"".join(
            _METADATA_ENTRY.pack(len(key), encoding_of(value), len(value)) for key, value in pairs
        )
        values = b"".join(key + value for key, value in pairs)
        body = b"".join([_EXTENDED_HEADER.pack(_EXTENDED_HEADER.size, len(index), len(values), 0), body, index, values])
    seconds, fraction = divmod(round(message.timestamp_s * 2**32) % 2**64, 2**32)
    return _HEADER.pack(version, message.kind.encode(), name, seconds, fraction, len(body), crc64.ecma_182(body)) + body


def _split_metadata(body: bytes) -> tuple[memoryview, dict[str, str]]:
    """The content and the metadata of a version-2 body."""
    if not body:
        return memoryview(body), {}
    try:
        start, index_size, values_size, _ = _EXTENDED_HEADER.unpack_from(body)
        end = len(body) - index_size - values_size
        if not _EXTENDED_HEADER.size <= start <= end:
            raise BadMessage("its metadata is larger than its body")
        metadata, at = {}, end + index_size
        for key_size, _, value_size in _METADATA_ENTRY.iter_unpack(body[end + 2 : at]):
            key_end, value_end = at + key_size, at + key_size + value_size
            if value_end > len(body):
                raise BadMessage("its metadata is larger than its body")
            metadata[text_of(body[at:key_end])] = text_of(body[key_end:value_end])
            at = value_end
    except struct.error as error:
        raise BadMessage("its metadata is cut short") from error
    return memoryview(body)[start:end], metadata


class MessageReader:
    """Turns bytes, however they are cut up, into messages. After damage it finds the next sound message."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searching = False
        self._started_s = 0.0
        self.waiting_since_s: float | None = None
        """Since when bytes have come without completing a message."""

    def feed(self, data: bytes, now_s: float = 0.0) -> list[Message | BadMessage]:
        if not self._buffer:
            self._started_s = now_s
        self._buffer += data
        found = []
        while (item := self._next()) is not None:
            found.append(item)
            self._started_s = now_s
            if isinstance(item, Message):
                self.waiting_since_s = None
        if not self._buffer and not self._searching:
            self.waiting_since_s = None
        elif self.waiting_since_s is None:
            self.waiting_since_s = now_s
        return found

    def _next(self) -> Message | BadMessage | None:
        buffer = self._buffer
        if self._searching:
            match = _KNOWN_HEADER.search(buffer)
            del buffer[: match.start() if match else -_VERSION_AND_TYPE_BYTES]
            self._searching = match is None
        if len(buffer) < _HEADER.size:
            return None
        version, kind, name, seconds, fraction, size, crc = _HEADER.unpack_from(buffer)
        if not _ANY_HEADER.match(buffer, 0, _VERSION_AND_TYPE_BYTES):
            return self._lose_place("bytes that are no OpenIGTLink message")
        kind, device = text_of(kind), text_of(name)
        if size > MAX_BODY_BYTES:
            return self._lose_place(f"{kind} {device} claims {size} bytes; the limit is {MAX_BODY_BYTES // 2**20} MiB")
        end = _HEADER.size + size
        if len(buffer) < end:
            return None
        with memoryview(buffer) as view:
            body = bytes(view[_HEADER.size : end])
        if crc64.ecma_182(body) != crc:
            # A message that was cut short has swallowed the start of those after it.
            swallowed = _KNOWN_HEADER.search(buffer, 1, end + _VERSION_AND_TYPE_BYTES)
            del buffer[: swallowed.start() if swallowed else end]
            return BadMessage(f"{kind} {device} failed its CRC check")
        del buffer[:end]
        try:
            content, metadata = _split_metadata(body) if version > 1 else (memoryview(body), {})
        except BadMessage as error:
            return BadMessage(f"{kind} {device}: {error}")
        device = metadata.get(FULL_NAME, device)
        return Message(kind, device, seconds + fraction / 2**32, content, metadata, version, self._started_s)

    def _lose_place(self, cause: str) -> BadMessage:
        del self._buffer[:1]
        self._searching = True
        return BadMessage(cause)
