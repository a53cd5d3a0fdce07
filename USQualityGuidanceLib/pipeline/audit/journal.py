"""The files that an audit has scored so far, so that it can resume. Each is one line, appended as it finishes."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Self

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.scores import COLUMNS
from USQualityGuidanceLib.pipeline.audit.job import Job, Outcome

JOURNAL = ".audit-journal"
_FORMAT_VERSION = 2
_FIRST, _LAST, _STATE, _MODEL = map(COLUMNS[1:].index, ("first_frame", "last_frame", "state", "model"))
"""A clip's cells, which every release has in the same places."""
_WITHHELD = "withheld"


def journal_key(job: Job, stamps: Iterable[tuple[int, int]]) -> str:
    """Changes with the file's size and time, the model, the rate and the release, so nothing stale is reused."""
    layout = [COLUMNS, [field.name for field in fields(Outcome)]]
    described = json.dumps([_FORMAT_VERSION, __version__, layout, astuple(job), list(stamps)])
    return f"{hashlib.sha256(described.encode()).hexdigest()}:{job.model_digest}"


@dataclass(frozen=True)
class Scored:
    """What a line of any release says of its file."""

    path: str
    model_digest: str | None
    """Release 0.1.0 kept only the model's name."""
    model: str | None
    content_hash: str | None
    clips: tuple[tuple[int, int], ...] = ()
    """The first and last frame of each that has a score."""


class Journal:
    """Only each line's place is held in memory. A line is "key checksum outcome"; a damaged one is ignored."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self._is_new = not self._path.exists()
        self._file = self._path.open("a+b")
        self._places: dict[str, int] = {}
        self._file.seek(0)
        place, line = 0, b"\n"
        for line in self._file:
            key, checksum, text = (*line.split(b" ", 2), b"", b"")[:3]
            if checksum == _checksum(text):
                self._places[key.decode(errors="replace")] = place
            place += len(line)
        self._is_cut = not line.endswith(b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._file.close()
        finally:
            if self._is_new and not self._places:
                self._path.unlink()

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> Outcome:
        """Its `patient` says only whether the file has one."""
        return Outcome.from_json(self._line(key).split(b" ", 2)[2])

    def others(self, keys: Iterable[str]) -> Iterator[Scored]:
        """The files that were scored under any other key."""
        wanted = set(keys)
        for key in self._places:
            if key not in wanted:
                outcome = json.loads(self._line(key).split(b" ", 2)[2])
                model = outcome["clips"][0][_MODEL] if outcome["clips"] else None
                clips = tuple((clip[_FIRST], clip[_LAST]) for clip in outcome["clips"] if clip[_STATE] == State.OK)
                digest = key.partition(":")[2] or None
                yield Scored(outcome["info"]["source"], digest, model, outcome["content_hash"], clips)

    def add(self, key: str, outcome: Outcome) -> None:
        text = replace(outcome, patient=outcome.patient and _WITHHELD).to_json().encode() + b"\n"
        line = b" ".join([key.encode(), _checksum(text), text])
        self._file.seek(0, os.SEEK_END)
        self._file.write(b"\n" + line if self._is_cut else line)
        self._is_cut = False
        self._file.flush()
        self._places[key] = self._file.tell() - len(line)

    def close_keeping(self, keys: Iterable[str]) -> None:
        """Drops what other runs left, so that the journal does not grow with each one."""
        kept = self._places.keys() & set(keys)
        if len(kept) < len(self._places):
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                file.writelines(map(self._line, kept))
                self._file.close()  # Windows cannot replace an open file.

    def _line(self, key: str) -> bytes:
        self._file.seek(self._places[key])
        return self._file.readline()


def _checksum(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest()[:16].encode()
