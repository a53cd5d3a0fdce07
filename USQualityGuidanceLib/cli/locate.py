"""`usqg locate`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.cli.common.picture_options import add_crop_and_flip
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import POSES
from USQualityGuidanceLib.core.results import PoseEstimate, TrackerProblem
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.storage import DEFAULT_SET
from USQualityGuidanceLib.io.fingerprints import file_fingerprint, fingerprint
from USQualityGuidanceLib.io.overruled import overruled
from USQualityGuidanceLib.io.poses import write_poses
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.pipeline.guidance.direction_table import DIRECTION_COLUMNS, direction_row
from USQualityGuidanceLib.pipeline.guidance.locating import locate_recording, open_locator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a recording")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder for poses.csv")
    add_overwrite(parser, "a table of poses")
    parser.add_argument("--landmarks", default=DEFAULT_SET, metavar="SET", help="head (default), phantom or a folder")
    parser.add_argument("--target", metavar="NAME", help="also write directions.csv, to this plane of the set")
    parser.add_argument("--model", metavar="M", help="where the set's guidance model is, if it has moved")
    parser.add_argument("--fps", type=float, metavar="N", help="frames a second, for files with no timing")
    parser.add_argument("--config", metavar="XML", help="a PLUS configuration with the probe's calibration")
    add_crop_and_flip(parser)


def run(args: argparse.Namespace) -> int:
    recording = overruled(open_recording(args.path, fps=args.fps, config=args.config), args.crop, args.flip)
    locator, info = open_locator(args.landmarks, args.model), recording.info
    target = None if args.target is None else locator.landmarks.target(args.target)
    origin = {
        "recording": fingerprint(recording),
        "landmark set": [locator.landmarks.stamp, locator.landmarks.image_to_model],
        "calibration": file_fingerprint(args.config),
        "crop or flip": [args.crop, args.flip],
    }
    output = Output(args.out, POSES, origin, overwrite=args.overwrite)
    states: Counter[State] = Counter()
    problems: dict[TrackerProblem, int] = {}
    advice = []

    def noted(poses: Iterator[PoseEstimate]) -> Iterator[PoseEstimate]:
        for pose in poses:
            states[pose.state] += 1
            if pose.tracker_problem is not None:
                problems.setdefault(pose.tracker_problem, pose.frame)
            if target is not None and (way := directions_to(target, pose, (info.height, info.width))) is not None:
                advice.append({**direction_row(pose, way), "simulated": info.simulated})
            yield pose

    with output.writing() as folder, progress_bar() as progress:
        poses = noted(locate_recording(recording, locator, progress))
        write_poses(folder / "poses.csv", poses, simulated=info.simulated or locator.landmarks.simulated)
        if target is not None:
            write_table(folder / "directions.csv", DIRECTION_COLUMNS, advice)
    print(f"{args.out / 'poses.csv'}: {', '.join(f'{count} {state}' for state, count in states.most_common())}")
    for problem, frame in problems.items():
        print(f"From frame {frame}, the tracker is not used. {problem.words}.")
    if info.frames > 1 and info.duration_s is None:
        print("The file has no frame times, so each frame was located alone. Give --fps to filter over time.")
    if states[State.UNKNOWN] > states[State.OK]:
        hint = "--landmarks phantom" if info.simulated and args.landmarks == DEFAULT_SET else "`usqg landmarks`"
        print(f"Most frames are unlike the set {locator.landmarks.name}. For other anatomy, use {hint}.")
    return 0
