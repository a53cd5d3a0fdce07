"""`usqg compare`."""

import argparse
import sys
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.pipeline.compare.verbs import compare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="RUN", help="a folder that `usqg live` wrote, or a folder of such folders")
    add("--out", required=True, type=Path, metavar="DIR", help="the folder for report.html and comparison.csv")
    add("--expert", nargs="+", action="extend", default=[], metavar="RUN", help="an expert's runs, drawn as a band")
    add_overwrite(parser, "a comparison")


def run(args: argparse.Namespace) -> int:
    comparison = compare(args.paths, args.out, expert=args.expert, overwrite=args.overwrite)
    for place, trainee in enumerate(comparison.trainees, start=1):
        search = "" if trainee.median_search_s is None else f", median search {trainee.median_search_s:.1f} s"
        print(f"{place}. {trainee.name}: {len(trainee.held)} of {len(trainee.records)} planes held{search}")
    for warning in comparison.warnings:
        print(warning, file=sys.stderr)
    print(comparison.report)
    return 0
