"""The kinds of problem with a recording that code acts on."""

from enum import StrEnum


class ProblemKind(StrEnum):
    """Problems are stored as text, in audits, scenes and `usqg info --json`. So each kind is its problems' first words,
    which are part of those formats; what follows them is free to change."""

    UNREADABLE = "unreadable"
    NO_TIMING = "no timing"
    ASSUMED_TIMING = "timing assumed"
    NO_POSES = "no poses"
    NO_POSE_FOR = "no pose for"
    """Some frames only."""

    def saying(self, detail: str) -> str:
        return f"{self} {detail}" if self is ProblemKind.NO_POSE_FOR else f"{self}: {detail}"


TRACKING = (ProblemKind.NO_POSES, ProblemKind.NO_POSE_FOR)
"""These do not bear on quality."""


def kind_of_problem(problem: str) -> ProblemKind | None:
    return next((kind for kind in ProblemKind if problem.startswith(kind)), None)
