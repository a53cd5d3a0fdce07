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
from USQualityGuidanceLib.core.planes import STANDARD_PLANES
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


def _audit_with_exams(fields: Fields) -> Fields:
    """Version 1 knew no exams or planes, and took labels from a manifest alone."""

    def in_manifest(file: Fields) -> bool:
        return bool(file["operator"] or file["scanner"]) or not (file["subject"] or "dicom-").startswith("dicom-")

    return fields | {"planes": [], "files": [file | {"in_manifest": in_manifest(file)} for file in fields["files"]]}


def _rating_with_plane(fields: Fields) -> Fields:
    """Its review works both out from the queues that it keeps."""
    return {"plane": "", "queue": ""} | fields


def _queue_with_planes(fields: Fields) -> Fields:
    """Version 1 judged every clip as its model's plane, which is known if the model was a shipped one."""
    plane = fields["model"] if fields["model"] in STANDARD_PLANES else ""
    clips = [{"plane": plane, "failed": []} | clip for clip in fields["clips"]]
    return fields | {"clips": clips, "selection": "flagged", "names_planes": False}


def _checklist_by_plane(fields: Fields) -> Fields:
    return {"planes": {"": fields["criteria"]}}


AUDIT = Format("an audit's record", (_audit_with_exams,))
BUNDLE = Format("a bundle's metadata", (lambda stored: stored | {"reads_whole_frame": True},))
DEMO = Format("the demo's mark")
EXAMPLE_INDEX = Format("a model's list of examples")
LANDMARK_SET = Format("a landmark set")
LIVE_SUMMARY = Format("the summary of a live run")
OUTPUT = Format("the record of a folder of results")
PEERS = Format("the mark of the benchmark's work folder")
RATING = Format("a rater's action", (_rating_with_plane,))
REVIEW = Format("a file of a review")
REVIEW_CHECKLIST = Format("a review's checklist", (_checklist_by_plane,))
REVIEW_QUEUE = Format("a review's queue", (_queue_with_planes,))
SCENE_RECORD = Format("a recording in a scene")
