"""Each feature through the command line, the Python API and the panel, on small and large inputs."""

import importlib.util
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.benchmarking import inputs
from USQualityGuidanceLib.benchmarking.timing import Table, duration, seconds
from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.io.live_summary import read_summary

_SET = "phantom"
_LIVE = "live: latency, 99th percentile"


@dataclass(frozen=True)
class Size:
    width: int
    height: int
    seconds: float
    stills: int
    live_s: float


SIZES = {"small": Size(640, 480, 3, 20, 3), "large": Size(1008, 784, 40, 300, 15)}


@dataclass(frozen=True)
class _Feature:
    words: tuple[object, ...]
    call: Callable[[], object]
    in_panel: Callable[[Any], None] | None = None


def _features(size: Size, scan: Path, stills: Path, port: int, out: Path) -> Mapping[str, _Feature]:
    """The same work three ways, in an order in which each finds what it needs."""
    audited, run = out / "audit", out / "live"
    picture = ("--width", size.width, "--height", size.height)
    return {
        "info": _Feature(("info", scan), lambda: usqg.info(scan)),
        "score a recording": _Feature(
            ("score", scan, "--out", out / "scores"), lambda: usqg.score(scan), lambda panel: panel.score()
        ),
        "locate": _Feature(
            ("locate", scan, "--landmarks", _SET, "--out", out / "poses"),
            lambda: usqg.locate(scan, _SET),
            lambda panel: panel.locate(_SET),
        ),
        "landmarks": _Feature(
            ("landmarks", scan, "--out", out / "set"),
            lambda: usqg.landmarks(scan, out / "set"),
            lambda panel: panel.make_set(out / "set"),
        ),
        "audit stills": _Feature(
            ("score", stills, "--out", audited),
            lambda: usqg.audit(stills, audited),
            lambda panel: panel.audit(stills, audited),
        ),
        "review queue": _Feature(
            ("review", "queue", audited), lambda: usqg.review_queue(audited), lambda panel: panel.queue(audited)
        ),
        "train quality on stills": _Feature(
            ("train", "quality", stills, "--out", out / "model"),
            lambda: usqg.train_quality(stills, out / "model"),
            lambda panel: panel.train(stills, out / "model"),
        ),
        "simulate 2 s": _Feature(
            ("simulate", "--out", out / "scan", "--duration", 2, *picture),
            lambda: usqg.simulate(out / "scan", duration_s=2, width=size.width, height=size.height),
        ),
        _LIVE: _Feature(
            ("live", "--port", port, "--landmarks", _SET, "--duration", size.live_s, "--out", run),
            lambda: usqg.live(run, port, duration_s=size.live_s, landmarks=_SET),
            lambda panel: panel.live(port, _SET, size.live_s, run),
        ),
    }


def _command(words: tuple[object, ...]) -> None:
    done = subprocess.run([*inputs.USQG, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise UsqgError(f"usqg {words[0]} failed: {done.stderr.strip()}")


def _measure(name: str, job: Callable[[], object], out: Path) -> float:
    taken_s = seconds(job)
    if name != _LIVE:
        return taken_s
    (summary,) = (read_summary(path.parent) for path in (out / "live").rglob("summary.json"))
    if summary.latency_ms_p99 is None:
        raise UsqgError("the live run received no frames")
    return summary.latency_ms_p99 / 1000


def _times(size: Size, folder: Path, progress: Progress) -> Iterator[tuple[str, str, float]]:
    """The interface, the feature and its seconds."""
    frames = inputs.there_and_back(size.width, size.height)
    scan = inputs.write_recording(folder / "scan.mhd", frames, size.seconds)
    stills = inputs.write_stills(folder / "stills", frames, size.stills)
    with ExitStack() as stack:
        port = stack.enter_context(inputs.served(scan))
        ways: dict[str, Callable[[_Feature], Any]] = {
            "Command line": lambda feature: lambda: _command(feature.words),
            "Python": lambda feature: feature.call,
        }
        for verb in usqg.__all__:  # Importing is no part of a call.
            getattr(usqg, verb)
        if all(map(importlib.util.find_spec, ("slicer", "PySide6"))):
            from USQualityGuidanceLib.benchmarking.panel import PanelUser

            panel = stack.enter_context(closing(PanelUser()))
            yield "Panel", "open a recording, with the worker's start", seconds(lambda: panel.open(scan))
            ways["Panel"] = lambda feature: feature.in_panel and (lambda: feature.in_panel(panel))  # type: ignore[misc]
        for number, (way, job_of) in enumerate(ways.items()):
            out = folder / f"out{number}"
            features = _features(size, scan, stills, port, out)
            for place, (name, feature) in enumerate(features.items()):
                progress((number + place / len(features)) / len(ways), f"{way}: {name}")
                if job := job_of(feature):
                    yield way, name, _measure(name, job, out)


def interface_table(size_name: str, folder: Path, progress: Progress) -> Table:
    size = SIZES[size_name]
    times: dict[str, dict[str, float]] = {}
    for way, name, taken_s in _times(size, folder, progress):
        times.setdefault(name, {})[way] = taken_s
    ways = ("Command line", "Python", "Panel")
    rows = []
    for name, taken in times.items():
        gap = f"{max(taken.values()) / min(taken.values()):.1f}x" if len(taken) > 1 else ""
        rows.append([name, *(duration(taken[way]) if way in taken else "" for way in ways), gap])
    title = f"Interfaces, {size_name}: {size.width}x{size.height}, {size.seconds:g} s of video, {size.stills} stills"
    return Table(title, ("Feature", *ways, "Slowest / fastest"), rows)
