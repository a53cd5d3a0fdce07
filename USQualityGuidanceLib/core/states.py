"""Why a clip or a frame has, or lacks, a result."""

from enum import StrEnum


class State(StrEnum):
    OK = "ok"
    BLANK = "blank"
    FROZEN = "frozen"
    TOO_SHORT = "too_short"
    UNTIMED = "untimed"
    DOPPLER = "doppler"
    NO_IMAGES = "no_images"
    OTHER_VIEW = "other_view"
    UNKNOWN = "unknown"
    ERROR = "error"
