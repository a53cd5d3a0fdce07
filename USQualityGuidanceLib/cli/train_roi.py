"""`usqg train roi`."""

import argparse
import sys
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.training_options import add_training_options, needing_train_extra, schedule_of
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="a folder of images and their masks (x.png and x_mask.png), or a table with a path and a mask or ellipse",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="BUNDLE", help="the folder to write the model to")
    add_overwrite(parser, "a region-of-interest model")
    parser.add_argument(
        "--network",
        choices=["unet", "transformer"],
        default="unet",
        type=str.lower,
        help="transformer is the reconstruction paper's; either serves both methods (default: %(default)s)",
    )
    parser.add_argument(
        "--preset", choices=PRESETS, type=str.lower, help="a transformer's size (default: paper on a GPU, else reduced)"
    )
    add_training_options(parser)


def run(args: argparse.Namespace) -> int:
    with needing_train_extra("usqg train roi"):
        schedule = schedule_of(args)
        from USQualityGuidanceTraining import processes
        from USQualityGuidanceTraining.roi.fitting import fit_roi
        from USQualityGuidanceTraining.roi.outlines import read_outlines

    preset = args.preset or ("reduced" if processes.choose_device(schedule.device).type == "cpu" else "paper")
    with progress_bar() as progress:
        outlines, unlabelled, problems = read_outlines(args.data, progress)
        for problem in problems if processes.rank() == 0 else []:
            print(f"usqg: left out {problem}", file=sys.stderr)
        if not outlines and not problems:
            raise UsageError(
                f"none of the {unlabelled} images has an outline: put x_mask.png beside each x.png, or give a table "
                "with the columns path and mask, or path, centre_x, centre_y, width, height and angle_deg"
            )
        report = fit_roi(
            outlines, args.out, args.network, PRESETS[preset].roi_width, schedule, progress, overwrite=args.overwrite
        )
    if report is None:
        return 0
    print(report)
    if unlabelled:
        print(f"{unlabelled} files have no outline, and were not used.")
    print(f"To use it: usqg train quality GOOD --roi {args.out} --out BUNDLE")
    return 1 if problems else 0
