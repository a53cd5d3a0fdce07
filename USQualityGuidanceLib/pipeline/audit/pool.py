"""Runs an audit's jobs on this computer's cores, in worker processes like the panel's.

Unlike multiprocessing's, they never import the user's script, they end when their parent does, and a crash costs only
the file that caused it.
"""

import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.networks.engine import promise_no_faiss
from USQualityGuidanceLib.pipeline.audit.job import Job, Outcome, run_job
from USQualityGuidanceLib.pipeline.worker.client import WorkerClient, WorkerDied, wait_for_any
from USQualityGuidanceLib.pipeline.worker.context import JobContext

type Outcomes = Generator[tuple[Job, Outcome], None, None]
type Heartbeat = Callable[[Mapping[Job, float]], None]
"""Told several times a second how far each running job is. It may raise `Cancelled`."""

HEARTBEAT_S = 0.2

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Scorer:
    """A worker, and what has become of the job that it was last given."""

    def __init__(self, threads: int) -> None:
        self.fraction: float | None = None
        """None until the worker has begun its first job."""
        self.ending: Outcome | UsqgError | None = None
        environment = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self.client = WorkerClient(jobs={"score": f"{__name__}:score_files"}, environment=environment)
        self._serving = self.client.start(
            "score", {"threads": threads}, on_item=self._scored, on_progress=self._advanced, on_failed=self._failed
        )

    def give(self, job: Job) -> None:
        self.ending = None
        self._serving.send(job)

    def _scored(self, outcome: str) -> None:
        self.ending, self.fraction = Outcome.from_json(outcome), 0.0

    def _advanced(self, fraction: float, message: str) -> None:
        self.fraction = fraction

    def _failed(self, error: UsqgError) -> None:
        self.ending = error


def run_in_pool(jobs: Sequence[Job], workers: int, threads: int, heartbeat: Heartbeat) -> Outcomes:
    """Each job's outcome as it comes. A job whose worker dies gets a second try."""
    waiting, retried = list(reversed(jobs)), set()
    busy: dict[_Scorer, Job] = {}

    def employ(scorer: _Scorer) -> None:
        busy[scorer] = waiting.pop()
        scorer.give(busy[scorer])

    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                employ(_Scorer(threads))
            heartbeat({job: scorer.fraction or 0.0 for scorer, job in busy.items()})
            wait_for_any([scorer.client for scorer in busy], HEARTBEAT_S)
            for scorer, job in list(busy.items()):
                scorer.client.poll()
                match scorer.ending:
                    case Outcome() as outcome:
                        if waiting:
                            employ(scorer)
                        else:
                            del busy[scorer]
                            scorer.client.stop(gently=False)
                        yield job, outcome
                    case WorkerDied():
                        del busy[scorer]
                        if job not in retried:
                            retried.add(job)
                            waiting.append(job)
                        elif scorer.fraction is None:
                            raise UsqgError("a worker process could not start: try --jobs 1")
                        else:
                            yield job, Outcome("ended the process that read it, twice")
                    case UsqgError() as error:
                        raise error
    finally:
        for scorer in busy:
            scorer.client.stop(gently=False)


def score_files(context: JobContext, threads: int) -> None:
    """In a worker: emits the outcome of each job that it is sent, for as long as it lives."""
    promise_no_faiss()
    last_said_s = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal last_said_s
        if time.monotonic() - last_said_s > HEARTBEAT_S:
            last_said_s = time.monotonic()
            context.progress(fraction, message)

    while True:
        job = context.receive()
        progress(0.0, "")
        context.emit(run_job(job, threads, progress))
