"""Which clips are rated, in what order, and how many each stands for."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.segments import Segment, merge_windows

DEFAULT_SAMPLE = 50


@dataclass(frozen=True)
class QueueSettings:
    sample: int = DEFAULT_SAMPLE
    """How many unflagged clips to draw."""
    max_flagged: int | None = None
    """Draw this many of the flagged clips, in place of them all."""
    seed: int = 0
    plane: str | None = None
    """Whose criteria replace the checklist. By default an existing checklist stays, and a new one is the model's."""
    magnification_percent: int | None = None


@dataclass(frozen=True)
class QueuedRecording:
    subject: int
    """A number shared by the recordings of one subject. It has no meaning outside its queue."""
    fps: float | None = None
    """The rate that scoring assumed, where the file has no timing."""
    simulated: bool = False
    subject_basis: str = "the queue"
    """What told the subjects apart."""


@dataclass(frozen=True)
class QueuedClip:
    key: ClipKey
    segment: Segment
    sampling_weight: float
    """One over the chance that it had of being queued."""


@dataclass(frozen=True)
class Queue:
    clips: tuple[QueuedClip, ...]
    """In the order in which they are shown, flagged and unflagged mixed."""
    recordings: Mapping[str, QueuedRecording]
    """By content hash."""
    flagged_total: int
    """How many clips there were to draw from, as is `unflagged_total`."""
    unflagged_total: int
    model: str
    """What loads the model that flagged them: a shipped name or a bundle's folder."""
    seed: int

    def count(self, flagged: bool) -> int:
        return sum(clip.segment.flagged == flagged for clip in self.clips)

    def __str__(self) -> str:
        return (
            f"{self.count(True)} of {self.flagged_total} flagged clips, "
            f"and {self.count(False)} of {self.unflagged_total} unflagged ones"
        )

    def to_fields(self) -> dict[str, Any]:
        clips = [
            {"recording": clip.key.recording, **asdict(clip.segment), "sampling_weight": clip.sampling_weight}
            for clip in self.clips
        ]
        recordings = {digest: asdict(recording) for digest, recording in self.recordings.items()}
        return {**vars(self), "recordings": recordings, "clips": clips}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Queue":
        recordings = {digest: QueuedRecording(**own) for digest, own in fields["recordings"].items()}
        clips = []
        for own in map(dict, fields["clips"]):
            key = ClipKey(own.pop("recording"), own["first_frame"], own["last_frame"])
            weight = float(own.pop("sampling_weight"))
            if key.recording not in recordings:
                raise ValueError(f"clip {key} is of a recording that is not listed")
            clips.append(QueuedClip(key, Segment(**own), weight))
        totals = int(fields["flagged_total"]), int(fields["unflagged_total"])
        return cls(tuple(clips), recordings, *totals, str(fields["model"]), int(fields["seed"]))


def build_queue(
    scores: Mapping[str, Iterable[ClipScore]],
    recordings: Mapping[str, QueuedRecording],
    model: str,
    *,
    sample: int = DEFAULT_SAMPLE,
    max_flagged: int | None = None,
    seed: int = 0,
) -> Queue:
    """The flagged clips and a simple random sample of the others. Both mappings are keyed by content hash."""
    if sample < 0:
        raise UsageError(f"the sample of unflagged clips cannot be {sample}: give 0 or more")
    if max_flagged is not None and max_flagged < 1:
        raise UsageError(f"the most flagged clips to queue cannot be {max_flagged}: give 1 or more")
    strata: dict[bool, dict[ClipKey, Segment]] = {True: {}, False: {}}
    for digest, windows in scores.items():
        for segment in merge_windows(windows):
            strata[segment.flagged][ClipKey(digest, segment.first_frame, segment.last_frame)] = segment
    clips = []
    for stratum, most in ((strata[True], max_flagged), (strata[False], sample)):
        drawn = sorted(stratum, key=lambda key: _lot("draw", seed, key))[:most]
        clips += [QueuedClip(key, stratum[key], len(stratum) / len(drawn)) for key in drawn]
    clips.sort(key=lambda clip: _lot("order", seed, clip.key))
    return Queue(tuple(clips), recordings, len(strata[True]), len(strata[False]), model, seed)


def _lot(purpose: str, seed: int, key: ClipKey) -> bytes:
    """A random number tied to the clip: the same on any computer, whatever the paths or the other recordings."""
    return hashlib.sha256(f"{purpose} {seed} {key}".encode()).digest()
