"""`usqg train quality`."""

import argparse
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.training_options import (
    OPTIONS,
    add_training_options,
    needing_train_extra,
    schedule_of,
)
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.engine import promise_no_faiss
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS
from USQualityGuidanceLib.pipeline.quality.fitting import train_quality
from USQualityGuidanceLib.pipeline.quality.good_examples import gather_examples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "good", nargs="+", type=Path, metavar="GOOD", help="good clips or stills, folders, or a manifest"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="BUNDLE", help="the folder to write the model to")
    add_overwrite(parser, "a quality model")
    parser.add_argument("--plane", metavar="NAME", help="what the clips show (default: the plane that most look like)")
    parser.add_argument("--keep-strays", action="store_true", help="learn also from clips that are unlike the rest")
    parser.add_argument("--method", choices=["memory", "reconstruction"], default="memory", type=str.lower)
    parser.add_argument("--roi", type=Path, metavar="BUNDLE", help="your own region of interest, from usqg train roi")
    parser.add_argument("--fps", type=float, metavar="N", help="the frame rate of files that have no timing")
    parser.add_argument(
        "--false-flag-rate",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="the share of new subjects' good clips that may be flagged (default: %(default)s)",
    )
    group = parser.add_argument_group("--method reconstruction", "Run the same command again to resume.")
    group.add_argument("--preset", choices=PRESETS, type=str.lower, help="(default: paper on a GPU, else reduced)")
    group.add_argument("--variant", choices=VARIANTS, type=str.lower, help="a row of the paper's Table 1")
    group.add_argument(
        "--set", action="append", metavar="NAME=VALUE", help="change one setting, such as memory_size=30; repeatable"
    )
    add_training_options(group)


def run(args: argparse.Namespace) -> int:
    promise_no_faiss()
    if args.method == "reconstruction":
        if args.plane or args.keep_strays:
            raise UsageError("--plane and --keep-strays are for the default method")
        return _train_reconstruction(args)
    if given := [name for name in ("preset", "variant", "set", *OPTIONS) if getattr(args, name) is not None]:
        raise UsageError(f"--{given[0]} is for --method reconstruction: the default method trains no network")
    with progress_bar() as progress:
        report = train_quality(
            args.good,
            args.out,
            fps=args.fps,
            roi=args.roi,
            plane=args.plane,
            keep_strays=args.keep_strays,
            false_flag_rate=args.false_flag_rate,
            overwrite=args.overwrite,
            progress=progress,
        )
    print(report)
    return 1 if report.problems else 0


def _train_reconstruction(args: argparse.Namespace) -> int:
    with needing_train_extra("--method reconstruction"):
        schedule = schedule_of(args)
        from USQualityGuidanceTraining import processes
        from USQualityGuidanceTraining.reconstruction.fitting import fit_reconstruction

    preset = args.preset or ("reduced" if processes.choose_device(schedule.device).type == "cpu" else "paper")
    typed = dict(change.partition("=")[::2] for change in args.set or [])
    settings = PRESETS[preset].changed({**VARIANTS[args.variant or "full"], **typed})
    examples, failed = gather_examples(args.good, args.fps)
    with progress_bar() as progress:
        options = {"roi": args.roi, "false_flag_rate": args.false_flag_rate, "progress": progress, "failed": failed}
        report = fit_reconstruction(examples, args.out, settings, schedule, overwrite=args.overwrite, **options)
    if processes.rank() == 0:
        print(f"Preset: {preset}.\n{report}")
    # torchrun ends every process when one fails, which could cut the first one short as it writes the bundle.
    return 1 if report.problems and processes.rank() == 0 else 0
