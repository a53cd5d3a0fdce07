"""Clocks, and the tables that the benchmark prints."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def __str__(self) -> str:
        lines = (f"| {' | '.join(cells)} |" for cells in (self.columns, ["---"] * len(self.columns), *self.rows))
        return "\n\n".join(filter(None, (f"## {self.title}", "\n".join(lines), self.note)))


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def side_by_side(jobs: Mapping[str, Callable[[], object]], rounds: int, turn_s: float = 0.3) -> dict[str, float]:
    """Each job's median seconds. The jobs take turns, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for job in jobs.values():
        job()
    for _ in range(rounds):
        for name, job in jobs.items():
            end_s = time.perf_counter() + turn_s
            times[name].append(seconds(job))
            while time.perf_counter() < end_s:
                times[name].append(seconds(job))
    return {name: statistics.median(taken) for name, taken in times.items()}


def duration(taken_s: float) -> str:
    return f"{taken_s:.2f} s" if taken_s >= 1 else f"{1000 * taken_s:.{int(taken_s < 0.1)}f} ms"
