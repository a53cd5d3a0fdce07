"""`summary.json`, and the names of the other files in a live run's folder."""

from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath

SUMMARY, SCORES, POSES, DEBRIEF = "summary.json", "scores.csv", "poses.csv", "debrief.html"
DIRECTIONS = "directions.csv"


def recording_name(part: int) -> str:
    """Parts count from 1. A new one starts when the image changes size, since a PLUS file has one size."""
    return "recording.igs.mhd" if part == 1 else f"recording-{part}.igs.mhd"


@dataclass(frozen=True)
class Part:
    """One recorded file. `scores.csv` counts frames and seconds within it, and `poses.csv` through the whole run."""

    file: str
    first_frame: int
    start_s: float


@dataclass(frozen=True)
class HeldClip:
    """Its frames count within `file`, and its times from the start of the run."""

    file: str
    first_frame: int
    last_frame: int
    start_s: float
    end_s: float
    quality: float
    anomaly: float


@dataclass(frozen=True)
class PlaneRecord:
    """What one plane of the exam took."""

    reached_s: float | None = None
    """When it was first ticked off, from the run's first frame."""
    search_s: float = 0.0
    """How long it was looked for until then, or in vain: from when the plane before it was let go or skipped."""
    path_length_mm: float | None = None
    """The tracked probe's, during that search."""
    held_s: float = 0.0
    """In all holds that were long enough to count, each from the end of its first good clip."""
    best: HeldClip | None = None
    """Of those holds."""
    missed_s: dict[str, float] = field(default_factory=dict)
    """For how long the clips judged as this plane missed each criterion."""
    skipped: bool = False
    repeats: int = 0


@dataclass(frozen=True)
class LiveSummary:
    frames_received: int = 0
    frames_dropped: int = 0
    """Frames whose pose, or the clip that they completed, there was no time for."""
    latency_ms_p99: float | None = None
    reconnects: int = 0
    latency_ms_p50: float | None = None
    latency_ms_max: float | None = None
    frames_recorded: int = 0
    frames_tracked: int = 0
    frames_located: int = 0
    """Frames with a pose from the image."""
    clips: int = 0
    bad_messages: int = 0
    duration_s: float = 0.0
    time_to_plane_s: float | None = None
    """When the first clip ended that was scored and not flagged."""
    time_to_target_s: float | None = None
    """When guidance first found the probe on `target`."""
    path_length_mm: float | None = None
    path_from: str = ""
    """"tracker" or "images"."""
    seconds_in_state: dict[str, float] = field(default_factory=dict)
    model: str = ""
    landmarks: str = ""
    target: str = ""
    chain: str = ""
    image_lag_s: float = 0.0
    """How much later the images proved to be than their timestamps said; 0 if no lag was found."""
    picture: str = ""
    """What was last done to the images to read their picture."""
    exam: bool = False
    """Whether guidance was hidden throughout."""
    simulated: bool = False
    recordings: tuple[Part, ...] = ()
    problems: tuple[str, ...] = ()
    finished: bool = False
    """False while the run lasts, and after a crash."""
    trainee: str = ""
    started: str = ""
    """In ISO 8601, with the offset from UTC."""
    planes: dict[str, PlaneRecord] = field(default_factory=dict)
    """In the protocol's order. Empty in a run of release 0.1.0."""


def write_summary(folder: AnyPath, summary: LiveSummary) -> None:
    # Waiting for the disk during a run would hold up the frames behind this.
    documents.LIVE_SUMMARY.write(Path(folder, SUMMARY), asdict(summary), durable=summary.finished)


def read_summary(folder: AnyPath) -> LiveSummary:
    path = Path(folder, SUMMARY)
    if not path.is_file():
        raise InputError(folder, f"holds no {SUMMARY}, so it is not the folder of a live run")
    return documents.LIVE_SUMMARY.read(path, _parse)


def _parse(stored: documents.Fields) -> LiveSummary:
    """A field that an earlier release did not write keeps its default."""
    values = {known.name: stored[known.name] for known in fields(LiveSummary) if known.name in stored}
    values["recordings"] = tuple(Part(**part) for part in stored["recordings"])
    values["problems"] = tuple(stored["problems"])
    values["planes"] = {plane: _parse_plane(record) for plane, record in stored.get("planes", {}).items()}
    values["trainee"] = str(stored.get("trainee") or "").strip()  # Users add or correct it by hand.
    if values.get("started"):
        datetime.fromisoformat(values["started"])
    return LiveSummary(**values)


def _parse_plane(stored: documents.Fields) -> PlaneRecord:
    return replace(PlaneRecord(**stored), best=HeldClip(**stored["best"]) if stored["best"] else None)
