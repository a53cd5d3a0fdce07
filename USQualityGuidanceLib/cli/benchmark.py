"""`usqg benchmark`."""

import argparse
from pathlib import Path

from USQualityGuidanceLib.benchmarking.run import PARTS, benchmark, machine
from USQualityGuidanceLib.io.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("parts", nargs="*", type=str.lower, metavar="PART", help=f"of {', '.join(PARTS)} (default: all that can run)")
    add("--peers", type=Path, metavar="PYTHON", help="the Python of an environment with anomalib and transformers")
    add("--data", type=Path, metavar="DIR", help="the public data sets, on which the peers are compared")
    add("--work", type=Path, metavar="DIR", help="keeps the peers' fitted models for the next run")


def run(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        tables = benchmark(args.parts, peers=args.peers, data=args.data, work=args.work, progress=progress)
        for table in tables:
            print(table, end="\n\n", flush=True)
    print(machine())
    return 0
