"""Which clips are rated, in what order, and how many each stands for."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.segments import Segment, merge_windows

DEFAULT_SAMPLE = 50

type _Clips = dict[ClipKey, Segment]


class Selection(StrEnum):
    """What a queue draws from."""

    FLAGGED = "flagged"
    """Every flagged clip, and a sample of the others."""
    DOUBTFUL = "doubtful"
    """Each exam's best capture of each plane where even that is flagged, and a sample of the other best ones."""
    BEST = "best"
    """Each exam's best capture of each plane."""


@dataclass(frozen=True)
class QueueSettings:
    sample: int = DEFAULT_SAMPLE
    """How many unflagged clips to draw."""
    max_flagged: int | None = None
    """Draw this many of the flagged clips, in place of them all."""
    seed: int = 0
    plane: str | None = None
    """Where the model named planes, the only one to queue. Otherwise, the plane whose criteria become the checklist."""
    magnification_percent: int | None = None
    """Resets the checklists, with this in them."""
    clips: str = Selection.FLAGGED
    """A `Selection`."""

    def __post_init__(self) -> None:
        if self.clips not in Selection:
            raise UsageError(f"cannot queue the {self.clips} clips: choose from {', '.join(Selection)}")


@dataclass(frozen=True)
class QueuedRecording:
    subject: int
    """A number shared by the recordings of one subject. It has no meaning outside its queue."""
    fps: float | None = None
    """The rate that scoring assumed, where the file has no timing."""
    simulated: bool = False
    subject_basis: str = "the queue"
    """What told the subjects apart."""
    crop: str | None = None
    """The user's, under which it was scored, as is `flip`."""
    flip: Flip | None = None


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
    selection: Selection = Selection.FLAGGED
    names_planes: bool = False
    """Whether the model named each clip's plane. If not, it judged them all as its own."""

    @cached_property
    def id(self) -> str:
        """The same wherever the same clips are shown in the same order."""
        shown = "\n".join(f"{clip.key} {clip.key.plane} {clip.segment.flagged}" for clip in self.clips)
        return hashlib.sha256(shown.encode(errors="backslashreplace")).hexdigest()[:16]

    @property
    def planes(self) -> list[str]:
        return sorted({clip.key.plane for clip in self.clips})

    @property
    def only_plane(self) -> str | None:
        """The plane of a model that judges one."""
        return None if self.names_planes or not self.clips else self.clips[0].key.plane

    def count(self, flagged: bool) -> int:
        return sum(clip.segment.flagged == flagged for clip in self.clips)

    def subject_of(self, key: ClipKey) -> object:
        recording = self.recordings.get(key.recording)
        return recording.subject if recording else key.recording

    def __str__(self) -> str:
        what = "clips" if self.selection == Selection.FLAGGED else "best captures"
        return (
            f"{self.count(True)} of {self.flagged_total} flagged {what}, "
            f"and {self.count(False)} of {self.unflagged_total} unflagged ones"
        )

    def to_fields(self) -> dict[str, Any]:
        clips = [
            {**vars(clip.key), **vars(clip.segment), "sampling_weight": clip.sampling_weight} for clip in self.clips
        ]
        return {**asdict(replace(self, clips=())), "clips": clips}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Queue":
        recordings = {digest: QueuedRecording(**own) for digest, own in fields["recordings"].items()}
        clips = []
        for own in map(dict, fields["clips"]):
            key = ClipKey(own.pop("recording"), own["first_frame"], own["last_frame"], own.pop("plane"))
            weight, failed = float(own.pop("sampling_weight")), tuple(own.pop("failed"))
            if key.recording not in recordings:
                raise ValueError(f"clip {key} is of a recording that is not listed")
            clips.append(QueuedClip(key, Segment(**own, failed=failed), weight))
        return cls(
            tuple(clips),
            recordings,
            flagged_total=int(fields["flagged_total"]),
            unflagged_total=int(fields["unflagged_total"]),
            model=str(fields["model"]),
            seed=int(fields["seed"]),
            selection=Selection(fields["selection"]),
            names_planes=fields["names_planes"] is True,
        )


def build_queue(
    scores: Mapping[str, Iterable[ClipScore]],
    recordings: Mapping[str, QueuedRecording],
    model: str,
    *,
    sample: int = DEFAULT_SAMPLE,
    max_flagged: int | None = None,
    seed: int = 0,
    selection: Selection = Selection.FLAGGED,
    names_planes: bool = False,
) -> Queue:
    """The flagged clips, and a random sample of the others in each plane. Both mappings are keyed by content hash."""
    if sample < 0:
        raise UsageError(f"the sample of unflagged clips cannot be {sample}: give 0 or more")
    if max_flagged is not None and max_flagged < 1:
        raise UsageError(f"the most flagged clips to queue cannot be {max_flagged}: give 1 or more")
    flagged: _Clips = {}
    unflagged: _Clips = {}
    for digest, windows in scores.items():
        for plane, own in _by_plane(windows).items():
            for segment in merge_windows(own):
                key = ClipKey(digest, segment.first_frame, segment.last_frame, plane)
                (flagged if segment.flagged else unflagged)[key] = segment
    most_unflagged = None if selection == Selection.BEST else sample
    clips = [*_draw(flagged, max_flagged, seed), *_draw(unflagged, most_unflagged, seed)]
    clips.sort(key=lambda clip: (_lot("order", seed, clip.key), clip.key))
    return Queue(tuple(clips), recordings, len(flagged), len(unflagged), model, seed, selection, names_planes)


def _by_plane(windows: Iterable[ClipScore]) -> dict[str, list[ClipScore]]:
    planes = defaultdict(list)
    for window in windows:
        planes[window.plane].append(window)
    return planes


def _draw(clips: _Clips, most: int | None, seed: int) -> Iterator[QueuedClip]:
    """The planes share `most` evenly, so that a rare one gets figures too. None goes without, unless all do."""
    planes = defaultdict(list)
    for key in sorted(clips, key=lambda key: _lot("draw", seed, key)):
        planes[key.plane].append(key)
    left = len(clips) if most is None else most
    for done, plane in enumerate(sorted(planes, key=lambda plane: (len(planes[plane]), plane))):
        drawn = planes[plane][: max(1, left // (len(planes) - done))] if most != 0 else []
        left -= len(drawn)
        for key in drawn:
            yield QueuedClip(key, clips[key], len(planes[plane]) / len(drawn))


def _lot(purpose: str, seed: int, key: ClipKey) -> bytes:
    """A random number tied to the clip: the same on any computer, whatever the paths or the other recordings."""
    return hashlib.sha256(f"{purpose} {seed} {key}".encode()).digest()
