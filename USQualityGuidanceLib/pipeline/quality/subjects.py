"""Which recordings show the same subject."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

MANIFEST = "the manifest"
DICOM = "the DICOM patient"
FOLDER = "sub-folders"
FILE = "files (no manifest, DICOM patient or sub-folder tells them apart, so each file counts as one subject)"


@dataclass(frozen=True)
class Subject:
    key: str
    """Equal for one subject's recordings. It may hold a name or a path: never write it to results."""
    basis: str


def assign_subjects(
    paths: Sequence[Path], stated: Sequence[str | None], patients: Sequence[str | None]
) -> list[Subject]:
    """For each path: the subject `stated` in a manifest, else its DICOM patient, else its sub-folder, else the file.

    Sub-folders are the first level below the folder that holds all the paths.
    """
    absolute = [Path(os.path.abspath(path)) for path in paths]
    levels = zip(*(path.parent.parts for path in absolute), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    folders = [str(Path(*path.parts[: depth + 1])) if len(path.parts) > depth + 1 else None for path in absolute]
    # Anonymisers often give every patient one ID, which then says less than the folders do.
    anonymised = len(set(patients) - {None}) == 1 and len({f for f, p in zip(folders, patients, strict=True) if p}) > 1
    subjects = []
    for path, given, patient, folder in zip(absolute, stated, patients, folders, strict=True):
        choices = ((given, MANIFEST), (None if anonymised else patient, DICOM), (folder, FOLDER), (str(path), FILE))
        subjects.append(next(Subject(f"{basis}: {key}", basis) for key, basis in choices if key))
    return subjects
