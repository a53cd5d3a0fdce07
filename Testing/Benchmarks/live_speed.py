"""Pose share, quality rate, latency, drops and memory of a live run on a simulated 1008x784 stream at 30 frames/s.

The run records 1.4 GB a minute into a temporary folder, which is removed afterwards.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil

from USQualityGuidanceLib.benchmarking.inputs import stream
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient
from USQualityGuidanceLib.pipeline.live.types import LiveClip, LiveEvent, LivePose, LiveStatus
from USQualityGuidanceLib.pipeline.live.verbs import live, open_models

_SETTLED_S = 60


class Watch:
    """Keeps no events, so that it adds nothing to the memory that it measures."""

    def __init__(self, duration_s: float) -> None:
        self._duration_s, self._process = duration_s, psutil.Process()
        self._start_s = self._first_clip_s = self._last_clip_s = 0.0
        self.scored, self.longest_wait_s = 0, 0.0
        self.worst_lag_s = [0.0, 0.0]
        """In the run's first and second half."""
        self.settled_mb = self.last_mb = self.peak_mb = 0.0

    def __call__(self, event: LiveEvent) -> None:
        now_s = time.perf_counter()
        self._start_s = self._start_s or now_s
        if isinstance(event, LiveClip) and event.clip.quality is not None:
            self.longest_wait_s = max(self.longest_wait_s, now_s - (self._last_clip_s or now_s))
            self._first_clip_s, self._last_clip_s, self.scored = self._first_clip_s or now_s, now_s, self.scored + 1
        if isinstance(event, LiveClip | LivePose):
            half = int(now_s - self._start_s > self._duration_s / 2)
            self.worst_lag_s[half] = max(self.worst_lag_s[half], now_s - event.arrived_s)
        elif isinstance(event, LiveStatus) and now_s - self._start_s >= _SETTLED_S:
            self.last_mb = self._process.memory_info().rss / 1e6
            self.settled_mb, self.peak_mb = self.settled_mb or self.last_mb, max(self.peak_mb, self.last_mb)

    @property
    def clips_a_second(self) -> float:
        return (self.scored - 1) / (self._last_clip_s - self._first_clip_s) if self.scored > 1 else 0.0


def slowed(function: Callable[..., Any], delay_s: float) -> Callable[..., Any]:
    def slow(*arguments: Any) -> Any:
        time.sleep(delay_s)
        return function(*arguments)

    return slow


@contextmanager
def reading(port: int | None) -> Iterator[None]:
    """A client of the run's results, if it serves them."""
    stopped = threading.Event()

    def read() -> None:
        if port is not None:
            with closing(IgtlClient(LOOPBACK, port)) as client:
                while not stopped.is_set():
                    client.receive(0.1)

    threading.Thread(target=read, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=30, help="seconds; memory is reported past the first minute")
    parser.add_argument("--slow-ms", type=float, default=0, help="added to each pose and to each clip")
    parser.add_argument("--model", default="transventricular", help="auto also names each clip's plane")
    parser.add_argument("--landmarks", default="phantom")
    parser.add_argument("--serve", type=int, metavar="PORT", help="also send the results, to a client that reads them")
    args = parser.parse_args()
    model, locator = open_models(args.model, args.landmarks)
    if args.slow_ms:
        model.assess, locator.push = (slowed(call, args.slow_ms / 1000) for call in (model.assess, locator.push))
    watch = Watch(args.duration)
    with tempfile.TemporaryDirectory() as folder, stream(Path(folder)) as port, reading(args.serve):
        options = {"model": model, "landmarks": locator, "serve": args.serve}
        cpu_s = time.process_time()
        run = live(Path(folder, "run"), port, duration_s=args.duration, on_event=watch, **options)
        cpu_s = time.process_time() - cpu_s
    frames = run.frames_received
    print(f"{os.cpu_count()} cores, {args.duration:g} s, models slowed by {args.slow_ms:g} ms")
    print(f"frames: {frames} in {run.duration_s:.1f} s, {run.frames_dropped} dropped, {run.frames_recorded} recorded")
    print(f"with a pose: {run.frames_located / frames:.2%}; with a tracked pose: {run.frames_tracked / frames:.2%}")
    print(f"quality: {watch.clips_a_second:.1f} clips/s, at most {1000 * watch.longest_wait_s:.0f} ms apart")
    print(f"latency: median {run.latency_ms_p50} ms, p99 {run.latency_ms_p99} ms, most {run.latency_ms_max} ms")
    print("oldest result when given: {:.2f} s in the first half, {:.2f} s in the second".format(*watch.worst_lag_s))
    print(f"processor time: {1000 * cpu_s / frames:.1f} ms a frame")
    if watch.settled_mb:
        print(
            f"memory: {watch.settled_mb:.0f} MB after the first minute; {watch.last_mb - watch.settled_mb:+.0f} MB "
            f"at the end, {watch.peak_mb - watch.settled_mb:+.0f} MB at the peak"
        )


if __name__ == "__main__":
    main()
