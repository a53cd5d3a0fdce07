"""Expands patterns such as `*.jpg`, which Windows shells pass on as they were typed."""

import argparse
import glob
import os

_PATH_LISTS = ("paths", "good", "bad", "data", "queries", "others", "expert")
"""The arguments, of any command, that take several files."""


def expand_patterns(args: argparse.Namespace) -> None:
    for name in _PATH_LISTS:
        if isinstance(given := getattr(args, name, None), list):
            setattr(args, name, [type(path)(match) for path in given for match in _matches(str(path))])


def _matches(word: str) -> list[str]:
    """A word that names a file, or that matches none, stays as it is. Only * and ? are special, as on Windows."""
    if os.path.lexists(word) or not {"*", "?"} & set(word):
        return [word]
    return sorted(glob.glob(word.replace("[", "[[]"))) or [word]
