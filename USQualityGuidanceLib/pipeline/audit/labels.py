"""Each file's exam, operator, scanner and site: from the manifest, else from DICOM, else from its folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.exams import LABELS
from USQualityGuidanceLib.io.manifest import ManifestRow
from USQualityGuidanceLib.io.readers import kind_of

type Header = Mapping[str, str | None]


def with_labels(files: Sequence[AuditedFile], rows: Sequence[ManifestRow]) -> list[AuditedFile]:
    headers = [_header(Path(file.path)) for file in files]
    spellings: dict[tuple[str, str], str] = {}
    labelled = []
    for file, row, header, exam in zip(files, rows, headers, _exams(rows, headers), strict=True):
        texts = {label: getattr(row, label) or header.get(label) for label in LABELS}
        operator, scanner, site = (
            text and spellings.setdefault((label, text.casefold()), text) for label, text in texts.items()
        )
        labelled.append(
            replace(file, exam=exam, operator=operator, scanner=scanner, site=site, in_manifest=has_labels(row))
        )
    return labelled


def has_labels(row: ManifestRow) -> bool:
    return any(getattr(row, label) for label in ("subject", "exam", *LABELS))


def _header(path: Path) -> Header:
    with suppress(OSError):
        if kind_of(path) == "dicom":
            from USQualityGuidanceLib.io.formats.dicom_exam import read_dicom_exam

            return vars(read_dicom_exam(path))
    return {}


def _exams(rows: Sequence[ManifestRow], headers: Sequence[Header]) -> list[str]:
    """Studies get serial numbers, since a UID can be looked up in the hospital's archive."""
    folders = [Path(os.path.abspath(row.path)).parent for row in rows]
    subjects: dict[Path, set[str | None]] = defaultdict(set)
    studies: dict[Path, set[str | None]] = defaultdict(set)
    for folder, row, header in zip(folders, rows, headers, strict=True):
        subjects[folder] |= {row.subject} - {None}
        studies[folder] |= {header.get("study")} - {None}
    folder_names = _shortest_names(set(folders))
    names: dict[tuple[str, object], str] = {}
    serials: dict[str, str] = {}
    taken = {row.exam for row in rows}

    def name(basis: str, key: object, wanted: str) -> str:
        """Exams that are told apart in different ways never share a name."""
        if (basis, key) not in names:
            names[basis, key] = f"{wanted} ({basis})" if wanted in taken else wanted
            taken.add(wanted)
        return names[basis, key]

    def exam(folder: Path, row: ManifestRow, study: str | None) -> str:
        if row.exam:
            return row.exam
        if study is None and len(studies[folder]) == 1:  # A video, or a damaged file, beside one study's files.
            (study,) = studies[folder]
        if study:
            return name("DICOM", study, serials.setdefault(study, f"study-{len(serials) + 1}"))
        if row.subject and len(subjects[folder]) > 1:  # One exam cannot be of two people.
            return name("subject", row.subject, row.subject)
        return name("folder", folder, folder_names[folder])

    return [exam(folder, row, header.get("study")) for folder, row, header in zip(folders, rows, headers, strict=True)]


def _shortest_names(folders: Collection[Path]) -> dict[Path, str]:
    """Each one's name, with as many of its parents as it takes to tell it from the others."""
    endings = Counter(folder.parts[-depth:] for folder in folders for depth in range(1, len(folder.parts) + 1))
    names = {}
    for folder in folders:
        candidates = (folder.parts[-depth:] for depth in range(1, len(folder.parts) + 1))
        names[folder] = Path(*next((own for own in candidates if endings[own] == 1), folder.parts)).as_posix()
    return names
