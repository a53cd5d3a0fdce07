"""One tracked tool: its recent poses, its pose at an image's moment, and whether that pose can be believed."""

from bisect import bisect_left
from collections import deque
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.transforms import is_identity, is_tracker, split_name
from USQualityGuidanceLib.pipeline.live.types import PoseArrival

SAME_MOMENT_S = 0.004
NEAREST_S = 0.06
"""The furthest from an image's time that a pose is used as it is."""
BRIDGED_S = 0.15
"""The longest step between two poses that is interpolated."""
SILENT_S = 0.25
STUCK_S = 0.25
KEPT_S = 5.0
"""How late an image may come and still find its poses."""

_SAME_STAMP_S = 1e-4
_MOST_POSES = 8192
_CHANGES_OF_A_MARKER = 5
_ON_THE_PROBE = ("Image", "Probe", "Transducer")


def is_calibration(name: str) -> bool:
    """Whether both frames are fixed to the probe, as in ImageToProbe or ImageToTransducerOriginPixel."""
    frames = split_name(name)
    return frames is not None and all(frame.startswith(_ON_THE_PROBE) for frame in frames)


def is_hand_held(name: str) -> bool:
    """A reference may be bolted down, or defined as a constant. A hand-held probe never stands perfectly still."""
    source, target = split_name(name) or ("", "")
    return _is_in_the_room(target) and not _is_in_the_room(source)


def bears_on_the_image(name: str, trackers: Container[str]) -> bool:
    """Whether the probe's pose is likely to be computed from this transform; a stylus's or a needle's is not.

    `trackers` are frames that have shown themselves to be a tracker's, whatever they are called.
    """
    frames = split_name(name)
    return frames is not None and all(
        frame in _ON_THE_PROBE or _is_in_the_room(frame) or frame in trackers for frame in frames
    )


def _is_in_the_room(frame: str) -> bool:
    return frame == "Reference" or is_tracker(frame)


@dataclass(frozen=True, eq=False)
class _Sample:
    timestamp_s: float
    matrix: Matrix
    fault: str
    changes: int
    """How often the tool's matrix had changed by then."""


class Tool:
    def __init__(self, name: str) -> None:
        self.name = name
        self._calibration = is_calibration(name)
        self.is_a_marker = False
        """Whether it has moved or been reported lost, as a constant is not."""
        self._hand_held = is_hand_held(name)
        self._samples: deque[_Sample] = deque(maxlen=_MOST_POSES)
        self._heard_s = 0.0
        self._changes = self._changes_at_last_image = 0
        self._unchanged_s = 0.0

    def add(self, pose: PoseArrival) -> None:
        if self._samples and not np.array_equal(pose.matrix, self._samples[-1].matrix):
            self._changes += 1
        if self._samples and pose.timestamp_s < self._samples[-1].timestamp_s:
            self._samples.clear()
        elif self._samples and pose.timestamp_s == self._samples[-1].timestamp_s:
            self._samples.pop()
        self._samples.append(_Sample(pose.timestamp_s, pose.matrix, self._fault_of(pose), self._changes))
        while self._samples[0].timestamp_s < pose.timestamp_s - KEPT_S:
            self._samples.popleft()
        self.is_a_marker |= self._changes >= _CHANGES_OF_A_MARKER or pose.status.upper() not in ("", "OK")
        self._heard_s = pose.arrived_s

    def is_due(self, timestamp_s: float, arrived_s: float) -> bool:
        """Whether a pose for this image is likely to be on its way."""
        behind = self._samples[-1].timestamp_s < timestamp_s - SAME_MOMENT_S
        return behind and not self._calibration and arrived_s - self._heard_s < SILENT_S

    def was_stamped(self, timestamp_s: float) -> bool:
        """Whether a pose bore this very stamp, as each does that PLUS sends with an image."""
        return any(abs(sample.timestamp_s - timestamp_s) < _SAME_STAMP_S for sample in self._around(timestamp_s))

    def pose_for(self, timestamp_s: float, previous_s: float, arrived_s: float, moved_s: float) -> Matrix | str:
        """The pose for an image, or why there is none. Call it once for each image.

        `previous_s` is the last image's stamp, and `moved_s` is how long the picture has been changing since then.
        """
        sample = self._samples[-1] if self._calibration else self._sample_at(timestamp_s, previous_s)
        changes = self._changes if sample is None else sample.changes
        self._unchanged_s = self._unchanged_s + moved_s if changes == self._changes_at_last_image else 0.0
        self._changes_at_last_image = changes
        if sample is None:
            return f"{self.name} {self._why_none(timestamp_s, arrived_s)}"
        if sample.fault:
            return f"{self.name} {sample.fault}"
        if self._unchanged_s >= STUCK_S and self._should_move:
            return f"{self.name} is stuck: its matrix stays the same while the image moves"
        return sample.matrix

    def _why_none(self, timestamp_s: float, arrived_s: float) -> str:
        ahead_s = self._samples[-1].timestamp_s - timestamp_s
        if arrived_s - self._heard_s < SILENT_S:
            if not -1 < ahead_s < KEPT_S:
                return f"is stamped {abs(ahead_s):.0f} s from the images: their clocks differ"
            if timestamp_s < self._samples[0].timestamp_s:
                return f"has no pose yet for images that come {ahead_s:.1f} s late"
        return "has gone silent"

    @property
    def _should_move(self) -> bool:
        return not self._calibration and (self._hand_held or self._changes >= _CHANGES_OF_A_MARKER)

    def _fault_of(self, pose: PoseArrival) -> str:
        if pose.status.upper() not in ("", "OK"):
            return f"has the status {pose.status}"
        if not np.isfinite(pose.matrix).all() or np.linalg.matrix_rank(pose.matrix[:3, :2]) < 2:
            return "is no usable matrix"
        # PLUS sends the identity for a lost tool. It is believed only of a fixed tool whose status vouches for it.
        if is_identity(pose.matrix) and (self._should_move or not pose.status):
            return "is the identity"
        return ""

    def _around(self, timestamp_s: float) -> list[_Sample]:
        """The last sample before that time and the first from then on, or the one of them that there is."""
        after = bisect_left(self._samples, timestamp_s, key=lambda sample: sample.timestamp_s)
        return [self._samples[place] for place in (after - 1, after) if 0 <= place < len(self._samples)]

    def _sample_at(self, timestamp_s: float, previous_s: float) -> _Sample | None:
        around = self._around(timestamp_s)
        nearest = min(around, key=lambda sample: abs(sample.timestamp_s - timestamp_s))
        apart_s = abs(nearest.timestamp_s - timestamp_s)
        if apart_s <= SAME_MOMENT_S:
            return nearest
        if len(around) == 2 and around[1].timestamp_s - around[0].timestamp_s <= BRIDGED_S:
            return _between(around[0], around[1], timestamp_s)
        # A pose that came with the last image belongs to that image alone.
        return nearest if apart_s <= NEAREST_S and not self.was_stamped(previous_s) else None


def _between(before: _Sample, after: _Sample, timestamp_s: float) -> _Sample:
    if before.fault or after.fault:
        return before if before.fault else after
    share = (timestamp_s - before.timestamp_s) / (after.timestamp_s - before.timestamp_s)
    matrix = (1 - share) * before.matrix + share * after.matrix
    # Mixing two rotations shortens their axes.
    lengths = np.linalg.norm(matrix[:3, :3], axis=0)
    matrix[:3, :3] *= np.linalg.norm(after.matrix[:3, :3], axis=0) / np.maximum(lengths, 1e-12)
    return _Sample(timestamp_s, matrix, "", after.changes)
