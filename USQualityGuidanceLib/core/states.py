"""Why a clip or a frame has, or lacks, a result."""

from enum import StrEnum


class State(StrEnum):
    OK = "ok"
    BLANK = "blank"
    FROZEN = "frozen"
    TOO_SHORT = "too_short"
    UNTIMED = "untimed"
    DOPPLER = "doppler"
    TRACE = "trace"
    NO_SCAN = "no_scan"
    NO_CONTACT = "no_contact"
    NO_IMAGES = "no_images"
    OTHER_VIEW = "other_view"
    COARSE = "coarse"
    UNKNOWN = "unknown"
    ERROR = "error"
