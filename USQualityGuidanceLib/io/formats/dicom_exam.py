"""What a DICOM header says of the exam. It reads nothing of the patient."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.multival import MultiValue

_KEYWORDS = (
    "StudyInstanceUID",
    "OperatorsName",
    "Manufacturer",
    "ManufacturerModelName",
    "StationName",
    "DeviceSerialNumber",
    "InstitutionName",
)
_PLACEHOLDERS = ("anonymous", "anonymized", "anonymised", "anon", "removed", "unknown", "none", "n/a")


@dataclass(frozen=True)
class DicomExam:
    study: str | None = None
    """Its UID, which leads to the patient: never write it to results."""
    operator: str | None = None
    scanner: str | None = None
    site: str | None = None


def read_dicom_exam(path: Path) -> DicomExam:
    """All None for a damaged header, which scoring the file reports."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They quote values, which can be names.
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(_KEYWORDS))
            study, operator, maker, model, station, serial, site = (_text(header.get(word)) for word in _KEYWORDS)
    except Exception:  # Damage raises errors of many kinds.
        return DicomExam()
    # Two scanners of one model are two scanners.
    unit = station or serial
    scanner = " ".join(filter(None, [model or maker, unit and f"({unit})"]))
    return DicomExam(study or None, operator or None, scanner or None, site or None)


def _text(value: object) -> str:
    """The first of several values, with a name's parts separated by spaces."""
    if isinstance(value, MultiValue):
        value = value[0] if value else None
    text = " ".join(str(value or "").replace("^", " ").split())
    return "" if text.lower() in _PLACEHOLDERS else text
