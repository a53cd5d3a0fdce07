"""`usqg train guidance`."""

import argparse

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.training_options import add_training_options, needing_train_extra, schedule_of
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL
from USQualityGuidanceLib.io.progress import progress_bar

METHODS = ("compact", "transformer-vlad", "netvlad", "vit-vlad", "transformer-max", "transformer-ten")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="tracked recordings, folders of them, or a manifest")
    parser.add_argument("--out", required=True, metavar="BUNDLE", help="a new folder for the model")
    add_overwrite(parser, "a guidance model")
    parser.add_argument("--method", choices=METHODS, default="compact", help="compact adapts the shipped model")
    parser.add_argument("--model", metavar="M", help="the compact bundle to start from; by default the shipped one")
    parser.add_argument("--preset", choices=("reduced", "paper"), help="the size of the paper's methods (reduced)")
    parser.add_argument("--loss", choices=("triplet", "infonce"), help="the loss of the paper's methods (triplet)")
    add_training_options(parser)
    parser.add_argument("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")


def run(args: argparse.Namespace) -> int:
    if (args.preset or args.loss) if args.method == "compact" else args.model:
        raise UsageError("--model is for the compact method, and --preset and --loss are for the others")
    with needing_train_extra("usqg train guidance"):
        from USQualityGuidanceTraining.guidance.fitting import Job, train_guidance
        from USQualityGuidanceTraining.guidance.sweeps import find_sweeps
    choices = (args.method, args.preset or "reduced", args.loss or "triplet", args.model or DEFAULT_MODEL)
    job = Job(*choices, schedule_of(args))
    with progress_bar() as progress:
        bundle = train_guidance(find_sweeps(args.paths, args.config), args.out, job, progress, overwrite=args.overwrite)
    if bundle is None:
        return 0
    facts = bundle.metadata["training"]
    print(f"{args.out}: {facts['steps']} steps in {facts['minutes']:.1f} min, on {facts['frames']} frames.")
    print(f"Subjects: {facts['subjects']}. Sweeps in one folder, or of one manifest subject, share a Reference frame.")
    print(f"Next: usqg landmarks PATH... --model {args.out} --out SET")
    return 0
