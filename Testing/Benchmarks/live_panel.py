"""How long the panel's callbacks hold the UI thread during a simulated 1008x784 stream at 30 frames/s.

The real panel runs on a real scene with its worker. The views are not rendered.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.benchmarking.inputs import stream
from USQualityGuidanceLib.ui.common import qt as adapter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=20, help="seconds of streaming")
    duration_s = parser.parse_args().duration
    times_ms: dict[str, list[tuple[float, float]]] = defaultdict(list)
    connect = adapter.connect

    def timed_connect(signal: Any, slot: Callable[[], Any]) -> None:
        def timed() -> None:
            wall_s, cpu_s = time.perf_counter(), time.thread_time()
            slot()
            spent = 1000 * (time.perf_counter() - wall_s), 1000 * (time.thread_time() - cpu_s)
            times_ms[getattr(slot, "__qualname__", "other")].append(spent)

        connect(signal, timed)

    adapter.connect = timed_connect  # Every timer and signal of the panel goes through it.
    from USQualityGuidanceLib.benchmarking.panel import PanelUser

    with closing(PanelUser()) as user, tempfile.TemporaryDirectory() as folder, stream(Path(folder)) as port:
        tab = user.start_live(port, "phantom", Path(folder))
        set_up_ms = max(wall_ms for calls in times_ms.values() for wall_ms, _ in calls)
        times_ms.clear()
        user.wait(duration_s)
        streaming = {name: np.array(calls) for name, calls in times_ms.items()}
        user.stop_live()
        run = tab.session.summary

    print(
        f"{os.cpu_count()} cores, {duration_s:g} s; setting up the 3D view, once, before any frame: {set_up_ms:.0f} ms"
    )
    print(f"{'callback':32}{'calls':>7}{'median':>8}{'p99':>7}{'most':>7}{'most CPU':>10}  (ms)")
    for name, calls in streaming.items():
        median, p99, most = np.percentile(calls[:, 0], [50, 99, 100])
        print(f"{name:32}{len(calls):7}{median:8.1f}{p99:7.1f}{most:7.1f}{calls[:, 1].max():10.1f}")
    print(
        f"worker: {run.frames_received} frames, {run.frames_located / run.frames_received:.2%} with a pose, "
        f"{run.clips} clips, latency p99 {run.latency_ms_p99} ms"
    )


if __name__ == "__main__":
    main()
