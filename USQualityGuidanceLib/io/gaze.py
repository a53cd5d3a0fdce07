"""Recorded gaze, placed on a recording's frames."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import AnyPath, GreyImage, Points
from USQualityGuidanceLib.io.formats.gaze_exports import PRO_LAB, GazeSamples, read_gaze
from USQualityGuidanceLib.io.recording import RecordingInfo

RECORDED_LABEL = "recorded gaze, from an eye tracker"
SIMULATED_LABEL = "simulated gaze, not eye tracking"

NEAREST_S = 0.05
"""A frame's gaze point is the nearest sample, if it is this near."""
WINDOW_S = 0.1
"""A frame's heat map sums the samples this near, before and after."""
SIGMA = 0.03
"""Of each sample's Gaussian, as a share of the image's width: about one degree at arm's length."""

_LEAST_INSIDE = 0.05


@dataclass(frozen=True)
class ScreenRect:
    """Where the recording's picture lay on the screen, in screen pixels or in fractions of the screen."""

    left: float
    top: float
    width: float
    height: float
    screen_size: tuple[float, float] | None = None
    """Needed only where the rectangle is in pixels and the export in fractions, or the other way round."""

    @classmethod
    def parse(cls, text: str) -> "ScreenRect":
        """ "LEFT TOP WIDTH HEIGHT", and optionally the screen's width and height."""
        spaced = [word.strip(",") for word in re.split(r"[\s;x]+", text.strip("()[] "))]
        words = [w.replace(",", ".") for w in spaced] if len(spaced) in (4, 6) else re.split(r"[\s,;x]+", text.strip())
        try:
            numbers = [float(word) for word in words]
        except ValueError:
            numbers = []
        if len(numbers) not in (4, 6) or not np.isfinite(numbers).all() or min(numbers[2:]) <= 0:
            raise UsageError(
                f'the rectangle "{text}" must be LEFT TOP WIDTH HEIGHT, then optionally the screen\'s size'
            )
        left, top, width, height, *screen = numbers
        return cls(left, top, width, height, (screen[0], screen[1]) if screen else None)

    @property
    def normalised(self) -> bool:
        return max(self.width, self.height) <= 2


@dataclass(frozen=True, eq=False)
class RecordedGaze:
    """Where gaze is missing or off the picture, the answer is None: mask such frames out of a loss.

    A `time_s` of None, which is a still's, stands for the whole export.
    """

    samples: GazeSamples
    times_s: NDArray[np.float64]
    """On the recording's clock."""
    points: Points
    """(column, row) of each sample; NaN where missing or off the picture."""
    width: int
    height: int
    label: str = RECORDED_LABEL

    def points_near(self, time_s: float | None, within_s: float = WINDOW_S) -> Points:
        near = self.points
        if time_s is not None:
            near = near[slice(*np.searchsorted(self.times_s, [time_s - within_s, time_s + within_s + 1e-9]))]
        return near[np.isfinite(near[:, 0])]

    def point_at(self, time_s: float | None) -> tuple[float, float] | None:
        """(column, row). Nothing is interpolated across a blink."""
        if time_s is None:
            column, row = np.median(self.points_near(None), axis=0)
        else:
            first = max(0, int(np.searchsorted(self.times_s, time_s)) - 1)
            nearest = first + int(np.abs(self.times_s[first : first + 2] - time_s).argmin())
            column, row = self.points[nearest]
            if abs(self.times_s[nearest] - time_s) > NEAREST_S or np.isnan(column):
                return None
        return float(column), float(row)

    def heat_at(
        self, time_s: float | None, size: tuple[int, int] = (160, 120), within_s: float = WINDOW_S
    ) -> GreyImage | None:
        """A map of `size` (columns, rows), stretched over the whole frame. 255 is the peak."""
        near = self.points_near(time_s, within_s)
        if not len(near):
            return None
        across, down = (
            np.exp(-0.5 * (((np.arange(cells) + 0.5) * pixels / cells - 0.5 - at[:, None]) / (SIGMA * self.width)) ** 2)
            for cells, pixels, at in zip(size, (self.width, self.height), near.T, strict=True)
        )
        heat = down.T @ across
        return np.rint(heat * (255 / max(heat.max(), 1e-300))).astype(np.uint8)

    def gaze_map(self, frame: Frame) -> GazeMap | None:
        """In the form of predicted gaze, to show beside it."""
        heat = self.heat_at(frame.time_s)
        whole = Roi((self.width - 1) / 2, (self.height - 1) / 2, self.width / 2, self.height / 2, shape="sector")
        return None if heat is None else GazeMap(frame.index, whole, heat, self.label)


def load_gaze(
    export: AnyPath, info: RecordingInfo, *, offset_s: float | None = None, rect: ScreenRect | str | None = None
) -> RecordedGaze:
    """`offset_s` is the export's time at the recording's first frame. Without `rect`, the picture fills the screen."""
    if not info.frames or (info.frames > 1 and info.duration_s is None):
        raise InputError(info.source, "gaze needs frames with times: " + "; ".join(info.problems[:1]))
    rect = ScreenRect.parse(rect) if isinstance(rect, str) else rect
    samples = read_gaze(export, prefer_screen=rect is not None)
    size = np.array([info.width, info.height])
    fractions = _fractions_of_picture(samples, rect, size)
    inside = np.abs(fractions - 0.5).max(axis=1) <= 0.5
    points = np.where(inside[:, None], np.clip(fractions * size - 0.5, 0, size - 1), np.nan)
    times_s = samples.times_s - (offset_s or 0.0)
    seen = np.isfinite(fractions[:, 0])
    if info.duration_s is not None:
        seen &= (times_s >= -NEAREST_S) & (times_s <= info.duration_s + NEAREST_S)
    if not seen.any():
        raise InputError(
            export,
            f"has no gaze during the recording's {info.duration_s:.1f} s: it runs from {samples.times_s[0]:.3f} to "
            f"{samples.times_s[-1]:.3f} s. Set the offset to its time at the recording's first frame",
        )
    if inside[seen].mean() < _LEAST_INSIDE:
        raise InputError(export, "has next to no gaze on the picture: check the picture's rectangle on the screen")
    label = SIMULATED_LABEL if samples.simulated else RECORDED_LABEL
    return RecordedGaze(samples, times_s, points, info.width, info.height, label)


def _fractions_of_picture(samples: GazeSamples, rect: ScreenRect | None, size: NDArray[np.int64]) -> Points:
    # A whole number of pixels names a pixel's centre, whereas a fraction is measured from the screen's edge.
    positions = samples.positions if samples.normalised else samples.positions + 0.5
    if rect is None:
        if samples.tracker == PRO_LAB and not samples.normalised and samples.screen_size is None:
            raise InputError(samples.source, "is in pixels of an unknown screen: give the picture's rectangle on it")
        return positions if samples.normalised else positions / (samples.screen_size or size)
    if rect.normalised != samples.normalised:
        if (screen_size := rect.screen_size or samples.screen_size) is None:
            units = "fractions of the screen" if samples.normalised else "screen pixels"
            cause = f"is in {units}: give the rectangle in those too, or add the screen's width and height to it"
            raise InputError(samples.source, cause)
        positions = positions * screen_size if samples.normalised else positions / screen_size
    return (positions - (rect.left, rect.top)) / (rect.width, rect.height)
