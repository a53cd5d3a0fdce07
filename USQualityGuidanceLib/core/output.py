"""The one rule for output, which every command, verb and tab writes through.

    recording = open_recording(path)                                             # check the input first
    output = Output(out, POSES, {"recording": fingerprint(recording)}, overwrite=overwrite)  # may refuse
    with output.writing() as folder:                                             # all of it, or none
        write_poses(folder / "poses.csv", poses)

A folder holds one result. A command may repeat its own result there, made from the same input. With `overwrite` it may
also replace one that it made from other input. All else is refused, and files that others put there are never touched.
"""

import errno
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.output_kinds import KINDS, Kind, kinds_shown
from USQualityGuidanceLib.core.staging import Staging, inside
from USQualityGuidanceLib.core.types import AnyPath

type Origin = Mapping[str, object]
"""What a result is made from, under words that a message can use. Values are JSON, and only their digests are kept."""

_CLUTTER = ("thumbs.db", "desktop.ini", "lost+found")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Occupied(UsageError):
    """The place holds something that this command never replaces."""


class NeedsOverwrite(Occupied):
    """The place holds this command's own result, which `overwrite` would replace."""

    def __init__(self, what_is_there: str) -> None:
        super().__init__(what_is_there)
        self.what_is_there = what_is_there

    def __str__(self) -> str:
        return f"{self.what_is_there}. Choose another folder, or replace it with --overwrite"


@dataclass(frozen=True)
class _Record:
    """What a folder holds."""

    kind: str
    origin: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str | None] = field(default_factory=dict)
    """Each one's content hash, where that is known."""


class Output:
    """Making one checks the folder and changes nothing, so make it before the work starts."""

    def __init__(self, out: AnyPath, kind: Kind, origin: Origin | None, *, overwrite: bool = False) -> None:
        """An empty `origin` always counts as the same input, and None never does."""
        self.folder, self.kind, self.overwrite = Path(out), kind, overwrite
        named = {**origin, "release": __version__} if origin else {}
        self._origin = None if origin is None else {label: _digest(value) for label, value in named.items()}
        self._staging = Staging(self.folder, self._suffix)
        self._is_held = False
        self._staging.settle()
        self._earlier_files()

    @property
    def _suffix(self) -> str:
        """Of the record's name and the work folder's, for results that share a folder."""
        return ""

    def require_overwrite(self, why: str) -> None:
        """For a command that knows better than its origin whether something would be lost."""
        if not self.overwrite:
            raise NeedsOverwrite(f"{self.folder} holds {self.kind.words} {why}")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other jobs out of the folder. Only a job that also writes there as it goes needs to ask for this."""
        if self._is_held:
            yield
            return
        try:
            with self._staging.held():
                self._is_held = True
                yield
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            cause = f"the results do not fit ({error.strerror}). Earlier ones are as they were"
            raise InputError(self.folder, cause) from error
        finally:
            self._is_held = False

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """An empty folder to write to. If the block finishes, its files take the place of the earlier result."""
        with self.held():
            new, record = self._staging.new, _record_name(self._suffix)
            new.mkdir()
            yield new
            names = sorted({path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()} - {record})
            earlier = self._earlier_files()  # Again, since the work may have taken hours.
            for name in names:
                if name not in earlier and os.path.lexists(self.folder / name):
                    raise Occupied(
                        f"{self.folder} holds {name}, which this command did not write: move it, or choose another "
                        "folder"
                    )
            files = {name: content_hash(new / name) for name in names}
            documents.OUTPUT.write(new / record, asdict(_Record(self.kind.key, self._origin or {}, files)))
            try:
                self._staging.swap(earlier, [*names, record])
            except PermissionError as error:
                cause = f"cannot replace {Path(error.filename or '').name}. Close it if it is open, and run again"
                raise InputError(self.folder, cause) from error

    def _earlier_files(self) -> list[str]:
        """The files of the result that this one would replace. Raises if it may not."""
        blocker = next((path for path in (self.folder, *self.folder.parents) if os.path.lexists(path)), self.folder)
        if os.path.lexists(blocker) and not blocker.is_dir():
            what = "a file" if blocker.exists() else "a link to nowhere"
            raise Occupied(f"{blocker} is {what}, and the results need a folder")
        earlier = _read_record(self.folder, self._suffix) or self._unrecorded()
        if earlier is None:
            return []
        if whole := _result_that_holds(self.folder.resolve()):
            raise Occupied(f"{self.folder} is part of {whole.words}: choose another folder")
        if earlier.kind != self.kind.key:
            words = next((kind.words for kind in KINDS if kind.key == earlier.kind), f"results ({earlier.kind})")
            raise Occupied(f"{self.folder} holds {words}, which this command never replaces: choose another folder")
        if difference := self._difference(earlier):
            if not self.kind.replaceable:
                raise Occupied(
                    f"{self.folder} holds {self.kind.words}, which is never overwritten: choose another folder"
                )
            self.require_overwrite(difference)
        return [name for name in earlier.files if os.path.lexists(self.folder / name)]

    def _difference(self, earlier: _Record) -> str | None:
        """Why writing again would not be a mere repeat."""
        if self._origin is None:
            return "already"
        if self._origin and not earlier.origin:
            return "that does not say what it was made from"
        for label, digest in self._origin.items():
            if earlier.origin.get(label) != digest:
                return f"made from other input (what differs: {label})"
        for name, written in earlier.files.items():
            if written and (self.folder / name).is_file() and content_hash(self.folder / name) != written:
                return f"whose {name} has been edited"
        return None

    def _unrecorded(self) -> _Record | None:
        """What a folder without a record holds: nothing, or a result that is known by its files."""
        shown = kinds_shown(self.folder)
        if self.kind in shown:
            paths = (path for pattern in self.kind.files for path in self.folder.glob(pattern) if path.is_file())
            return _Record(self.kind.key, files=dict.fromkeys(p.relative_to(self.folder).as_posix() for p in paths))
        if shown:
            return _Record(shown[0].key)
        if names := _visible_names(self.folder):
            listed = ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
            raise Occupied(f"{self.folder} holds other files ({listed}): choose a new or empty folder")
        return None


class NamedOutput(Output):
    """A result that is a few named files, in a folder that may hold the user's own files and others of its kind."""

    def __init__(
        self, files: Sequence[Path], kind: Kind, origin: Origin, *, recognised: bool, alone: bool, overwrite: bool
    ) -> None:
        """`recognised` says whether files that are there without a record show this kind. `alone` is for a user who
        named the folder and not the files, which must then be new or empty like any other.
        """
        self._names, self._recognised, self._alone = [file.name for file in files], recognised, alone
        super().__init__(files[0].parent, kind, origin, overwrite=overwrite)

    @property
    def _suffix(self) -> str:
        return f"-{self._names[0]}"

    def _unrecorded(self) -> _Record | None:
        if other := _read_record(self.folder):
            return other
        if shown := kinds_shown(self.folder):
            return _Record(shown[0].key)
        present = [name for name in self._names if os.path.lexists(self.folder / name)]
        if present and not self._recognised:
            raise Occupied(
                f"{self.folder / present[0]} exists, and is not part of {self.kind.words}: choose another name"
            )
        if present:
            return _Record(self.kind.key, files=dict.fromkeys(present))
        return super()._unrecorded() if self._alone else None


def check_single_file(path: AnyPath) -> None:
    """For a table that the user saves under any name: refuses to replace a file of a folder of results."""
    if os.path.exists(path) and (whole := _result_that_holds(Path(path).absolute())):
        raise Occupied(f"{path} is part of {whole.words}: choose another name")


def _result_that_holds(path: Path) -> Kind | None:
    """The result in the parent folder, if this file or folder belongs to it, as a set's model does."""
    if record := _read_record(path.parent):
        is_listed = any(Path(name).parts[0] == path.name for name in record.files)
        return next((kind for kind in KINDS if is_listed and kind.key == record.kind), None)
    for kind in kinds_shown(path.parent):
        is_listed = any(fnmatch(path.name, pattern.partition("/")[0]) for pattern in kind.files)
        if is_listed or (not kind.replaceable and path.is_file()):
            return kind
    return None


def _record_name(suffix: str) -> str:
    return f".usqg-output{suffix}.json"


def _read_record(folder: Path, suffix: str = "") -> _Record | None:
    """None if there is none, or if the user has deleted the result and left only its hidden record."""

    def parse(fields: documents.Fields) -> _Record:
        files = {name: fields["files"][name] for name in inside(folder, fields["files"])}
        return _Record(fields["kind"], dict(fields["origin"]), files)

    path = folder / _record_name(suffix)
    record = documents.OUTPUT.read(path, parse) if path.is_file() else None
    return record if record and any(os.path.lexists(folder / name) for name in record.files) else None


def _visible_names(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(name for name in names if not name.startswith(".") and name.lower() not in _CLUTTER)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()[:16]


def _plain(value: object) -> object:
    """NumPy's numbers and arrays in full, and anything else as it prints."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
