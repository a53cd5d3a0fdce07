"""What the commands that read pictures share."""

import argparse

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.layout import FLIPS, Box


def add_crop_and_flip(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--crop", type=_crop, metavar="L,T,W,H", help="where the ultrasound is, in pixels (default: it is found)"
    )
    parser.add_argument(
        "--flip", type=str.lower, choices=FLIPS, help="the flip that puts the probe at the top (default: it is found)"
    )


def _crop(text: str) -> Box:
    try:
        return Box.parse(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
