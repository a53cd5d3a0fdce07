"""`usqg landmarks`."""

import argparse
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.picture_options import add_crop_and_flip
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.guidance.coverage import gaps_mm
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, fit_placement
from USQualityGuidanceLib.guidance.storage import is_set, load_set, shipped_sets
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.guidance.landmarks import (
    PAIR_COLUMNS,
    check_set_folder,
    is_edit,
    landmarks,
    read_point_pairs,
    write_set,
)


def _target(text: str) -> tuple[str, int | tuple[str, int]]:
    name, _, place = text.partition("=")
    file, _, frame = place.rpartition(":")
    if not name.strip() or not frame.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither NAME=FRAME nor NAME=FILE:FRAME")
    return name.strip(), (file, int(frame)) if file else int(frame)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="tracked recordings, folders of them, or a set to edit"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="SET", help="the set's folder")
    add_overwrite(parser, "a landmark set")
    parser.add_argument("--count", type=int, metavar="N", help="how many landmarks; by default, as many as help")
    parser.add_argument("--model", metavar="M", help="a guidance bundle; by default the shipped one")
    parser.add_argument("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")
    add_crop_and_flip(parser)
    parser.add_argument(
        "--target",
        type=_target,
        action="append",
        default=[],
        metavar="NAME=[FILE:]FRAME",
        help="name a frame's plane as a target; when editing a set, NAME=ID names a landmark's",
    )
    parser.add_argument("--place", metavar="CSV", help=f"point pairs to place the set by: {', '.join(PAIR_COLUMNS)}")


def run(args: argparse.Namespace) -> int:
    placement = fit_placement(*read_point_pairs(args.place)) if args.place else None
    first = args.paths[0]
    check_set_folder(args.out)
    if len(args.paths) == 1 and (is_set(first) or (first in shipped_sets() and not Path(first).exists())):
        made = _edited(args)
    else:
        with progress_bar() as progress:
            options = {name: getattr(args, name) for name in ("count", "config", "crop", "flip")}
            made = landmarks(
                args.paths, model=args.model or DEFAULT_MODEL, targets=dict(args.target), progress=progress, **options
            )
    if placement is not None:
        made = made.placed_by(placement[0])
        print(f"Placed on the model; the point pairs are left {placement[1]:.1f} mm apart.")
    write_set(made, args.out, overwrite=args.overwrite or is_edit(first, args.out))
    print(f"{args.out}: {len(made)} landmarks, typically {np.median(gaps_mm(made)):.1f} mm apart; see coverage.png")
    for problem in made.problems:
        print(problem)
    if args.count and len(made) < args.count:
        print(f"The recordings have only {len(made)} usable frames.")
    return 0


def _edited(args: argparse.Namespace) -> LandmarkSet:
    if args.count is not None or args.model or args.config or args.crop or args.flip:
        raise UsageError("--count, --model, --config, --crop and --flip need recordings: a set holds no full images")
    made = load_set(args.paths[0])
    for name, landmark in args.target:
        if not isinstance(landmark, int) or landmark >= len(made):
            raise UsageError(f"when editing a set, give {name}=ID, with an id from 0 to {len(made) - 1}")
        made = made.with_targets(Target(name, made.image_to_model[landmark], tuple(made.shapes[landmark].tolist())))
    return made
