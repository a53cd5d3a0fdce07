"""`usqg locate`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from USQualityGuidanceLib.cli.output_options import add_overwrite
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import POSES
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.storage import DEFAULT_SET
from USQualityGuidanceLib.io.fingerprints import file_fingerprint, fingerprint
from USQualityGuidanceLib.io.poses import write_poses
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.tables import write_table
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


def run(args: argparse.Namespace) -> int:
    recording = open_recording(args.path, fps=args.fps, config=args.config)
    locator, info = open_locator(args.landmarks, args.model), recording.info
    target = None if args.target is None else locator.landmarks.target(args.target)
    origin = {
        "recording": fingerprint(recording),
        "landmark set": [locator.landmarks.stamp, locator.landmarks.image_to_model],
        "calibration": file_fingerprint(args.config),
    }
    output = Output(args.out, POSES, origin, overwrite=args.overwrite)
    states: Counter[State] = Counter()
    advice = []

    def noted(poses: Iterator[PoseEstimate]) -> Iterator[PoseEstimate]:
        for pose in poses:
            states[pose.state] += 1
            if target is not None and pose.image_to_model is not None:
                way = directions_to(target, pose.image_to_model, (info.height, info.width))
                advice.append(
                    (pose.frame, round(way.distance_mm, 1), round(way.angle_deg, 1), way.words, info.simulated)
                )
            yield pose

    with output.writing() as folder, progress_bar() as progress:
        poses = noted(locate_recording(recording, locator, progress))
        write_poses(folder / "poses.csv", poses, simulated=info.simulated or locator.landmarks.simulated)
        if target is not None:
            columns = ("frame", "distance_mm", "angle_deg", "directions", "simulated")
            write_table(folder / "directions.csv", columns, advice)
    print(f"{args.out / 'poses.csv'}: {', '.join(f'{count} {state}' for state, count in states.most_common())}")
    if info.frames > 1 and info.duration_s is None:
        print("The file has no frame times, so each frame was located alone. Give --fps to filter over time.")
    if states[State.UNKNOWN] > states[State.OK]:
        hint = "--landmarks phantom" if info.simulated and args.landmarks == DEFAULT_SET else "`usqg landmarks`"
        print(f"Most frames are unlike the set {locator.landmarks.name}. For other anatomy, use {hint}.")
    return 0
