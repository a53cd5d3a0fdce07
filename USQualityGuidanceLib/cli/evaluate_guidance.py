"""`usqg evaluate guidance`."""

import argparse
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.training_options import needing_train_extra
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import GUIDANCE_EVALUATION
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, GuidanceModel
from USQualityGuidanceLib.io.fingerprints import file_fingerprint, fingerprint
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.guidance.landmarks import open_tracked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="tracked sweeps to take the landmarks from")
    parser.add_argument("--queries", nargs="+", required=True, metavar="PATH", help="other sweeps, in the same frame")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the tables and the curves")
    add_overwrite(parser, "an evaluation")
    parser.add_argument(
        "--model", nargs="+", action="extend", metavar="M", help="bundles to compare (default: compact)"
    )
    parser.add_argument("--count", type=int, metavar="N", help="how many landmarks; the paper has 400")
    parser.add_argument("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")


def run(args: argparse.Namespace) -> int:
    with needing_train_extra("usqg evaluate guidance"):
        from USQualityGuidanceTraining.evaluation.guidance import evaluate, write_results

    models = {given: GuidanceModel.load(given) for given in args.model or [DEFAULT_MODEL]}
    sweeps, queries = open_tracked(args.paths, args.config), open_tracked(args.queries, args.config)
    origin = {
        "models": [model.stamp for model in models.values()],
        "sweeps": [fingerprint(sweep) for sweep in sweeps],
        "queries": [fingerprint(query) for query in queries],
        "settings": [args.count, file_fingerprint(args.config)],
    }
    output = Output(args.out, GUIDANCE_EVALUATION, origin, overwrite=args.overwrite)
    with progress_bar() as progress:
        outcomes = evaluate(models, sweeps, queries, args.count, progress)
    with output.writing() as folder:
        write_results(outcomes, folder, any(recording.info.simulated for recording in (*sweeps, *queries)))
    layout = (
        "{}, {}: recall at 1, 5, 10 {recall_at_1}, {recall_at_5}, {recall_at_10}%; within 15 mm {within_15_mm}%; "
        "median corner error {median_corner_mm} mm, angle {median_angle_deg} degrees"
    )
    for key, outcome in outcomes.items():
        print(layout.format(*key, **outcome.summary()))
    print(args.out / "summary.csv")
    return 0
