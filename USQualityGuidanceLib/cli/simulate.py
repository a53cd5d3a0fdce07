"""`usqg simulate`."""

import argparse
from dataclasses import fields
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.simulating import simulate
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.scan import MOTIONS, PROBES, ScanSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="a folder, or the name of a .mha or .mhd file")
    add_overwrite(parser, "a simulated scan of that name")
    add("--seed", type=int, metavar="N", help="picks the fetus, the path and the speckle (default: %(default)s)")
    add("--age", dest="age_weeks", type=float, metavar="WEEKS", help="the phantom's age, 20 to 28 (default: 24)")
    add("--plane", choices=PLANES, type=str.lower, help="the phantom's plane to look for (default: transventricular)")
    add("--volume", type=Path, metavar="FILE", help="scan this 3D volume (NRRD or MetaImage) instead of the phantom")
    add("--motion", choices=MOTIONS, type=str.lower, help="hand: search, approach, settle and freeze (the default)")
    add("--duration", dest="duration_s", type=float, metavar="S", help="in seconds (default: %(default)s)")
    add("--fps", type=float, metavar="N", help="frames a second (default: %(default)s)")
    add("--width", type=int, metavar="PIXELS", help="(default: %(default)s)")
    add("--height", type=int, metavar="PIXELS", help="(default: %(default)s)")
    add("--probe", choices=list(PROBES), type=str.lower, help="(default: %(default)s)")
    add("--unknown-reference", action="store_true", help="put the tracker's Reference frame somewhere at random")
    add("--fetus-move", dest="fetus_move_mm", type=float, metavar="MM", help="move the fetus this far, halfway through")
    parser.set_defaults(**vars(ScanSettings()))


def run(args: argparse.Namespace) -> int:
    settings = {field.name: getattr(args, field.name) for field in fields(ScanSettings)}
    with progress_bar() as progress:
        files = simulate(args.out, overwrite=args.overwrite, progress=progress, **settings)
    print("Wrote a simulated scan:", *vars(files).values(), sep="\n  ")
    return 0
