"""The append-only files that hold the ratings, one for each rater."""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.review.actions import Action, log_filename

LARGEST_LOG_BYTES = 256 * 2**20
"""About 900,000 actions."""

_ACTION_START = re.compile(rb'(?=\{"format_version")')


@dataclass(frozen=True)
class Log:
    actions: tuple[Action, ...]
    """Each once, oldest first."""
    problems: tuple[str, ...]


def append_actions(folder: Path, actions: Iterable[Action]) -> None:
    """Returns once the actions are on the disk."""
    lines: dict[str, list[bytes]] = defaultdict(list)
    for action in actions:
        lines[log_filename(action.rater)].append(action.to_line() + b"\n")
    folder.mkdir(exist_ok=True)
    for filename, own in lines.items():
        is_new = not (folder / filename).exists()
        with open(folder / filename, "a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            line_break = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(line_break + b"".join(own))
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            _sync_names(folder)
            _sync_names(folder.parent)


def log_files(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS writes one beside each file on a memory stick."""
    return sorted(path for path in folder.glob("*.jsonl") if not path.name.startswith("."))


def read_log(paths: Iterable[Path]) -> Log:
    actions: dict[str, Action] = {}
    problems = []
    for path in paths:
        if path.stat().st_size > LARGEST_LOG_BYTES:
            raise InputError(path, f"too large for a rater's file (over {LARGEST_LOG_BYTES // 2**20} MB)")
        unreadable = []
        for number, line in _entries(path):
            try:
                action = Action.from_fields(documents.RATING.migrated(json.loads(line), path))
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError, UsageError):
                unreadable.append(number)
            else:
                actions.setdefault(action.id, action)
        if unreadable:
            problems.append(f"{path}: {len(unreadable)} unfinished or damaged line(s), first at line {unreadable[0]}")
    return Log(tuple(sorted(actions.values(), key=lambda action: (action.time_us, action.id))), tuple(problems))


def _entries(path: Path) -> Iterator[tuple[int, bytes]]:
    """With their line numbers. If one of two writers is killed, the other's line can run on from its unfinished one."""
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        for entry in _ACTION_START.split(line):
            if entry.strip():
                yield number, entry


def _sync_names(folder: Path) -> None:
    """A new file outlives a power cut only once its folder is flushed too, where the system allows that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
