"""Errors whose message is written for the user."""

from USQualityGuidanceLib.core.types import AnyPath


class UsqgError(Exception):
    """Shown as it is, with no traceback. The command exits with status 1."""


class UsageError(UsqgError):
    """A wrong call. The command exits with status 2."""


class InputError(UsqgError):
    """A file that cannot be used, and why."""

    def __init__(self, source: AnyPath, cause: str) -> None:
        super().__init__(str(source), cause)
        self.source = str(source)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class MissingExtraError(UsageError):
    """A feature whose optional dependencies are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the "{extra}" extra. In the project folder, run: pip install ".[{extra}]"')


class Cancelled(UsqgError):
    """The user stopped the job."""
