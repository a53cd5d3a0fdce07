"""Runs an audit's jobs on this computer's cores.

The workers are plain child processes that speak JSON lines. Unlike multiprocessing's, they never import the user's
script, they end when their parent does, and a crash costs only the file that caused it.
"""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.networks.engine import promise_no_faiss
from USQualityGuidanceLib.pipeline.audit.job import Job, Outcome, run_job

type Outcomes = Generator[tuple[Job, Outcome], None, None]
type Heartbeat = Callable[[Mapping[Job, float]], None]
"""Told several times a second how far each running job is. It may raise `Cancelled`."""

HEARTBEAT_S = 0.2

_BOOTSTRAP = (
    "import sys; sys.argv[1] in sys.path or sys.path.insert(0, sys.argv[1]); "
    "from USQualityGuidanceLib.pipeline.audit.pool import serve; serve(int(sys.argv[2]))"
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, threads: int, said: "queue.SimpleQueue[tuple[_Worker, str]]") -> None:
        self.has_started = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, str(Path(__file__).resolve().parents[3]), str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="ascii",
            errors="replace",
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        threading.Thread(target=self._listen, args=(said,), daemon=True).start()

    def give(self, job: Job) -> None:
        with contextlib.suppress(OSError):  # Its death reaches the parent through `_listen`.
            print(json.dumps(asdict(job)), file=self._process.stdin, flush=True)

    def stop(self) -> int:
        with contextlib.suppress(OSError):
            if self._process.stdin:
                self._process.stdin.close()
        self._process.kill()
        return self._process.wait()

    def _listen(self, said: "queue.SimpleQueue[tuple[_Worker, str]]") -> None:
        if self._process.stdout:
            with self._process.stdout as lines:
                for line in lines:
                    if line.endswith("\n"):
                        said.put((self, line))
        said.put((self, "died"))


def run_in_pool(jobs: Sequence[Job], workers: int, threads: int, heartbeat: Heartbeat) -> Outcomes:
    """Each job's outcome as it comes. A job whose worker dies gets a second try."""
    waiting, retried = list(reversed(jobs)), set()
    said: queue.SimpleQueue[tuple[_Worker, str]] = queue.SimpleQueue()
    busy: dict[_Worker, Job] = {}
    fractions: dict[Job, float] = {}

    def employ(worker: _Worker) -> None:
        busy[worker] = waiting.pop()
        worker.give(busy[worker])

    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                employ(_Worker(threads, said))
            heartbeat(fractions)
            try:
                worker, line = said.get(timeout=HEARTBEAT_S)
            except queue.Empty:
                continue
            if (job := busy.get(worker)) is None:
                continue
            kind, _, text = line.strip().partition(" ")
            if kind == "at":
                worker.has_started, fractions[job] = True, float(text)
            elif kind == "failed":
                raise UsqgError(json.loads(text))
            elif kind == "done":
                fractions.pop(job, None)
                if waiting:
                    employ(worker)
                else:
                    del busy[worker]
                    worker.stop()
                yield job, Outcome.from_json(text)
            elif kind == "died":
                fractions.pop(busy.pop(worker), None)
                status = worker.stop()
                if job not in retried:
                    retried.add(job)
                    waiting.append(job)
                elif worker.has_started:
                    yield job, Outcome(f"ended the process that read it, twice (exit status {status})")
                else:
                    raise UsqgError(f"a worker process could not start (exit status {status}): try --jobs 1")
    finally:
        for worker in busy:
            worker.stop()


def serve(threads: int) -> None:
    """A worker's life. Libraries print too, so the parent is spoken to on a private copy of stdout."""
    parent = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    promise_no_faiss()
    last_said = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal last_said
        if time.monotonic() - last_said > HEARTBEAT_S:
            last_said = time.monotonic()
            _say(parent, f"at {fraction}")

    with contextlib.suppress(KeyboardInterrupt):
        for line in sys.stdin:
            _say(parent, "at 0")
            try:
                _say(parent, f"done {run_job(Job(**json.loads(line)), threads, progress)}")
            except UsqgError as error:
                _say(parent, f"failed {json.dumps(str(error))}")
    os._exit(0)


def _say(parent: TextIO, line: str) -> None:
    try:
        print(line, file=parent, flush=True)
    except OSError:  # The parent is gone.
        os._exit(1)
