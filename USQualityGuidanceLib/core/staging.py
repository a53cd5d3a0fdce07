"""Replaces several files of a folder as one step.

New files are written to a hidden work folder. Once all are on the disk, a plan of the swap is saved there, the old
files move out and the new ones move in. Before the plan exists, nothing has changed. After it, whoever opens the folder
next finishes the swap, so a kill at any moment leaves the old result or the new.
"""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.files import sync
from USQualityGuidanceLib.core.types import AnyPath

WORK = ".usqg-unfinished"
_SWAP_WAIT_S = 5.0


class Busy(UsageError):
    """Another job is writing there."""


class Staging:
    def __init__(self, folder: Path, name: str = "") -> None:
        """`name` keeps apart results that share a folder."""
        self._folder = folder
        self._work = folder / f"{WORK}{name}"
        self._lock, self._plan, self._old = self._work / "lock", self._work / "plan.json", self._work / "old"
        self.new = self._work / "new"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other writers out, and leaves nothing behind: not even the folder, if it is new and stays empty."""
        created = [path for path in (self._work, *self._work.parents) if not path.exists()]
        lock = self._take_lock()
        try:
            self._recover()
            yield
        finally:
            with lock:
                self._recover()
                if sys.platform == "win32":
                    lock.close()  # Windows cannot delete an open file, which also keeps the next writer's lock safe.
                with suppress(OSError):
                    self._lock.unlink()
            for path in created or [self._work]:
                with suppress(OSError):
                    path.rmdir()

    def swap(self, old: Iterable[str], new: Sequence[str]) -> None:
        """Removes the files `old`, and moves in the files `new`. If one cannot be moved, all go back."""
        for name in new:
            sync(self.new / name)
        present = [name for name in dict.fromkeys([*old, *new]) if os.path.lexists(self._folder / name)]
        documents.OUTPUT.write(self._plan, {"old": present, "new": list(new)})
        self._follow_plan()

    def settle(self) -> None:
        """Finishes a swap that was cut short, or waits for one that is under way."""
        deadline = time.monotonic() + _SWAP_WAIT_S
        while os.path.exists(self._plan):
            try:
                with self.held():
                    return
            except Busy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _recover(self) -> None:
        if self._plan.exists():
            self._follow_plan()
        for path in (self.new, self._old):
            shutil.rmtree(path, ignore_errors=True)
        for path in self._work.glob("*.json"):
            path.unlink()

    def _follow_plan(self) -> None:
        """Each move is made only if it is still to do, so this can be stopped and started again at any point."""
        old, new = documents.OUTPUT.read(
            self._plan, lambda plan: (inside(self._folder, plan["old"]), inside(self._folder, plan["new"]))
        )
        try:
            for name in old:
                if not os.path.lexists(self._old / name):
                    _move(self._folder / name, self._old / name)
            for name in new:
                _move(self.new / name, self._folder / name)
        except OSError:
            for name in new:
                if not os.path.lexists(self.new / name):
                    _move(self._folder / name, self.new / name)
            for name in old:
                _move(self._old / name, self._folder / name)
            self._plan.unlink()
            self._remove_empty_folders(new)
            raise
        self._plan.unlink()
        self._remove_empty_folders(old)

    def _remove_empty_folders(self, names: Iterable[str]) -> None:
        for name in names:
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (self._folder / parent).rmdir()

    def _take_lock(self) -> BinaryIO:
        """The system releases it when its process ends, however that happens."""
        self._work.mkdir(parents=True, exist_ok=True)
        file = self._lock.open("ab")
        with suppress(FileNotFoundError):
            # The last holder may have deleted the file between our opening it and locking it.
            if _try_lock(file) and os.path.samestat(os.fstat(file.fileno()), self._lock.stat()):
                return file
        file.close()
        raise Busy(f"{self._folder}: another job is writing here. Wait for it to end, or choose another folder")


def settle(folder: AnyPath) -> None:
    """Call this before reading a folder of results."""
    Staging(Path(folder)).settle()


def inside(folder: Path, names: Iterable[str]) -> list[str]:
    """The names, checked not to lead out of the folder: they come from a file that anyone may have written."""
    checked, real = list(names), folder.resolve()
    for name in checked:
        if ".." in Path(name).parts or not (real / name).parent.resolve().is_relative_to(real):
            raise ValueError(f"{name} is outside the folder")
    return checked


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)


def _try_lock(file: BinaryIO) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network drives have no locks, and must still take results.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
