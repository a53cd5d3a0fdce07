"""`usqg live`."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from USQualityGuidanceLib.cli.common.interruption import interruption
from USQualityGuidanceLib.cli.common.keys import typed_lines
from USQualityGuidanceLib.cli.common.picture_options import add_crop_and_flip
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.guidance.storage import DEFAULT_SET
from USQualityGuidanceLib.io.igtl.address import DEFAULT_PORT, LOOPBACK
from USQualityGuidanceLib.io.live_summary import DEBRIEF, LiveSummary
from USQualityGuidanceLib.pipeline.live.debrief import debrief, outcome_words
from USQualityGuidanceLib.pipeline.live.types import (
    LiveChecklist,
    LiveClip,
    LiveEvent,
    LiveStatus,
    Preflight,
    Step,
    describe_lag,
)
from USQualityGuidanceLib.pipeline.live.verbs import live, preflight
from USQualityGuidanceLib.quality.model import DEFAULT_MODEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=DEFAULT_PORT, metavar="P", help="the server's port (default: %(default)s)")
    add("--host", default=LOOPBACK, metavar="H", help="the server's name or address (default: this machine)")
    add("--out", type=Path, metavar="DIR", help="a new folder for the recording and the results")
    add("--duration", dest="duration_s", type=float, metavar="S", help="stop after this many seconds, not on Ctrl+C")
    add(
        "--model", default=DEFAULT_MODEL, metavar="M", help="a shipped name or a bundle's folder (default: %(default)s)"
    )
    add("--landmarks", default=DEFAULT_SET, metavar="SET", help="head (default), phantom or a folder")
    add("--target", metavar="NAME", help="the set's plane to reach (default: the next that is missing)")
    add("--trainee", default="", metavar="ID", help="who scans, for `usqg compare`; a code is better than a name")
    add("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")
    add("--image", metavar="NAME", help="the image device to use, of several (default: the first)")
    add_crop_and_flip(parser)
    add("--frames", action="store_true", help="put the best clip's frames in the debrief; they can carry names")
    add("--serve", type=int, metavar="PORT", help="send pose, quality and directions over OpenIGTLink on this port")
    add(
        "--serve-host",
        default=LOOPBACK,
        metavar="ADDRESS",
        help="the address to serve on; 0.0.0.0 is open to the whole network (default: this machine alone)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--check", action="store_true", help="only list the devices and the transform chain")
    instead.add_argument("--debrief", action="store_true", help="only write the debrief of the run in DIR again")


class _Reporter:
    """Each change on a line of its own and, in a terminal, the running figures below."""

    def __init__(self, bar: tqdm) -> None:
        self._bar = bar
        self._said: dict[str, object] = {}
        self._quality = "no score"
        self._scored_s = 0.0

    def __call__(self, event: LiveEvent) -> None:
        if isinstance(event, LiveClip):
            quality, self._scored_s = event.clip.quality, event.arrived_s
            self._quality = event.clip.state if quality is None else f"quality {quality:.0f}"
        elif isinstance(event, LiveChecklist):
            marks = ", ".join(f"{row.plane} {row.mark}" for row in event.rows if row.plane != event.current)
            now = f"Find the {event.current} plane" if event.current else "No plane is left"
            self._say("checklist", (now, marks), f"{now} ({marks})" if marks else now)
        elif isinstance(event, Preflight) and event.image:
            self._say("chain", (event.image, event.chain, event.missing), "\n".join(event.link_lines()))
            self._say("picture", event.picture, event.picture and f"Picture: {event.picture}")
            self._say("lag", event.image_lag_s, describe_lag(event.image_lag_s) if event.image_lag_s else "")
        elif isinstance(event, LiveStatus):
            self._say("state", event.state, f"{event.state.words}{': ' * bool(event.detail)}{event.detail}")
            self._say("problem", event.problem, event.problem)
            shown = self._quality if event.now_s - self._scored_s < 1 else "no score"
            self._bar.set_description_str(f"{event.frames_received} frames, {event.frames_dropped} dropped, {shown}")

    def _say(self, topic: str, fact: object, words: str) -> None:
        if self._said.get(topic) != fact and words:
            self._bar.write(words, file=sys.stderr)
        self._said[topic] = fact


def run(args: argparse.Namespace) -> int:
    link = {name: getattr(args, name) for name in ("port", "host", "config", "image", "crop", "flip")}
    if args.check:
        found = preflight(**link)
        print(*found.lines(), sep="\n")
        return int(not found.image)
    if args.out is None:
        raise UsageError("name the run's folder with --out")
    if args.debrief:
        print(debrief(args.out, frames=args.frames))
        return 0
    names = ("duration_s", "model", "landmarks", "target", "trainee", "frames", "serve", "serve_host")
    options = {name: getattr(args, name) for name in names}
    lines = typed_lines()

    def steps() -> list[Step]:
        return [Step.REPEAT if line.strip().lower() == "r" else Step.SKIP for line in lines()]

    with interruption() as stop, tqdm(bar_format="{elapsed} {desc}", leave=False, disable=None) as bar:
        summary = live(args.out, on_event=_Reporter(bar), stop=stop, steps=steps, **link, **options)
    if not summary.frames_received:
        print(f"usqg: no image came from {args.host}:{args.port}; `usqg live --check` says why", file=sys.stderr)
        return 1
    _print(summary, args)
    return int(bool(summary.problems))


def _print(summary: LiveSummary, args: argparse.Namespace) -> None:
    latency = "" if summary.latency_ms_p99 is None else f", 99% of results within {summary.latency_ms_p99:.0f} ms"
    print(
        f"{summary.frames_received} {'simulated ' * summary.simulated}frames, {summary.frames_dropped} dropped, "
        f"{summary.frames_located} located, {summary.clips} clips{latency}\n{args.out / DEBRIEF}"
    )
    for plane, record in summary.planes.items():
        when = "" if record.reached_s is None else f" from {record.reached_s:.1f} s"
        print(f"{plane}: {outcome_words(record)}{when}")
    if summary.simulated and args.landmarks == DEFAULT_SET and 2 * summary.frames_located < summary.frames_received:
        print("The head set knows real heads only. For a scan of the phantom, use --landmarks phantom.")
    for problem in summary.problems:
        print(f"usqg: {problem}", file=sys.stderr)
