"""The devices seen on a stream, with their rates."""

from collections import deque
from dataclasses import dataclass, field

from USQualityGuidanceLib.pipeline.live.types import Device

MAX_DEVICES = 64
_QUIET_S = 2.0


def printable(text: str, most: int = 120) -> str:
    """A sender's words, made safe for a terminal and short enough for a label."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])


@dataclass
class _Seen:
    times_s: deque[float] = field(default_factory=lambda: deque(maxlen=60))
    note: str = ""


class DeviceList:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], _Seen] = {}

    def note(self, kind: str, name: str, arrived_s: float, note: str = "") -> None:
        if (kind, name) in self._seen or len(self._seen) < MAX_DEVICES:
            seen = self._seen.setdefault((kind, name), _Seen())
            seen.times_s.append(arrived_s)
            seen.note = note

    def devices(self, now_s: float) -> tuple[Device, ...]:
        found = []
        for (kind, name), seen in self._seen.items():
            span_s = seen.times_s[-1] - seen.times_s[0]
            rate_hz = round((len(seen.times_s) - 1) / span_s) if span_s > 0 else None
            if rate_hz and now_s - seen.times_s[-1] > _QUIET_S:
                rate_hz = 0
            found.append(Device(printable(name), kind, rate_hz, printable(seen.note)))
        return tuple(found)
