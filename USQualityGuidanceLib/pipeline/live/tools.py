"""One tracked tool: its recent poses, its pose at an image's moment, and whether that pose can be believed."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.transforms import split_name
from USQualityGuidanceLib.pipeline.live.types import PoseArrival

SAME_MOMENT_S = 0.004
NEAREST_S = 0.06
"""The furthest from an image's time that a pose is used as it is."""
BRIDGED_S = 0.15
"""The longest step between two poses that is interpolated."""
SILENT_S = 0.25
STUCK_S = 0.25

_SAME_STAMP_S = 1e-4
_KEPT_POSES = 256
_CHANGES_OF_A_MARKER = 5
_ON_THE_PROBE = ("Image", "Probe", "Transducer")
_IN_THE_ROOM = ("Tracker", "Reference")


def is_calibration(name: str) -> bool:
    """Whether both frames are fixed to the probe, as in ImageToProbe or ImageToTransducerOriginPixel."""
    frames = split_name(name)
    return frames is not None and all(frame.startswith(_ON_THE_PROBE) for frame in frames)


def bears_on_the_image(name: str) -> bool:
    """Whether the probe's pose is likely to be computed from this transform; a stylus's or a needle's is not."""
    frames = split_name(name)
    return frames is not None and all(frame in (*_ON_THE_PROBE, *_IN_THE_ROOM) for frame in frames)


def is_identity(matrix: Matrix) -> bool:
    return bool(np.abs(matrix - np.eye(4)).max() < 1e-6)


@dataclass(frozen=True, eq=False)
class _Sample:
    timestamp_s: float
    matrix: Matrix
    fault: str


class Tool:
    def __init__(self, name: str) -> None:
        self.name = name
        self._calibration = is_calibration(name)
        source, target = split_name(name) or ("", "")
        # A reference may be bolted down, or defined as a constant. A hand-held probe never stands perfectly still.
        self._hand_held = target in _IN_THE_ROOM and source not in _IN_THE_ROOM
        self._samples: deque[_Sample] = deque(maxlen=_KEPT_POSES)
        self._heard_s = 0.0
        self._changes = self._changes_at_last_image = 0
        self._unchanged_s = 0.0

    def add(self, pose: PoseArrival) -> None:
        if self._samples and not np.array_equal(pose.matrix, self._samples[-1].matrix):
            self._changes += 1
        if self._samples and pose.timestamp_s < self._samples[-1].timestamp_s:
            self._samples.clear()
        self._samples.append(_Sample(pose.timestamp_s, pose.matrix, self._fault_of(pose)))
        self._heard_s = pose.arrived_s

    def is_due(self, timestamp_s: float, arrived_s: float) -> bool:
        """Whether a pose for this image is likely to be on its way."""
        behind = self._samples[-1].timestamp_s < timestamp_s - SAME_MOMENT_S
        return behind and not self._calibration and arrived_s - self._heard_s < SILENT_S

    def was_stamped(self, timestamp_s: float) -> bool:
        """Whether a pose bore this very stamp, as each does that PLUS sends with an image."""
        for sample in reversed(self._samples):
            if sample.timestamp_s < timestamp_s + _SAME_STAMP_S:
                return sample.timestamp_s > timestamp_s - _SAME_STAMP_S
        return False

    def pose_for(self, timestamp_s: float, previous_s: float, arrived_s: float, moved_s: float) -> Matrix | str:
        """The pose for an image, or why there is none. Call it once for each image.

        `previous_s` is the last image's stamp, and `moved_s` is how long the picture has been changing since then.
        """
        sample = self._samples[-1] if self._calibration else self._sample_at(timestamp_s, previous_s)
        changed, self._changes_at_last_image = self._changes != self._changes_at_last_image, self._changes
        self._unchanged_s = 0.0 if changed else self._unchanged_s + moved_s
        if sample is None:
            apart_s = abs(self._samples[-1].timestamp_s - timestamp_s)
            if apart_s > 1 and arrived_s - self._heard_s < SILENT_S:
                return f"{self.name} is stamped {apart_s:.0f} s from the images: their clocks differ"
            return f"{self.name} has gone silent"
        if sample.fault:
            return f"{self.name} {sample.fault}"
        if self._unchanged_s >= STUCK_S and self._should_move:
            return f"{self.name} is stuck: its matrix stays the same while the image moves"
        return sample.matrix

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

    def _sample_at(self, timestamp_s: float, previous_s: float) -> _Sample | None:
        nearest = min(reversed(self._samples), key=lambda sample: abs(sample.timestamp_s - timestamp_s))
        apart_s = abs(nearest.timestamp_s - timestamp_s)
        if apart_s <= SAME_MOMENT_S:
            return nearest
        for after, before in pairwise(reversed(self._samples)):
            if after.timestamp_s - BRIDGED_S <= before.timestamp_s < timestamp_s < after.timestamp_s:
                return _between(before, after, timestamp_s)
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
    return _Sample(timestamp_s, matrix, "")
