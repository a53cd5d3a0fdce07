"""`usqg review`. The rating itself is done in the panel's Review tab."""

import argparse

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.review import verbs as review_verbs
from USQualityGuidanceLib.review.queue import DEFAULT_SAMPLE, Selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(metavar="STEP", required=True)

    def step(name: str, summary: str, function: object) -> argparse.ArgumentParser:
        own = steps.add_parser(name, help=summary, description=summary)
        own.set_defaults(step=function)
        if name != "queue":
            own.add_argument(
                "review", metavar="REVIEW", help="a review's folder, or the audit or session that holds it"
            )
        return own

    queue = step("queue", "queue the flagged clips, and a random sample of the others", _queue)
    queue.add_argument("results", metavar="RESULTS", help="the --out folder of usqg score or usqg live")
    queue.add_argument("--out", metavar="REVIEW", help="default: RESULTS/review; ratings already there are kept")
    queue.add_argument(
        "--sample", type=int, default=DEFAULT_SAMPLE, metavar="N", help="unflagged clips (default: %(default)s)"
    )
    queue.add_argument("--max-flagged", type=int, metavar="N", help="draw N of the flagged clips (default: all)")
    queue.add_argument("--seed", type=int, default=0, metavar="N", help="of the sample and the order (default: 0)")
    queue.add_argument(
        "--clips",
        type=str.lower,
        choices=[selection.value for selection in Selection],
        default=Selection.FLAGGED.value,
        help="all flagged clips (the default); the best capture of each exam's doubtful planes; or of all its planes",
    )
    queue.add_argument(
        "--plane", metavar="NAME", help="queue this plane alone; with a one-plane model, use this plane's checklist"
    )
    queue.add_argument("--magnification", type=int, metavar="PERCENT", help="reset the checklists, with this (30)")

    find = step("find", "find recordings that have moved, by their content", _find)
    find.add_argument("folder", metavar="FOLDER", help="where they are now")

    merge = step("merge", "add the ratings made on other computers", _merge)
    merge.add_argument("others", nargs="+", metavar="OTHER", help="a copy of the review, or a rater's .jsonl file")

    step("agreement", "kappa between raters, and the model's sensitivity and specificity", _agreement)

    export = step("export", "write de-identified CSV and JSON tables, with a data dictionary", _export)
    export.add_argument("--out", required=True, metavar="DIR")
    add_overwrite(export, "an export")
    export.add_argument("--free-text", action="store_true", help="add comments and typed criteria; they can hold names")

    retrain = step("retrain", "learn a model from the accepted clips, and compare it with the old one", _retrain)
    retrain.add_argument("--out", metavar="DIR", help="default: a new folder in REVIEW/models")
    retrain.add_argument("--model", metavar="M", help="the old model (default: the one that flagged the clips)")
    retrain.add_argument("--false-flag-rate", type=float, metavar="SHARE", help="of good clips (default: 0.05)")


def run(args: argparse.Namespace) -> int:
    return int(args.step(args))


def _queue(args: argparse.Namespace) -> int:
    settings = {name: getattr(args, name) for name in ("sample", "max_flagged", "seed", "plane", "clips")}
    with progress_bar() as progress:
        folder = review_verbs.review_queue(
            args.results, args.out, progress=progress, magnification_percent=args.magnification, **settings
        )
    print(f"Queued {folder.queue()}. Rate them in the Review tab (usqg view).\n{folder.path}")
    return 0


def _find(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        missing = review_verbs.review_find(args.review, args.folder, progress=progress)
    print(f"{missing} recording(s) are still missing." if missing else "Every recording is found.")
    return int(missing > 0)


def _merge(args: argparse.Namespace) -> int:
    print(review_verbs.review_merge(args.review, args.others))
    return 0


def _agreement(args: argparse.Namespace) -> int:
    print(review_verbs.review_agreement(args.review))
    return 0


def _export(args: argparse.Namespace) -> int:
    print(
        *review_verbs.review_export(args.review, args.out, free_text=args.free_text, overwrite=args.overwrite), sep="\n"
    )
    return 0


def _retrain(args: argparse.Namespace) -> int:
    from USQualityGuidanceLib.pipeline.review.retraining import review_retrain

    rate = {} if args.false_flag_rate is None else {"false_flag_rate": args.false_flag_rate}
    with progress_bar() as progress:
        report = review_retrain(args.review, args.out, model=args.model, progress=progress, **rate)
    print(report)
    return int(any(plane.fit.problems for plane in report.planes.values()))
