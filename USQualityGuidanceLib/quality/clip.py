"""Measures one clip. Work on a frame is kept with the frame, so that overlapping clips share it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.quality import motion
from USQualityGuidanceLib.quality.backbone import Appearance, Backbone

CLIP_S = 2.0
HOP_S = 0.5
TIME_SLACK_S = 0.002
"""Timestamps are rounded by files and by the network. Times this close are the same."""

CUES = ("shadow", "speed", "change")
_FLOWS_PER_HOP = 4


@dataclass(eq=False)
class Sample:
    """A frame, and what has been worked out about it so far."""

    frame: Frame
    roi: Roi | None = None
    looks: dict[bool, Appearance] = field(default_factory=dict)
    flows_px: dict[int, Floats] = field(default_factory=dict)

    @property
    def time_s(self) -> float:
        return self.frame.time_s or 0.0

    @cached_property
    def thumbnail(self) -> GreyImage:
        return motion.thumbnail(self.frame.pixels)

    def look(self, backbone: Backbone, mirrored: bool, *, both: bool = False) -> Appearance | None:
        """None for a blank frame. `both` works out the other side with it, which is quicker than afterwards."""
        if mirrored not in self.looks:
            self.roi = self.roi or backbone.find_roi(self.frame.pixels)
            if self.roi is None:
                return None
            wanted = (False, True) if both else (mirrored,)
            self.looks.update(zip(wanted, backbone.look(self.frame.pixels, self.roi, wanted), strict=True))
        return self.looks[mirrored]

    def flow_from(self, earlier: "Sample") -> Floats:
        if earlier.frame.index not in self.flows_px:
            flow = motion.flow_px(earlier.thumbnail, self.thumbnail, self.frame.pixels.shape)
            self.flows_px[earlier.frame.index] = flow
        return self.flows_px[earlier.frame.index]


@dataclass(frozen=True, eq=False)
class ClipFeatures:
    looks: tuple[tuple[Frame, Appearance], ...]
    descriptor: Floats
    cues: Floats
    """One number for each of `CUES`. A still has no motion: NaN."""


def samples_at(samples: Sequence[Sample], moments_s: Iterable[float]) -> list[Sample]:
    """The last sample before each moment, or the first of all."""
    times_s = [sample.time_s for sample in samples]
    return [samples[max(bisect_left(times_s, moment_s - TIME_SLACK_S) - 1, 0)] for moment_s in moments_s]


def measure_clip(samples: Sequence[Sample], end_s: float, backbone: Backbone) -> ClipFeatures | State:
    """Looks at a frame every `HOP_S` back from `end_s`, or says why the clip has no score.

    Every other look is mirrored, and a still is seen both ways, so that the side a fetus lies on does not count.
    """
    ticks = samples_at(samples, end_s - np.arange(0, CLIP_S, HOP_S / _FLOWS_PER_HOP)[::-1])
    chosen = ticks[_FLOWS_PER_HOP - 1 :: _FLOWS_PER_HOP]
    # Mirroring goes by the clock, not by the place in the clip, so that the next clip can reuse three looks.
    hop = int((end_s + TIME_SLACK_S) // HOP_S)
    looks = []
    for place, sample in enumerate(chosen):
        appearance = sample.look(backbone, mirrored=(hop + place) % 2 == 1, both=len(samples) == 1)
        if appearance is None:
            return State.BLANK
        looks.append((sample.frame, appearance))
    descriptor = np.mean([appearance.descriptor for _, appearance in looks], axis=0)
    shadow = np.mean([appearance.shadow for _, appearance in looks])
    cues = np.array([shadow, *_motion(ticks, chosen, looks[-1][1].roi)], np.float32)
    return ClipFeatures(tuple(looks), descriptor, cues)


def _motion(ticks: Sequence[Sample], chosen: Sequence[Sample], roi: Roi) -> tuple[float, float]:
    span_s = ticks[-1].time_s - ticks[0].time_s
    if span_s <= 0:
        return np.nan, np.nan
    region = motion.inside(roi, ticks[0].frame.pixels.shape)
    flows_px = np.stack([later.flow_from(earlier) for earlier, later in pairwise(ticks) if later is not earlier])
    pictures = np.stack([sample.thumbnail for sample in chosen])
    return motion.speed(flows_px[:, region], span_s, roi), motion.change(pictures[:, region])
