"""Where a review's recordings are, and finding them again once they have moved."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.readers import files_of, find_recordings, recording_hash

_UNREADABLE = (OSError, InputError)
_BYTES_HASHED_PER_PLACE_SAVED = 10_000
"""Saving rewrites every place, so a check is saved only if doing it again would take longer."""


@dataclass(frozen=True)
class Place:
    path: str
    relative: str | None
    """From the review folder, for when both move together."""
    size: int | None
    checked_ns: int | None
    """The file's modification time when its content was last found to match."""


def stamp_of(path: Path) -> tuple[int, int] | None:
    """A recording's size and modification time, its detached pixels included. None if it cannot be read."""
    try:
        statuses = [file.stat() for file in files_of(path)]
    except _UNREADABLE:
        return None
    return sum(status.st_size for status in statuses), max(status.st_mtime_ns for status in statuses)


class Locations:
    """Each recording keeps every place where it was seen, since raters may share a folder from different computers."""

    def __init__(self, review_folder: Path) -> None:
        self._folder = review_folder
        self._file = review_folder / "locations.json"
        self._places = self._read()

    def remember(self, paths: Mapping[str, Path], *, checked: bool) -> None:
        """`paths` are by content hash. Those not `checked` are read when they are first needed."""
        self._places = self._read()
        for digest, path in paths.items():
            absolute, (size, modified_ns) = os.path.abspath(path), stamp_of(path) or (None, None)
            others = [old for old in self._places.get(digest, []) if old.path != absolute]
            if checked or len(others) == len(self._places.get(digest, [])):
                place = Place(absolute, self._relative(absolute), size, modified_ns if checked else None)
                self._places[digest] = [place, *others]
        self._write()

    def adopt(self, other: "Locations") -> None:
        self._places = self._read()
        for digest, places in other._places.items():
            own = self._places.setdefault(digest, [])
            own += [place for place in places if place not in own]
        self._write()

    def find(self, digest: str) -> Path | None:
        """A file that still has this content."""
        return self.find_all([digest]).get(digest)

    def find_all(self, digests: Collection[str], progress: Progress = no_progress) -> dict[str, Path]:
        """The files that still have these contents. One that is untouched since it was checked is not read again."""
        found, read, bytes_read = {}, {}, 0
        for number, digest in enumerate(digests):
            progress(number / len(digests), "checking recordings")
            present = [(place, path, stamp) for place, path in self._candidates(digest) if (stamp := stamp_of(path))]
            if untouched := [path for place, path, stamp in present if stamp == (place.size, place.checked_ns)]:
                found[digest] = untouched[0]
                continue
            for path, size in {path: size for _, path, (size, _) in present}.items():
                if _hash_of(path) == digest:
                    found[digest] = read[digest] = path
                    bytes_read += size
                    break
        if bytes_read > _BYTES_HASHED_PER_PLACE_SAVED * len(self._places):
            with contextlib.suppress(OSError):  # A read-only review can still be looked at.
                self.remember(read, checked=True)
        return found

    def search(self, wanted: Collection[str], folder: AnyPath, progress: Progress = no_progress) -> set[str]:
        """Looks for moved or renamed recordings anywhere under `folder`. Returns those still missing."""
        missing = set(wanted) - self.find_all(wanted, progress).keys()
        paths, found = find_recordings(folder) if missing else [], {}
        sizes = {place.size for digest in missing for place in self._places.get(digest, [])}
        # A file of a known size is the likelier match, so the rest of a large archive is seldom read.
        paths.sort(key=lambda path: (stamp_of(path) or (0, 0))[0] not in sizes)
        for number, path in enumerate(paths):
            progress(number / len(paths), "looking for recordings")
            if (digest := _hash_of(path)) in missing:
                missing.remove(digest)
                found[digest] = path
            if not missing:
                break
        if found:
            self.remember(found, checked=True)
        return missing

    def _candidates(self, digest: str) -> Iterator[tuple[Place, Path]]:
        for place in self._places.get(digest, []):
            yield place, Path(place.path)
            if place.relative is not None:
                yield place, Path(os.path.normpath(self._folder / place.relative))

    def _relative(self, path: str) -> str | None:
        try:
            return Path(os.path.relpath(path, self._folder)).as_posix()
        except ValueError:  # Another Windows drive.
            return None

    def _read(self) -> dict[str, list[Place]]:
        if not self._file.exists():
            return {}
        return documents.REVIEW.read(
            self._file, lambda fields: {key: [Place(**one) for one in own] for key, own in fields["places"].items()}
        )

    def _write(self) -> None:
        documents.REVIEW.write(self._file, {"places": {key: list(map(vars, own)) for key, own in self._places.items()}})


def _hash_of(path: Path) -> str:
    try:
        return recording_hash(path)
    except _UNREADABLE:
        return ""
