"""What an audit is to score: its files, what the manifest says of each, and which are copies of others."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.manifest import ManifestRow, is_manifest, read_manifest
from USQualityGuidanceLib.io.readers import files_of, find_recordings

type Stretch = tuple[int, int | None]
"""The frames `start <= index < stop`. None is the end."""

WHOLE: tuple[Stretch, ...] = ((0, None),)
_LABELS = ("subject", "operator", "scanner", "exam", "site", "fps")
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Entry:
    row: ManifestRow
    stamps: tuple[tuple[int, int], ...]
    """Size and modification time of each file of the recording; empty if it cannot be found."""
    unlisted: bool = False
    """Whether there is a manifest, and it lacks this file."""
    stretches: tuple[Stretch, ...] = WHOLE
    """The manifest's frame ranges, in order and apart."""

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.stamps)


def list_entries(paths: Sequence[AnyPath], manifest: AnyPath | None, fps: float | None) -> list[Entry]:
    """With no `paths`, the manifest's own files. A manifest may also stand among `paths`, and then adds its files."""
    listed: dict[str, list[ManifestRow]] = {}
    files: list[Path] = []
    for path in paths or ([manifest] if manifest else []):
        if path is manifest or (is_manifest(path) and Path(path).suffix.lower() != ".txt"):
            files += _add_manifest(listed, path)
        else:
            files += find_recordings(path, unread=True)
    if manifest and paths:
        _add_manifest(listed, manifest)
    entries: dict[str, Entry] = {}
    for file in files:
        if (absolute := os.path.abspath(file)) not in entries:
            rows = listed.get(_identity(file), []) if listed else []
            row = rows[-1] if rows else None
            known = replace(row, path=file, fps=row.fps or fps) if row else ManifestRow(file, fps=fps)
            entries[absolute] = Entry(known, _stamps(file), bool(listed) and row is None, _joined(rows) or WHOLE)
    if not entries:
        raise UsageError(f"no recordings in {', '.join(map(str, paths))}" if paths else "give a path or a manifest")
    if not any(os.path.lexists(entry.row.path) for entry in entries.values()):
        raise InputError(files[0], "no such file or folder")
    if manifest and all(entry.unlisted for entry in entries.values()):
        raise UsageError(f"{manifest}: lists none of these recordings; its paths start from its own folder")
    return list(entries.values())


def find_originals(entries: Sequence[Entry], hash_of: Callable[[int], str]) -> list[int]:
    """For each entry, the first with the same content, rate and frame ranges. Only likely copies are read in full."""

    def outline(index: int) -> object:
        return entries[index].size, entries[index].row.fps, entries[index].stretches

    def head(index: int) -> int:
        with entries[index].row.path.open("rb") as file:
            return hash(file.read(_HEAD_BYTES))

    groups = [[index for index, entry in enumerate(entries) if entry.size]]
    for likeness in (outline, head, hash_of):
        groups = [alike for group in groups for alike in _split(group, likeness)]
    originals = {index: group[0] for group in groups for index in group}
    return [originals.get(index, index) for index in range(len(entries))]


def _split(indices: Iterable[int], likeness: Callable[[int], object]) -> list[list[int]]:
    groups = defaultdict(list)
    for index in indices:
        with contextlib.suppress(OSError, InputError):  # Scoring it will say what is wrong.
            groups[likeness(index)].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _add_manifest(listed: dict[str, list[ManifestRow]], manifest: AnyPath) -> list[Path]:
    """A file may have several rows, one for each range of frames, but they must agree about it.

    Its last row in `listed` has the labels of them all.
    """
    rows = read_manifest(manifest, unread=True)
    for row in rows:
        own = listed.setdefault(_identity(row.path), [])
        earlier = own[-1] if own else row
        for label in _LABELS:
            values = {getattr(earlier, label), getattr(row, label)} - {None}
            if len(values) > 1:
                raise InputError(
                    manifest, f"gives {row.path} more than one {label}: {', '.join(sorted(map(str, values)))}"
                )
        own.append(replace(row, **{label: getattr(earlier, label) or getattr(row, label) for label in _LABELS}))
    return [row.path for row in rows]


def _joined(rows: Iterable[ManifestRow]) -> tuple[Stretch, ...]:
    """Ranges that overlap become one, so that no clip is counted twice."""
    stretches: list[Stretch] = []
    for row in sorted(rows, key=lambda row: row.start):
        if not stretches or (stretches[-1][1] is not None and row.start >= stretches[-1][1]):
            stretches.append((row.start, row.stop))
        else:
            start, stop = stretches[-1]
            stretches[-1] = start, None if stop is None or row.stop is None else max(stop, row.stop)
    return tuple(stretches)


def _identity(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))


def _stamps(path: Path) -> tuple[tuple[int, int], ...]:
    try:
        return tuple((status.st_size, status.st_mtime_ns) for status in map(os.stat, files_of(path)))
    except (OSError, ValueError, InputError):
        return ()
