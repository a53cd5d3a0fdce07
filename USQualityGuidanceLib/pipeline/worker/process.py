"""Starts one worker process, talks to it without ever blocking, and ends it."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.pipeline.worker.channel import (
    LAUNCH_VARIABLE,
    Codec,
    Kind,
    Message,
    address_of,
    forget_memory_name,
    listen,
    map_memory,
    new_memory_name,
    send_at_once,
)
from USQualityGuidanceLib.pipeline.worker.main import GRACE_S

# Slicer's launcher rewrites PYTHONPATH, so the worker is told where this copy of the library lies.
_BOOTSTRAP = (
    "import json,os,sys;"
    f"root=json.loads(os.environ['{LAUNCH_VARIABLE}'])['root'];"
    "root in sys.path or sys.path.insert(0,root);"
    "from USQualityGuidanceLib.pipeline.worker.main import main;main()"
)
_MOST_CALLERS = 8


class WorkerProcess:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._secret = secrets.token_hex(32).encode()
        self._listener = listen()
        self._listener.setblocking(False)
        self._callers: dict[socket.socket, bytes] = {}
        self._connection: socket.socket | None = None
        self._hung_up = False
        self._unsent = bytearray()
        self._memory_name = new_memory_name()
        self._codec = Codec(map_memory(self._memory_name), host=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the process runs)
        launch = {
            "root": str(Path(__file__).resolve().parents[3]),
            "address": address_of(self._listener),
            "secret": self._secret.decode(),
            "memory": self._memory_name,
        }
        try:
            self._process = subprocess.Popen(
                [python, "-P", "-c", _BOOTSTRAP],
                env={**os.environ, **environment, LAUNCH_VARIABLE: json.dumps(launch)},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError:
            self._release()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return not self._hung_up and self._process.poll() is None

    @property
    def sockets(self) -> list[socket.socket]:
        """Those on which the worker's next word can come."""
        return [self._listener, *self._callers] if self._connection is None else [self._connection]

    def send(self, kind: Kind, job: int, value: Any = None, key: str | None = None) -> None:
        self._unsent += self._codec.encode(kind, job, value, key)
        self._flush()

    def receive(self) -> list[Message]:
        """The messages that have arrived."""
        if self._connection is None:
            self._admit_worker()
        self._flush()
        messages: list[Message] = []
        while self._connection is not None and not self._hung_up:
            try:
                data = self._connection.recv(1 << 18)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            self._hung_up = not data
            messages += self._codec.decode(data)
        return messages

    def stop(self, *, gently: bool) -> str:
        """Ends the process and all that it started. Returns the last of what it printed."""
        if self._connection is not None:
            self._connection.close()
            if gently:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(GRACE_S + 1)
        self._kill_tree()
        self._process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        printed = self._log.read().decode(errors="replace").strip()
        self._release()
        return printed

    def _admit_worker(self) -> None:
        """Any local program could call at the address. Nothing is read from one until it has said the secret."""
        with contextlib.suppress(OSError):
            caller = self._listener.accept()[0]
            caller.setblocking(False)
            self._callers[caller] = b""
        for caller in list(self._callers):
            with contextlib.suppress(OSError):
                self._callers[caller] += caller.recv(len(self._secret) - len(self._callers[caller]) or 1)
            if secrets.compare_digest(self._callers[caller], self._secret):
                del self._callers[caller]
                send_at_once(caller)
                self._connection = caller
                self._stop_listening()
                return
            if len(self._callers[caller]) >= len(self._secret) or len(self._callers) > _MOST_CALLERS:
                del self._callers[caller]
                caller.close()

    def _flush(self) -> None:
        if self._connection is not None and self._unsent:
            with contextlib.suppress(OSError):  # a full socket is tried again; a broken one shows in `receive`
                del self._unsent[: self._connection.send(self._unsent)]

    def _kill_tree(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        elif self._process.poll() is None:
            command = ["taskkill", "/F", "/T", "/PID", str(self.pid)]
            subprocess.run(command, capture_output=True, check=False, creationflags=subprocess.CREATE_NO_WINDOW)
            self._process.kill()

    def _stop_listening(self) -> None:
        for other in (self._listener, *self._callers):
            other.close()
        self._callers.clear()

    def _release(self) -> None:
        self._stop_listening()
        self._log.close()
        forget_memory_name(self._memory_name)
