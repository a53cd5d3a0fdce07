"""A user's table of recordings: whose each is, who scanned it, and which part to learn from."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.readers import find_recordings
from USQualityGuidanceLib.io.tables import Row, column_key, open_table

SUFFIXES = (".csv", ".tsv", ".txt")

_NAMES = {
    "path": ("path", "file", "filepath", "filename", "source", "recording"),
    "subject": ("subject", "subject id", "patient", "patient id", "participant"),
    "first_frame": ("first frame", "start frame"),
    "last_frame": ("last frame", "end frame"),
    "frame_range": ("frame range",),
    "gaze": ("gaze", "gaze path", "gaze file"),
    "gaze_offset_s": ("gaze offset s", "gaze offset"),
    "gaze_rect": ("gaze rect",),
    "operator": ("operator", "sonographer"),
    "scanner": ("scanner", "machine"),
    "exam": ("exam", "exam id", "examination", "study", "study id"),
    "site": ("site", "hospital", "centre", "center", "institution"),
    "fps": ("fps", "frame rate"),
}
_RANGE = re.compile(r"(\d{1,9})\s*(?:-|\N{EN DASH}|\.\.|to|\s)\s*(\d{1,9})")


@dataclass(frozen=True)
class ManifestRow:
    """An empty cell is None."""

    path: Path
    subject: str | None = None
    first_frame: int | None = None
    last_frame: int | None = None
    """Inclusive."""
    gaze: Path | None = None
    operator: str | None = None
    scanner: str | None = None
    fps: float | None = None
    gaze_offset_s: float | None = None
    gaze_rect: str | None = None
    """Left, top, width and height of the image on the screen."""
    exam: str | None = None
    site: str | None = None
    other: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The remaining columns, by `column_key`."""

    @property
    def start(self) -> int:
        return self.first_frame or 0

    @property
    def stop(self) -> int | None:
        return None if self.last_frame is None else self.last_frame + 1


def is_manifest(path: AnyPath) -> bool:
    return Path(path).suffix.lower() in SUFFIXES and not Path(path).is_dir()


def read_manifest(path: AnyPath, *, unread: bool = False) -> list[ManifestRow]:
    """Paths are relative to the manifest, and a folder gives a row for each recording in it.

    A row's file may be missing: opening it says so. Labels that differ in letter case alone get one spelling.
    `unread` is that of `find_recordings`.
    """
    folder = Path(path).parent
    spellings: dict[tuple[str, str], str] = {}
    rows = []
    with open_table(path, lambda keys: any(name in keys for name in _NAMES["path"]), 'a "path" column') as table:
        columns = {name: table.find(*names) for name, names in _NAMES.items()}
        others = {column_key(name): name for name in table.columns if name not in columns.values() and column_key(name)}

        def label(row: Row, name: str) -> str | None:
            text = unicodedata.normalize("NFC", " ".join(row.text(columns[name]).split()))
            return spellings.setdefault((name, unicodedata.normalize("NFKC", text).casefold()), text) or None

        for row in table:
            if not row.text(columns["path"]):
                raise row.error("the path is empty")
            first, last = _frames(row, columns)
            fps, gaze = row.number(columns["fps"]), row.text(columns["gaze"])
            if fps is not None and fps <= 0:
                raise row.error(f"the frame rate must be positive, not {fps:g}")
            entry = ManifestRow(
                path=_resolve(folder, row.text(columns["path"])),
                subject=label(row, "subject"),
                first_frame=first,
                last_frame=last,
                gaze=_resolve(folder, gaze) if gaze else None,
                operator=label(row, "operator"),
                scanner=label(row, "scanner"),
                exam=label(row, "exam"),
                site=label(row, "site"),
                fps=fps,
                gaze_offset_s=row.number(columns["gaze_offset_s"]),
                gaze_rect=row.text(columns["gaze_rect"]) or None,
                other={key: row.text(name) for key, name in others.items()},
            )
            if column_key(row.text(columns["path"])) in ("total", "totals", "sum") and not entry.path.exists():
                raise row.error("is a row of totals, not a recording: remove it")
            rows += [replace(entry, path=file) for file in find_recordings(entry.path, unread=unread) or [entry.path]]
    if not rows:
        raise InputError(path, "lists no recordings")
    return rows


def _frames(row: Row, columns: Mapping[str, str | None]) -> tuple[int | None, int | None]:
    first, last = row.integer(columns["first_frame"]), row.integer(columns["last_frame"])
    if text := row.text(columns["frame_range"]):
        match = _RANGE.fullmatch(text)
        if not match or first is not None or last is not None:
            raise row.error(f'the frame range is "{text[:40]}": write it once, such as 10-50')
        first, last = int(match[1]), int(match[2])
    if (first or 0) < 0 or (last is not None and last < (first or 0)):
        raise row.error(f"frames {first or 0} to {'the end' if last is None else last} are not a range from 0 upwards")
    return first, last


def _resolve(folder: Path, text: str) -> Path:
    """A manifest may have been typed on another system, with its own slashes and accents."""
    portable = text.replace("\\", "/")
    spellings = (text, portable, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    paths = [folder / os.path.expanduser(spelling.replace("\0", "")) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[1])
