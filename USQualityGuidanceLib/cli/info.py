"""`usqg info`."""

import argparse
import json
from dataclasses import asdict

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.problems import ProblemKind, kind_of_problem
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.pipeline.info import info


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="recordings, or folders of them")
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument("--fps", type=float, metavar="N", help="frames a second, for files with no timing")
    parser.add_argument("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")


def run(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        entries = info(args.paths, fps=args.fps, config=args.config, progress=progress)
    if args.json:
        print(json.dumps([asdict(entry) for entry in entries], indent=2))
    else:
        for entry in entries:
            print(_describe(entry))
    if not entries:
        raise UsageError(f"no recordings in {', '.join(args.paths)}")
    kinds = {kind_of_problem(problem) for entry in entries for problem in entry.problems}
    return int(ProblemKind.UNREADABLE in kinds)


def _describe(entry: RecordingInfo) -> str:
    facts = []
    if entry.frames:
        facts.append(f"{entry.frames} frame{'s' * (entry.frames > 1)} of {entry.width}x{entry.height}")
    if entry.duration_s is not None:
        facts.append(f"{entry.duration_s:.2f} s")
    if entry.tracked_frames:
        facts.append(f"{entry.tracked_frames} tracked")
    if entry.simulated:
        facts.append("simulated")
    name = entry.source.encode(errors="replace").decode()
    return "\n  ".join([f"{name}: {', '.join(facts)}".rstrip(), *entry.problems])
