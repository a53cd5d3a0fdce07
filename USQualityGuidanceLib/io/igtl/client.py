"""A client that keeps itself connected to an OpenIGTLink server."""

import contextlib
import socket
import struct
import time
from dataclasses import dataclass

from USQualityGuidanceLib.io.igtl.address import check_port
from USQualityGuidanceLib.io.igtl.content import status_message
from USQualityGuidanceLib.io.igtl.framing import BadMessage, Message, MessageReader, pack

RETRY_S = 0.2
CONNECT_TIMEOUT_S = 1.0
STALL_S = 3.0
"""A message that is still unfinished after this long never will be: the connection is made afresh."""

# PLUS sends TDATA only on request, and takes the request's interval for seconds, so only 0 gives every frame.
# It sends metadata, and with it tool statuses and long names, only once it has been sent a version-2 message.
# That one goes last: old libraries understand nothing that follows it.
_GREETING = pack(Message("STT_TDATA", "", 0.0, struct.pack(">i32s", 0, b""))) + pack(status_message(), version=2)
# A pulled cable closes nothing: these make the system give up on the peer within seconds, not hours.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 1, "TCP_KEEPALIVE": 1, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3}


@dataclass(frozen=True)
class LinkChange:
    connected: bool
    cause: str = ""


class IgtlClient:
    """Has no thread of its own: it connects, reads and reconnects inside `receive`."""

    def __init__(self, host: str, port: int) -> None:
        check_port(port)
        self._address = (host, port)
        self._socket: socket.socket | None = None
        self._reader = MessageReader()
        self._next_attempt_s = 0.0

    def __str__(self) -> str:
        return "{}:{}".format(*self._address)

    def receive(self, timeout_s: float) -> list[Message | BadMessage | LinkChange]:
        """What has happened since the last call. Waits up to `timeout_s` for bytes, or a second to connect."""
        if self._socket is None:
            return self._connect(timeout_s)
        try:
            self._socket.settimeout(max(timeout_s, 1e-4))
            data = self._socket.recv(2**20)
        except TimeoutError as error:
            if error.errno is not None:  # The keep-alive's, not ours.
                return [self._lose("the server cannot be reached")]
            return [*self._check_stall()]
        except OSError as error:
            return [self._lose(error.strerror or str(error))]
        if not data:
            return [self._lose("the server closed the connection")]
        return [*self._reader.feed(data, time.perf_counter()), *self._check_stall()]

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _check_stall(self) -> list[LinkChange]:
        since_s = self._reader.waiting_since_s
        if since_s is not None and time.perf_counter() - since_s > STALL_S:
            return [self._lose(f"no whole message came in {STALL_S:g} s")]
        return []

    def _lose(self, cause: str) -> LinkChange:
        self.close()
        self._next_attempt_s = time.perf_counter() + RETRY_S
        return LinkChange(False, cause)

    def _connect(self, timeout_s: float) -> list[Message | BadMessage | LinkChange]:
        if (wait_s := self._next_attempt_s - time.perf_counter()) > 0:
            time.sleep(min(wait_s, timeout_s))
            return []
        try:
            self._socket = link = socket.create_connection(self._address, CONNECT_TIMEOUT_S)
            # Dialling a free local port again and again can connect a socket to itself, and so occupy that port.
            if link.getsockname() == link.getpeername():
                return [self._lose("nothing is listening")]
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                with contextlib.suppress(AttributeError, OSError):
                    link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
            link.sendall(_GREETING)
        except (OSError, UnicodeError) as error:
            return [self._lose(getattr(error, "strerror", None) or str(error))]
        self._reader = MessageReader()
        return [LinkChange(True)]
