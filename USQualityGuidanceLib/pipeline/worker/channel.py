"""What the host and its worker say to each other.

Messages travel over a local socket, the one channel that can be polled without blocking on every system.
Large arrays inside them travel through shared memory instead.
"""

import mmap
import os
import pickle
import socket
import struct
import sys
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

LAUNCH_VARIABLE = "USQG_WORKER"
WINDOW = 16
"""The most items of one job that may be under way in either direction."""
RING_BYTES = 16 << 20
_SHARED_FROM_BYTES = 16 << 10
_COUNT = struct.Struct("Q")


class Kind(IntEnum):
    START = auto()
    CANCEL = auto()
    ITEM = auto()
    LATEST = auto()
    PROGRESS = auto()
    TAKEN = auto()
    """Gives the sender back the room of one ITEM (key None), or of one LATEST or PROGRESS."""
    DONE = auto()
    CANCELLED = auto()
    FAILED = auto()
    NEEDS_OVERWRITE = auto()


@dataclass(frozen=True)
class Message:
    kind: Kind
    job: int
    key: str | None
    payload: bytes
    buffers: list[bytearray]

    def value(self) -> Any:
        return pickle.loads(self.payload, buffers=self.buffers)


def listen() -> socket.socket:
    """On Linux, a socket that needs no file and no network, which a container may lack. Elsewhere, loopback."""
    if sys.platform != "linux":
        return socket.create_server(("127.0.0.1", 0))
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0usqg-{uuid.uuid4().hex}")
    listener.listen()
    return listener


def address_of(listener: socket.socket) -> str | int:
    """A loopback port, or a Linux socket's name."""
    address = listener.getsockname()
    return int(address[1]) if listener.family == socket.AF_INET else str(address.decode())


def call(address: str | int) -> socket.socket:
    if isinstance(address, int):
        connection = socket.create_connection(("127.0.0.1", address))
    else:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
    send_at_once(connection)
    return connection


def send_at_once(connection: socket.socket) -> None:
    if connection.family == socket.AF_INET:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def new_memory_name() -> str:
    """Reserves a block for both rings.

    `multiprocessing.shared_memory` is not used, since it leaves a tracker process running in the host.
    """
    if sys.platform == "win32":
        return f"usqg-{uuid.uuid4().hex}"
    descriptor, path = tempfile.mkstemp(prefix="usqg-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)
    os.ftruncate(descriptor, 2 * RING_BYTES)
    os.close(descriptor)
    return path


def map_memory(name: str) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, 2 * RING_BYTES, tagname=name)
    with open(name, "r+b") as file:
        return mmap.mmap(file.fileno(), 2 * RING_BYTES)


def forget_memory_name(name: str) -> None:
    """After this, the block goes away with the last process that maps it, however that process ends."""
    if sys.platform != "win32" and os.path.exists(name):
        os.unlink(name)


class Ring:
    """Bytes from one writer to one reader. Positions only grow; the block's first word is the reader's."""

    def __init__(self, block: memoryview) -> None:
        self._read = block[: _COUNT.size].cast("Q")
        self._data = block[_COUNT.size :]
        self._oldest = self._end = 0

    def put(self, data: memoryview) -> int | None:
        """The position at which `data` now lies, or None if there is no room."""
        capacity, start = len(self._data), self._end
        self._oldest = max(self._oldest, self._read[0])
        empty = self._oldest == self._end
        # Going back to the start whenever the ring is empty keeps most of its pages untouched.
        if empty or start % capacity + len(data) > capacity:
            start += -start % capacity
        if start + len(data) - (start if empty else self._oldest) > capacity:
            return None
        if empty:
            self._oldest = start
        self._data[start % capacity : start % capacity + len(data)] = data
        self._end = start + len(data)
        return start

    def take(self, position: int, size: int) -> bytearray:
        offset = position % len(self._data)
        data = bytearray(self._data[offset : offset + size])
        self._read[0] = position + size
        return data


class Codec:
    """One end's view of the conversation. Encoded messages must be sent in the order they were encoded."""

    def __init__(self, memory: mmap.mmap, *, host: bool) -> None:
        block = memoryview(memory)
        rings = Ring(block[:RING_BYTES]), Ring(block[RING_BYTES:])
        self._outgoing, self._incoming = rings if host else rings[::-1]
        self._received = bytearray()

    def encode(self, kind: Kind, job: int, value: Any = None, key: str | None = None) -> bytes:
        places: list[tuple[int, int]] = []

        def stays_in_message(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            position = self._outgoing.put(data) if len(data) >= _SHARED_FROM_BYTES else None
            if position is not None:
                places.append((position, len(data)))
            return position is None

        payload = pickle.dumps(value, protocol=5, buffer_callback=stays_in_message)
        body = pickle.dumps((int(kind), job, key, payload, places))
        return _COUNT.pack(len(body)) + body

    def decode(self, data: bytes) -> Iterator[Message]:
        """The messages that `data` completes."""
        self._received += data
        while len(self._received) >= _COUNT.size:
            end = _COUNT.size + _COUNT.unpack_from(self._received)[0]
            if len(self._received) < end:
                return
            kind, job, key, payload, places = pickle.loads(self._received[_COUNT.size : end])
            del self._received[:end]
            yield Message(Kind(kind), job, key, payload, [self._incoming.take(*place) for place in places])
