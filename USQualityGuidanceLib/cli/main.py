"""Entry point. Each command is a module with `add_arguments(parser)` and `run(args) -> exit status`."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.cli.common.patterns import expand_patterns
from USQualityGuidanceLib.core.errors import UsageError, UsqgError

# Words of the command, and its help. Its module is named by the words, joined by "_".
COMMANDS = {
    "demo": "score and guide a simulated scan, and write a report",
    "view": "open the panel with slice and 3D views, without desktop Slicer",
    "info": "list recordings, with their size, timing, tracking and problems",
    "gaze": "draw an eye tracker's export over its recording",
    "score": "score the clips of files and folders",
    "review": "queue clips for raters; merge, measure and export their ratings; retrain",
    "train quality": "learn a quality model from good clips alone",
    "train roi": "learn the region of interest of your own anatomy",
    "evaluate quality": "measure quality models side by side on good and bad clips",
    "simulate": "write a tracked scan of the phantom or of a 3D volume",
    "landmarks": "make a landmark set from tracked recordings, or place one on the fetal model",
    "locate": "find the probe pose of every frame",
    "train guidance": "adapt the guidance model to your own tracked sweeps, or train the paper's",
    "evaluate guidance": "measure recall and pose error of guidance models on tracked sweeps",
    "live": "score, locate and record an OpenIGTLink stream",
    "compare": "set live runs side by side: trainees, learning curves and a table for statistics",
    "replay": "serve a recording or a simulated scan as a PLUS server would",
    "benchmark": "time every feature, and the defaults against the papers' models and peers",
}
GROUPS = {"train": "learn a model from your own data", "evaluate": "measure a model's accuracy"}


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """Only the command that `words` name is imported, so that start-up stays short."""
    parser = argparse.ArgumentParser(prog="usqg", description="Fetal ultrasound clip quality and probe guidance.")
    parser.add_argument("--version", action="version", version=__version__)
    choices = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for command, summary in COMMANDS.items():
        group, _, name = command.rpartition(" ")
        if group not in choices:
            group_parser = choices[""].add_parser(group, help=GROUPS[group])
            choices[group] = group_parser.add_subparsers(metavar="JOB", required=True)
        own = choices[group].add_parser(name, help=summary, description=summary)
        if list(words[: len(command.split())]) == command.split():
            module = importlib.import_module(f"{__package__}.{command.replace(' ', '_')}")
            module.add_arguments(own)
            own.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A path may hold letters that the console's encoding lacks.
            stream.reconfigure(errors="backslashreplace")
    try:
        args = _parser(words).parse_args(words)
        expand_patterns(args)
        return int(args.run(args))
    except (UsqgError, OSError) as error:
        print(f"usqg: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("usqg: stopped", file=sys.stderr)
        return 130
