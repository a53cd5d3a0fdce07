"""The worker process: runs each job in a thread of its own, and ends when its host does."""

import contextlib
import json
import os
import pkgutil
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any

from USQualityGuidanceLib.core.errors import Cancelled, UsqgError
from USQualityGuidanceLib.core.output import NeedsOverwrite
from USQualityGuidanceLib.pipeline.worker.channel import (
    LAUNCH_VARIABLE,
    Codec,
    Kind,
    Message,
    call,
    forget_memory_name,
    map_memory,
)
from USQualityGuidanceLib.pipeline.worker.context import JobContext

GRACE_S = 2.0
"""How long jobs get to close their files once the host has gone."""


class _Worker:
    def __init__(self, connection: socket.socket, codec: Codec) -> None:
        self._connection = connection
        self._codec = codec
        self._encoding = threading.Lock()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # bounded by each job's window
        self._jobs: dict[int, tuple[JobContext, threading.Thread]] = {}

    def serve(self) -> None:
        threading.Thread(target=self._send_all, daemon=True).start()
        with contextlib.suppress(OSError):
            while data := self._connection.recv(1 << 18):
                for message in self._codec.decode(data):
                    if message.kind is Kind.START:
                        self._start(message)
                    elif running := self._jobs.get(message.job):
                        running[0].deliver(message)
        unfinished = list(self._jobs.values())
        for context, _ in unfinished:
            context.cancel()
        deadline = time.monotonic() + GRACE_S
        for _, thread in unfinished:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _send_all(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._connection.sendall(self._outbox.get())

    def _start(self, message: Message) -> None:
        job = message.job

        def post(kind: Kind, value: Any, key: str | None) -> None:
            with self._encoding:
                self._outbox.put(self._codec.encode(kind, job, value, key))

        context = JobContext(post)
        thread = threading.Thread(target=self._run, args=(context, message), daemon=True)
        self._jobs[job] = context, thread
        thread.start()

    def _run(self, context: JobContext, start: Message) -> None:
        try:
            function, arguments = start.value()
            context.finish(Kind.DONE, pkgutil.resolve_name(function)(context, **arguments))
        except Cancelled:
            context.finish(Kind.CANCELLED, None)
        except NeedsOverwrite as error:
            context.finish(Kind.NEEDS_OVERWRITE, error.what_is_there)
        except (UsqgError, OSError) as error:
            context.finish(Kind.FAILED, (str(error), ""))
        except ModuleNotFoundError as error:
            context.finish(Kind.FAILED, (f"The Python package {error.name} is not installed.", traceback.format_exc()))
        except BaseException as error:  # whatever went wrong, the host must hear that the job is over
            context.finish(Kind.FAILED, (f"Unexpected {type(error).__name__}: {error}", traceback.format_exc()))
        finally:
            del self._jobs[start.job]


def main() -> None:
    launch = json.loads(os.environ.pop(LAUNCH_VARIABLE))
    codec = Codec(map_memory(launch["memory"]), host=False)
    forget_memory_name(launch["memory"])
    connection = call(launch["address"])
    connection.sendall(launch["secret"].encode())
    _Worker(connection, codec).serve()
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)  # the host gave us a group of our own, and may not be there to clear it
    os._exit(0)  # a library's threads must not keep the process alive
