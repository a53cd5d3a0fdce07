"""`usqg score`."""

import argparse
import sys

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.picture_options import add_crop_and_flip
from USQualityGuidanceLib.io.audit_record import EXAMS, REPORT, SCORES
from USQualityGuidanceLib.io.exams import list_exams, summary_of
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.engine import promise_no_faiss
from USQualityGuidanceLib.pipeline.audit.run import audit
from USQualityGuidanceLib.quality.model import DEFAULT_MODEL

_MOST_NOTICES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="recordings or folders (default: the manifest's files)"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="for the results; use it again to resume")
    add_overwrite(parser, "an audit")
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        metavar="M",
        help="auto, a protocol, a plane or a bundle (default: %(default)s)",
    )
    parser.add_argument("--fps", type=float, metavar="N", help="frames a second, for files with no timing")
    add_crop_and_flip(parser)
    parser.add_argument("--manifest", metavar="CSV", help="a table of path, exam, subject, operator, scanner and site")
    parser.add_argument("--frames", action="store_true", help="put frames in the report; they can carry names")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="files scored at once (default: one for each core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="score on this Dask cluster")


def run(args: argparse.Namespace) -> int:
    promise_no_faiss()
    options = {
        name: getattr(args, name)
        for name in ("model", "fps", "crop", "flip", "manifest", "jobs", "scheduler", "frames", "overwrite")
    }
    try:
        with progress_bar() as progress:
            result = audit(args.paths, args.out, progress=progress, **options)
    except KeyboardInterrupt:
        print("usqg: run the same command again to resume", file=sys.stderr)
        raise
    notices = [f"{file.source}: {file.error}" for file in result.failed]
    notices += [f"{file.source}: {problem}" for file in result.files for problem in file.problems]
    for notice in notices[:_MOST_NOTICES]:
        print(f"usqg: {notice}", file=sys.stderr)
    if len(notices) > _MOST_NOTICES:
        print(f"usqg: {len(notices) - _MOST_NOTICES:,} more like these are in the report", file=sys.stderr)
    totals = "; ".join(filter(None, [result.summary(), summary_of(list_exams(result.files, result.planes))]))
    print(totals, *(result.folder / name for name in (EXAMS, SCORES, REPORT)), sep="\n")
    return int(bool(result.failed))
