"""What the commands that write results share."""

import argparse


def add_overwrite(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--overwrite", action="store_true", help=f"replace {what} that is there, made from other input")
