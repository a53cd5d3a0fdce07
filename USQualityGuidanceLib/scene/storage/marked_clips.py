"""Stretches of a recording that the user has marked as good. They are saved with the scene."""

from typing import Any

from USQualityGuidanceLib.scene.storage.catalogue import record_of, records
from USQualityGuidanceLib.scene.storage.settings import read_value, write_value


def marks_of(sequence: Any) -> list[list[int]]:
    """Each as its first and last frame, in order."""
    return list(read_value(record_of(sequence), "marks", []))


def add_mark(sequence: Any, first: int, last: int) -> None:
    """Marks that overlap become one."""
    merged: list[list[int]] = []
    for start, end in sorted([*marks_of(sequence), [first, last]]):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    write_value(record_of(sequence), "marks", merged)


def remove_mark(sequence: Any, mark: list[int]) -> None:
    write_value(record_of(sequence), "marks", [other for other in marks_of(sequence) if other != mark])


def subject_of(sequence: Any) -> str:
    return str(read_value(record_of(sequence), "subject", ""))


def set_subject(sequence: Any, subject: str) -> None:
    write_value(record_of(sequence), "subject", subject.strip())


def marked_sequences(scene: Any) -> list[Any]:
    return [record.GetNodeReference("images") for record in records(scene) if read_value(record, "marks")]
