"""`usqg evaluate quality`."""

import argparse
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.training_options import needing_train_extra
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import QUALITY_EVALUATION
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.io.protocol import is_protocol
from USQualityGuidanceLib.networks.engine import promise_no_faiss
from USQualityGuidanceLib.pipeline.quality.good_examples import describe_examples
from USQualityGuidanceLib.quality.model import QualityModel

DEFAULT_MODEL = "transventricular"
"""An evaluation has one good plane, and so is of one plane's model."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--good", **many, required=True, type=Path, metavar="PATH", help="files, folders or manifests")
    parser.add_argument(
        "--bad", **many, required=True, type=Path, metavar="PATH", help="each folder or manifest is one class"
    )
    parser.add_argument(
        "--model", **many, metavar="M", help=f"shipped names or bundles, side by side (default: {DEFAULT_MODEL})"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the tables, pictures and report")
    add_overwrite(parser, "an evaluation")
    parser.add_argument("--fps", type=float, metavar="N", help="the frame rate of files that have no timing")


def run(args: argparse.Namespace) -> int:
    promise_no_faiss()
    with needing_train_extra("usqg evaluate quality"):
        from USQualityGuidanceTraining.evaluation.quality import evaluate, gather_classes
        from USQualityGuidanceTraining.evaluation.quality_report import write_report

    if protocols := [given for given in args.model or () if is_protocol(given)]:
        raise UsageError(f"{protocols[0]} judges several planes. Evaluate one plane's model, such as --model abdomen")
    loaded = {given: QualityModel.load(given) for given in args.model or [DEFAULT_MODEL]}
    names = [model.name for model in loaded.values()]
    models = {model.name if names.count(model.name) == 1 else given: model for given, model in loaded.items()}
    classes, unopened = gather_classes(args.good, args.bad, args.fps)
    origin = {
        "models": [model.digest for model in models.values()],
        "clips": [(labelled.bad, describe_examples(labelled.examples)) for labelled in classes],
    }
    output = Output(args.out, QUALITY_EVALUATION, origin, overwrite=args.overwrite)
    with progress_bar() as progress:
        evaluation = evaluate(models, classes, progress, unopened)
    with output.writing() as folder:
        tables = write_report(evaluation, folder)
    for table in tables:
        print(table.markdown(), end="\n\n")
    left_out = [f"Left out {problem}" for problem in evaluation.problems]
    print(*evaluation.notes, *left_out, args.out / "report.html", sep="\n")
    return 1 if left_out else 0
