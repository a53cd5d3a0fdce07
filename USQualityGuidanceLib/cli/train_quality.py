"""`usqg train quality`."""

import argparse
from pathlib import Path

from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.fitting import train_quality


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "good", nargs="+", type=Path, metavar="GOOD", help="good clips or stills, folders, or a manifest"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="BUNDLE", help="the folder to write the model to")
    parser.add_argument("--method", choices=["memory"], default="memory", type=str.lower)
    parser.add_argument("--fps", type=float, metavar="N", help="the frame rate of files that have no timing")
    parser.add_argument(
        "--false-flag-rate",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="the share of new subjects' good clips that may be flagged (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        report = train_quality(
            args.good, args.out, fps=args.fps, false_flag_rate=args.false_flag_rate, progress=progress
        )
    print(report)
    return 1 if report.problems else 0
