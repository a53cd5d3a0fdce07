"""Runs an audit's jobs on a Dask cluster, whose workers must see the files and the model at the same paths."""

import queue
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from USQualityGuidanceLib.core.errors import MissingExtraError, UsqgError
from USQualityGuidanceLib.pipeline.audit.job import Job, Outcome, run_job
from USQualityGuidanceLib.pipeline.audit.pool import HEARTBEAT_S, Heartbeat, Outcomes

_CONNECT_S = 10
_MOST_SUBMITTED = 2000


def run_on_cluster(jobs: Sequence[Job], scheduler: str, heartbeat: Heartbeat) -> Outcomes:
    """Each job's outcome as it comes. Dask gives the jobs of a worker that dies to the others."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MissingExtraError("--scheduler", "cluster") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsqgError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    waiting = list(reversed(jobs))
    submitted: dict[Any, Job] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    lost = f"lost the Dask scheduler at {scheduler}; run the same command again to resume"
    with client:
        while waiting or submitted:
            if client.status != "running":
                raise UsqgError(lost)
            while waiting and len(submitted) < _MOST_SUBMITTED:
                future = client.submit(run_job, waiting[-1], pure=False)
                submitted[future] = waiting.pop()
                future.add_done_callback(finished.put)
            heartbeat({})
            try:
                future = finished.get(timeout=HEARTBEAT_S)
            except queue.Empty:
                continue
            try:
                outcome = Outcome.from_json(future.result(timeout=_CONNECT_S))
            except TimeoutError:  # Its worker died before handing the result over, so it is being scored again.
                future.add_done_callback(finished.put)
                continue
            except KilledWorker:
                outcome = Outcome("ended each of the cluster's workers that tried to read it")
            except (CancelledError, OSError) as error:
                raise UsqgError(lost) from error
            yield submitted.pop(future), outcome
            future.release()
