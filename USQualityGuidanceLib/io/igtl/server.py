"""A server that treats its clients as PLUS does."""

import selectors
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.io.igtl.address import LOOPBACK, check_port
from USQualityGuidanceLib.io.igtl.content import status_message
from USQualityGuidanceLib.io.igtl.framing import Message, MessageReader, pack

KEEP_ALIVE_S = 0.25
GREETING_S = 0.2
"""How long a new client has to ask for header version 2 before it is sent anything."""
MAX_BACKLOG_BYTES = 128 * 2**20
MAX_CLIENTS = 32


@dataclass(eq=False)
class _Client:
    link: socket.socket
    ready_s: float
    version: int = 1
    reader: MessageReader = field(default_factory=MessageReader)
    unsent: bytearray = field(default_factory=bytearray)


class IgtlServer:
    """Has no thread of its own: `serve` does the waiting. A slow client never holds up another."""

    def __init__(self, port: int, host: str = LOOPBACK, most_backlog_bytes: int = MAX_BACKLOG_BYTES) -> None:
        """Port 0 picks a free one. A client that falls `most_backlog_bytes` behind is disconnected."""
        check_port(port, lowest=0)
        try:
            self._listener = socket.create_server((host, port))
        except (OSError, TypeError) as error:
            raise UsqgError(f"cannot serve on {host}:{port}: {getattr(error, 'strerror', error)}") from error
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: list[_Client] = []
        self._most_backlog_bytes = most_backlog_bytes
        self._last_sent_s = 0.0
        self.audience = 0
        """Rises whenever the last client leaves."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def has_clients(self) -> bool:
        return bool(self._ready())

    @property
    def has_unsent(self) -> bool:
        return any(client.unsent for client in self._clients)

    def send(self, messages: Sequence[Message]) -> None:
        """To every client, each in the header version it has spoken."""
        self._last_sent_s = time.perf_counter()
        packed: dict[int, bytes] = {}
        for client in self._ready():
            if client.version not in packed:
                packed[client.version] = b"".join(pack(message, client.version) for message in messages)
            client.unsent += packed[client.version]
            if len(client.unsent) > self._most_backlog_bytes:
                self._drop(client)
            else:
                self._write(client)

    def serve(self, duration_s: float) -> None:
        """Accepts, reads and writes for that long."""
        end_s = time.perf_counter() + duration_s
        while True:
            if time.perf_counter() - self._last_sent_s > KEEP_ALIVE_S:
                self.send([status_message()])
            wait_s = min(max(end_s - time.perf_counter(), 0.0), KEEP_ALIVE_S)
            for key, events in self._selector.select(wait_s):
                if key.data is None:
                    self._accept()
                elif events & selectors.EVENT_READ:
                    self._read(key.data)
                else:
                    self._write(key.data)
            if time.perf_counter() >= end_s:
                return

    def close(self) -> None:
        for client in list(self._clients):
            self._drop(client)
        self._selector.close()
        self._listener.close()

    def _ready(self) -> list[_Client]:
        now_s = time.perf_counter()
        return [client for client in self._clients if client.ready_s <= now_s]

    def _accept(self) -> None:
        try:
            link, _ = self._listener.accept()
            link.setblocking(False)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:  # The client has gone already.
            return
        if len(self._clients) >= MAX_CLIENTS:
            link.close()
            return
        self._clients.append(_Client(link, time.perf_counter() + GREETING_S))
        self._selector.register(link, selectors.EVENT_READ, self._clients[-1])

    def _read(self, client: _Client) -> None:
        try:
            data = client.link.recv(2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._drop(client)
        for message in client.reader.feed(data):
            if isinstance(message, Message) and message.version > 1:
                client.version, client.ready_s = 2, 0.0

    def _write(self, client: _Client) -> None:
        try:
            del client.unsent[: client.link.send(client.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)
            return
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if client.unsent else 0)
        self._selector.modify(client.link, events, client)

    def _drop(self, client: _Client) -> None:
        self._selector.unregister(client.link)
        self._clients.remove(client)
        self.audience += not self._ready()
        client.link.close()
