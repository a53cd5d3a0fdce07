"""The versioned JSON that users store. Every such file is read, written and migrated here.

When a format's meaning changes, add a function to its `migrations` at the foot of this file. That raises its version.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import AnyPath

type Fields = dict[str, Any]

VERSION_FIELD = "format_version"


@dataclass(frozen=True)
class Format:
    name: str
    """For messages, such as "a landmark set"."""
    migrations: tuple[Callable[[Fields], Fields], ...] = ()
    """The first turns the fields of version 1 into those of version 2, and so on."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def stamped(self, fields: Mapping[str, Any]) -> Fields:
        return {VERSION_FIELD: self.version} | {name: value for name, value in fields.items() if name != VERSION_FIELD}

    def migrated(self, stored: Any, source: AnyPath) -> Fields:
        """The fields as today's version has them. `source` is what an error names."""
        version = stored.get(VERSION_FIELD) if isinstance(stored, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError(f"it has no {VERSION_FIELD}")
        if version > self.version:
            raise InputError(source, f"is {self.name} in format {version}, which needs a newer USQualityGuidance")
        for migrate in self.migrations[version - 1 :]:
            stored = migrate(stored)
        return self.stamped(stored)

    def read[Parsed](self, path: Path, parse: Callable[[Fields], Parsed]) -> Parsed:
        """What `parse` makes of the migrated fields. Whatever it stumbles over is reported as damage to the file."""
        try:
            return parse(self.migrated(json.loads(path.read_bytes()), path))
        except KeyError as error:
            raise InputError(path, f"is damaged: the field {error} is missing") from error
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(path, f"is damaged, or is not {self.name} ({error})") from error

    def write(self, path: Path, fields: Mapping[str, Any], *, durable: bool = True) -> None:
        """Replaces the file whole. A `durable` one is on the disk when this returns, and outlives a power cut."""
        text = json.dumps(self.stamped(fields), indent=1, ensure_ascii=False) + "\n"
        # A file name that is not valid Unicode is written as a JSON escape, which reads back as the same name.
        with replacing(path) as temporary, temporary.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(file.fileno())


AUDIT = Format("an audit's record")
BUNDLE = Format("a bundle's metadata", (lambda stored: stored | {"reads_whole_frame": True},))
DEMO = Format("the demo's mark")
EXAMPLE_INDEX = Format("a model's list of examples")
LANDMARK_SET = Format("a landmark set")
LIVE_SUMMARY = Format("the summary of a live run")
OUTPUT = Format("the record of a folder of results")
PEERS = Format("the mark of the benchmark's work folder")
RATING = Format("a rater's action")
REVIEW = Format("a file of a review")
SCENE_RECORD = Format("a recording in a scene")
