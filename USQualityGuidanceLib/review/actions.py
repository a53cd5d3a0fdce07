"""One thing that a rater did, and its line in a log."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.review.key import ClipKey


class Verdict(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNSURE = "unsure"
    WRONG_PLANE = "wrong_plane"

    @property
    def words(self) -> str:
        return self.replace("_", " ")


class Answer(StrEnum):
    MET = "met"
    NOT_MET = "not_met"
    NOT_APPLICABLE = "not_applicable"


class Role(StrEnum):
    RATER = "rater"
    ADJUDICATOR = "adjudicator"


class Kind(StrEnum):
    VERDICT = "verdict"
    CRITERION = "criterion"
    COMMENT = "comment"
    MARKUP = "markup"
    UNDO = "undo"


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


def _criterion(value: Any) -> tuple[str, Answer | None]:
    criterion, answer = value
    return _text(criterion), None if answer is None else Answer(answer)


def _markup(value: Any) -> tuple[int, tuple[tuple[float, float], ...]]:
    frame, points = value
    pixels = tuple((float(column), float(row)) for column, row in points)
    if not all(math.isfinite(column + row) for column, row in pixels):
        raise ValueError("a point is not a number")
    return int(frame), pixels


_VALUE_OF: dict[Kind, Callable[[Any], Any]] = {
    Kind.VERDICT: Verdict,
    Kind.CRITERION: _criterion,
    Kind.COMMENT: _text,
    Kind.MARKUP: _markup,
    Kind.UNDO: _text,
}


@dataclass(frozen=True)
class Action:
    id: str
    time_us: int
    """Unix time, moved on where needed so that it follows every action that its writer had seen."""
    rater: str
    role: Role
    clip: ClipKey
    kind: Kind
    value: Any
    """A verdict; (criterion, answer or None); the comment; (frame, its points); or the id of the action undone."""
    blind: bool = True
    """Whether the model's score and the file's name were hidden."""
    queue: str = ""
    """The id of the queue that showed the clip."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _VALUE_OF[self.kind](self.value))

    def to_line(self) -> bytes:
        fields = documents.RATING.stamped(vars(self) | vars(self.clip))
        del fields["clip"]
        return json.dumps(fields).encode("ascii")

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Action":
        clip = ClipKey(fields["recording"], fields["first_frame"], fields["last_frame"], fields["plane"])
        rater, role, kind = rater_name(_text(fields["rater"])), Role(fields["role"]), Kind(fields["kind"])
        time_us, blind, queue = int(fields["time_us"]), fields["blind"] is True, _text(fields["queue"])
        return cls(_text(fields["id"]), time_us, rater, role, clip, kind, fields["value"], blind, queue)


def rater_name(typed: str) -> str:
    """One rater, whatever the letter case and spacing in which the name was typed."""
    name = " ".join(unicodedata.normalize("NFKC", typed).casefold().split())
    if not name:
        raise UsageError("a rater needs a name or initials")
    return name


def log_filename(rater: str) -> str:
    """Legal on every system, and different for names that differ only in what a file name cannot hold."""
    readable = re.sub(r"[^a-z0-9]+", "-", rater).strip("-")[:32] or "rater"
    return f"{readable}-{hashlib.sha256(rater.encode()).hexdigest()[:8]}.jsonl"
