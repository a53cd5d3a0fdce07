"""`usqg replay`."""

import argparse

from USQualityGuidanceLib.cli.common.interruption import interruption
from USQualityGuidanceLib.io.igtl.address import DEFAULT_PORT, LOOPBACK
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.live.replay import replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="PATH", help="a recording (default: a simulated scan)")
    add("--port", type=int, default=DEFAULT_PORT, metavar="P", help="0 picks a free one (default: %(default)s)")
    add("--host", default=LOOPBACK, metavar="H", help="the address to listen on (default: this machine alone)")
    add("--fps", type=float, metavar="N", help="frames a second, for files with no timing")
    add("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")
    ending = parser.add_mutually_exclusive_group()
    ending.add_argument("--loop", action="store_true", help="start again after the last frame")
    ending.add_argument("--once", action="store_true", help="exit after the last frame")


def run(args: argparse.Namespace) -> int:
    def announce(port: int, recording: Recording) -> None:
        info = recording.info
        print(f"Serving {info.source} ({info.frames} frames) on {args.host}:{port}", flush=True)
        for problem in info.problems:
            print(f"  {problem}")
        print("It plays when a client connects. Ctrl+C stops it.", flush=True)

    options = {name: getattr(args, name) for name in ("host", "loop", "once", "fps", "config")}
    with interruption() as stop:
        replay(args.path, args.port, on_ready=announce, stop=stop, **options)
    return 0
