"""Measures one clip. Work on a frame is kept with the frame, so that overlapping clips share it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.picture.region import FINDER_SIZE, imaged_sector, shrink
from USQualityGuidanceLib.quality import motion
from USQualityGuidanceLib.quality.backbone import Appearance, Backbone
from USQualityGuidanceLib.quality.criteria import Readings
from USQualityGuidanceLib.quality.measures import measure_frame
from USQualityGuidanceLib.quality.naming import is_sure, pooled_views

CLIP_S = 2.0
HOP_S = 0.5
TIME_SLACK_S = 0.002
"""Timestamps are rounded by files and by the network. Times this close are the same."""

CUES = ("shadow", "speed", "change")
_FLOWS_PER_HOP = 4
_NAMED_WITH_SECTOR = ("trunk", "femur")
"""Where a look at one of these leaves the name unsure, the finder may have erred: the whole picture has a say."""


@dataclass(eq=False)
class Sample:
    """A frame, and what has been worked out about it so far."""

    frame: Frame
    roi: Roi | None = None
    """The user's, in place of the one that a model would find."""
    regions: dict[str, Roi | None] = field(default_factory=dict)
    looks: dict[tuple[str, bool], Appearance] = field(default_factory=dict)
    measures: dict[str, Floats] = field(default_factory=dict)
    sector_views: dict[str, Floats] = field(default_factory=dict)
    """These four go by the backbone's digest: the models of a protocol need not share one."""
    flows_px: dict[int, Floats] = field(default_factory=dict)

    @property
    def time_s(self) -> float:
        return self.frame.time_s or 0.0

    @cached_property
    def thumbnail(self) -> GreyImage:
        return motion.thumbnail(self.frame.pixels)

    def region(self, backbone: Backbone) -> Roi | None:
        """None for a blank frame."""
        if backbone.digest not in self.regions:
            self.regions[backbone.digest] = self._choose_region(backbone)
        return self.regions[backbone.digest]

    def look(self, backbone: Backbone, roi: Roi, mirrored: bool) -> Appearance:
        """`roi` is `region(backbone)`."""
        if (backbone.digest, mirrored) not in self.looks:
            (self.looks[backbone.digest, mirrored],) = backbone.look(self.frame.pixels, roi, [mirrored])
        return self.looks[backbone.digest, mirrored]

    def measure(self, backbone: Backbone, look: Appearance) -> Floats:
        if backbone.digest not in self.measures:
            self.measures[backbone.digest] = measure_frame(look, self.thumbnail, self.frame.pixels.shape)
        return self.measures[backbone.digest]

    def views_of_sector(self, backbone: Backbone, roi: Roi) -> Floats:
        """What the backbone makes of the whole picture, rather than of the region `roi` in it."""
        if backbone.digest not in self.sector_views:
            pixels = self.frame.pixels
            sector = imaged_sector(shrink(pixels, FINDER_SIZE), pixels.shape) or roi
            self.sector_views[backbone.digest] = backbone.look(pixels, sector, [True])[0].views
        return self.sector_views[backbone.digest]

    def _choose_region(self, backbone: Backbone) -> Roi | None:
        if self.roi is None:
            return backbone.find_roi(self.frame.pixels)
        if self.roi.shape == "sector" or self.roi.anatomy or not backbone.names_views:
            return self.roi
        # An outline does not say what it is around, and each anatomy is cut out in its own way.
        found = backbone.find_roi(self.frame.pixels)
        return replace(self.roi, anatomy=found.anatomy if found else "")

    def flow_from(self, earlier: "Sample") -> Floats:
        if earlier.frame.index not in self.flows_px:
            flow = motion.flow_px(earlier.thumbnail, self.thumbnail, self.frame.pixels.shape)
            self.flows_px[earlier.frame.index] = flow
        return self.flows_px[earlier.frame.index]


@dataclass(frozen=True, eq=False)
class ClipFeatures:
    looks: tuple[tuple[Frame, Appearance], ...]
    """Oldest first. A still has one frame, and at most two looks at it."""
    descriptor: Floats
    cues: Floats
    """One number for each of `CUES`. A still has no motion: NaN."""
    views: Floats
    """The chance of each of `VIEWS`. Empty where the backbone names none."""
    readings: Readings


def samples_at(samples: Sequence[Sample], moments_s: Iterable[float]) -> list[Sample]:
    """The last sample before each moment, or the first of all."""
    times_s = [sample.time_s for sample in samples]
    return [samples[max(bisect_left(times_s, moment_s - TIME_SLACK_S) - 1, 0)] for moment_s in moments_s]


def measure_clip(samples: Sequence[Sample], end_s: float, backbone: Backbone) -> ClipFeatures | State:
    """Looks at a frame every `HOP_S` back from `end_s`, or says why the clip has no score."""
    ticks = samples_at(samples, end_s - np.arange(0, CLIP_S, HOP_S / _FLOWS_PER_HOP)[::-1])
    chosen = ticks[_FLOWS_PER_HOP - 1 :: _FLOWS_PER_HOP]
    seen = _look_at_still(samples[0], backbone) if len(samples) == 1 else _look_at_clip(chosen, end_s, backbone)
    if not seen:
        return State.BLANK
    looks = [look for _, look in seen]
    descriptor, views = np.mean([look.descriptor for look in looks], axis=0), looks[-1].views
    if backbone.names_views:
        views = _views(seen, backbone)
        descriptor = np.concatenate([np.sqrt(views), descriptor])
    shadow = np.mean([look.shadow for look in looks])
    kind = looks[-1].roi.kind
    measures = [sample.measure(backbone, look) for sample, look in seen if look.roi.kind == kind]
    return ClipFeatures(
        tuple((sample.frame, look) for sample, look in seen),
        descriptor,
        np.array([shadow, *_motion(ticks, chosen, looks[-1].roi)], np.float32),
        views,
        Readings(kind, _typical(measures), np.mean([look.structures.max(axis=(1, 2)) for look in looks], axis=0)),
    )


def _look_at_clip(chosen: Sequence[Sample], end_s: float, backbone: Backbone) -> list[tuple[Sample, Appearance]]:
    """Every other look is mirrored, so that the side a fetus lies on does not count. None if a frame is blank."""
    # Mirroring goes by the clock, not by the place in the clip, so that the next clip can reuse three looks.
    hop = int((end_s + TIME_SLACK_S) // HOP_S)
    seen = []
    for place, sample in enumerate(chosen):
        if (roi := sample.region(backbone)) is None:
            return []
        seen.append((sample, sample.look(backbone, roi, mirrored=(hop + place) % 2 == 1)))
    return seen


def _look_at_still(sample: Sample, backbone: Backbone) -> list[tuple[Sample, Appearance]]:
    """One look, and its mirror image too where that could change the name."""
    if (roi := sample.region(backbone)) is None:
        return []
    first = sample.look(backbone, roi, mirrored=False)
    if backbone.names_views and (is_sure(first.views) or roi.anatomy in _NAMED_WITH_SECTOR):
        return [(sample, first)]
    return [(sample, first), (sample, sample.look(backbone, roi, mirrored=True))]


def _views(seen: Sequence[tuple[Sample, Appearance]], backbone: Backbone) -> Floats:
    views = pooled_views([look.views for _, look in seen])
    sample, look = seen[-1]
    if look.roi.anatomy in _NAMED_WITH_SECTOR and not is_sure(views):
        return pooled_views([views, sample.views_of_sector(backbone, look.roi)])
    return views


def _typical(rows: Sequence[Floats]) -> Floats:
    return rows[0] if len(rows) == 1 else np.median(rows, axis=0)


def _motion(ticks: Sequence[Sample], chosen: Sequence[Sample], roi: Roi) -> tuple[float, float]:
    span_s = ticks[-1].time_s - ticks[0].time_s
    if span_s <= 0:
        return np.nan, np.nan
    region = motion.inside(roi, ticks[0].frame.pixels.shape)
    flows_px = np.stack([later.flow_from(earlier) for earlier, later in pairwise(ticks) if later is not earlier])
    pictures = np.stack([sample.thumbnail for sample in chosen])
    return motion.speed(flows_px[:, region], span_s, roi), motion.change(pictures[:, region])
