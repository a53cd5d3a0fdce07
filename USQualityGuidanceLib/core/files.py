"""Identifying files, and replacing them safely."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from USQualityGuidanceLib.core.types import AnyPath


def content_hash(path: AnyPath) -> str:
    """The file's SHA-256, which stays the same when the file is moved or renamed."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Returns once what was written to the file is on the disk, and would outlive a power cut."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """A temporary path to write to. It takes the place of `path` only if the block finishes."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield temporary
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for files that are to be moved out, deleted afterwards.

    Those of `tempfile` are for their owner alone, and on Windows a file keeps those rights when it leaves.
    """
    folder = parent / f".{uuid.uuid4().hex[:8]}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
