"""`usqg gaze`."""

import argparse

from USQualityGuidanceLib.cli.common.output_options import add_overwrite
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.quality.gaze_overlay import overlay_gaze


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", metavar="RECORDING")
    parser.add_argument("export", metavar="EXPORT", help="from Tobii or Pupil, or a table of time_s, x and y")
    parser.add_argument("--out", required=True, metavar="DIR", help="for the overlay and each frame's gaze point")
    add_overwrite(parser, "an overlay")
    parser.add_argument(
        "--offset", type=float, metavar="S", help="the export's time at the recording's first frame (default: 0)"
    )
    parser.add_argument(
        "--rect",
        nargs="+",
        metavar="N",
        help="the picture's LEFT TOP WIDTH HEIGHT on the screen, then optionally the screen's width and height "
        "(default: it fills the screen)",
    )
    parser.add_argument("--fps", type=float, metavar="N", help="frames a second, for a recording with no timing")


def run(args: argparse.Namespace) -> int:
    rect = " ".join(args.rect) if args.rect else None
    with progress_bar() as progress:
        check = overlay_gaze(
            args.recording,
            args.export,
            args.out,
            offset_s=args.offset,
            rect=rect,
            fps=args.fps,
            overwrite=args.overwrite,
            progress=progress,
        )
    samples = check.gaze.samples
    times_s = samples.times_s
    print(f"{samples.tracker}: {len(times_s):,} samples from {times_s[0]:.3f} to {times_s[-1]:.3f} s")
    print(*samples.notes, f"{check.frames_with_gaze:,} of {check.frames:,} frames have gaze", *check.files, sep="\n")
    return 0
