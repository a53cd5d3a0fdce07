"""Where a review's recordings are. This is the only part of a review that holds paths."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.review.documents import read_document, write_document


@dataclass(frozen=True)
class Place:
    path: str
    relative: str | None
    """From the review folder, for when both move together."""
    size: int
    modified_ns: int


class Locations:
    """Each recording keeps every place where it was seen, since raters may share a folder from different computers."""

    def __init__(self, review_folder: Path) -> None:
        self._folder = review_folder
        self._file = review_folder / "locations.json"
        self._places = self._read()

    def remember(self, paths: Mapping[str, Path]) -> None:
        """`paths` are by content hash, which the caller has checked."""
        self._places = self._read()
        for digest, path in paths.items():
            status, absolute = path.stat(), os.path.abspath(path)
            place = Place(absolute, self._relative(absolute), status.st_size, status.st_mtime_ns)
            self._places[digest] = [place, *(old for old in self._places.get(digest, []) if old.path != absolute)]
        self._write()

    def adopt(self, other: "Locations") -> None:
        self._places = self._read()
        for digest, places in other._places.items():
            own = self._places.setdefault(digest, [])
            own += [place for place in places if place not in own]
        self._write()

    def find(self, digest: str) -> Path | None:
        """A file that still has this content. One that seems untouched is not read again."""
        for place, path in self._candidates(digest):
            with contextlib.suppress(OSError):
                status = path.stat()
                if (status.st_size, status.st_mtime_ns) == (place.size, place.modified_ns):
                    return path
        for place, path in self._candidates(digest):
            with contextlib.suppress(OSError):
                if path.stat().st_size == place.size and content_hash(path) == digest:
                    with contextlib.suppress(OSError):  # A read-only review can still be looked at.
                        self.remember({digest: path})
                    return path
        return None

    def search(self, wanted: Collection[str], folder: AnyPath, progress: Progress = no_progress) -> set[str]:
        """Looks for moved or renamed recordings anywhere under `folder`. Returns those still missing."""
        missing = {digest for digest in wanted if self.find(digest) is None}
        by_size = defaultdict(set)
        for digest in missing:
            for place in self._places.get(digest, []):
                by_size[place.size].add(digest)
        found: dict[str, Path] = {}
        for path in files_under(Path(folder)):
            if len(found) == len(missing):
                break
            progress(len(found) / len(missing), "looking for recordings")
            with contextlib.suppress(OSError):
                if by_size[path.stat().st_size] - found.keys() and (digest := content_hash(path)) in missing:
                    found[digest] = path
        if found:
            self.remember(found)
        return missing - found.keys()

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
        return read_document(
            self._file, lambda fields: {key: [Place(**one) for one in own] for key, own in fields["places"].items()}
        )

    def _write(self) -> None:
        write_document(self._file, {"places": {key: list(map(asdict, own)) for key, own in self._places.items()}})


def files_under(folder: Path) -> Iterable[Path]:
    return filter(Path.is_file, folder.rglob("*")) if folder.is_dir() else [folder]
