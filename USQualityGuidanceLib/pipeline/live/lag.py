"""Measures how much later the images are than their timestamps say, as when a frame grabber stamps them on arrival.

The picture changes fast when the probe moves fast. The lag is the shift that best lines up the two speeds. How much the
picture changes for each millimetre depends on the anatomy, so only the quick ups and downs of each speed are compared.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from USQualityGuidanceLib.core.types import GreyImage, Matrix

LONGEST_S = 3.0
NEGLIGIBLE_S = 0.05
"""A shorter lag is within the error of the estimate, and counts as none."""

_STEP_S, _WINDOW_S, _EVERY_S, _LEAST_S = 0.02, 30.0, 1.0, 4.0
_LAGS = round(LONGEST_S / _STEP_S) + 1
_SPAN_S, _LONGEST_SPAN_S = 0.13, 0.5
"""Speeds are taken over this long, which lifts them above the jitter of a tracker and the flicker of speckle."""
_TREND = np.exp(-0.5 * (np.arange(-0.8, 0.81, _STEP_S) / 0.27) ** 2)
_THUMBNAIL = (24, 24)
_MOST_SAMPLES = 4096
_SURE, _CLEARLY_BETTER, _AS_GOOD = 4.5, 3.0, 1.0
"""In standard errors: a fit that is no chance, one that beats the lag in use, and one that ties with the best."""

type Values = NDArray[np.float64]


class _Speeds:
    """How fast an array has lately been changing, as the mean of its absolute differences."""

    def __init__(self, noise: float) -> None:
        """`noise` is a speed too low to mean anything."""
        self._noise = noise
        self._recent: deque[tuple[float, Values]] = deque(maxlen=64)
        self._speeds: deque[tuple[float, float]] = deque(maxlen=_MOST_SAMPLES)

    def add(self, time_s: float, values: Values | None) -> None:
        if self._recent and time_s <= self._recent[-1][0]:
            return
        values = np.array(np.nan) if values is None else values
        self._recent.append((time_s, values))
        while len(self._recent) > 2 and time_s - self._recent[1][0] >= _SPAN_S:
            self._recent.popleft()
        before_s, before = self._recent[0]
        span_s = time_s - before_s
        if span_s >= _SPAN_S:
            speed = np.abs(values - before).mean() / span_s if span_s <= _LONGEST_SPAN_S else np.nan
            self._speeds.append((time_s - min(span_s, _LONGEST_SPAN_S) / 2, speed))

    def ups_and_downs(self, times_s: Values) -> Values:
        """The logarithm of the speed at evenly spaced times, less its trend; 0 where the speed is unknown."""
        if not self._speeds:
            return np.zeros(len(times_s))
        known_s, speeds = np.array(self._speeds).T
        logs = np.interp(times_s, known_s, np.log(speeds + self._noise), left=np.nan, right=np.nan)
        known = np.isfinite(logs)
        weights = np.maximum(np.convolve(known, _TREND, "same"), 1e-9)
        return np.where(known, logs - np.convolve(np.where(known, logs, 0), _TREND, "same") / weights, 0)


class LagEstimator:
    _estimated_s: float
    _proposed_s: float | None

    def __init__(self) -> None:
        self.lag_s = 0.0
        """It changes only once two estimates in a row agree on a value that fits clearly better."""
        self._restart()

    def add(self, timestamp_s: float, grey: GreyImage | None, image_to_reference: Matrix | None) -> None:
        """An image, or None if it is frozen, and the pose that the tracker gave for `timestamp_s - lag_s`."""
        if timestamp_s < self._estimated_s:
            self._restart()
        thumbnail = corners_mm = None
        if grey is not None:
            thumbnail = _thumbnail(grey)
            corners_mm = None if image_to_reference is None else _corners_mm(image_to_reference, grey.shape)
        self._picture.add(timestamp_s, thumbnail)
        self._probe.add(timestamp_s - self.lag_s, corners_mm)
        if timestamp_s - self._estimated_s >= _EVERY_S:
            self._estimated_s = timestamp_s
            earlier_s, lag_s = self._proposed_s, self._better_lag_s(timestamp_s)
            if earlier_s is not None and lag_s is not None and abs(earlier_s - lag_s) <= NEGLIGIBLE_S:
                self.lag_s = lag_s
            self._proposed_s = lag_s

    def _restart(self) -> None:
        self._picture, self._probe = _Speeds(noise=0.1), _Speeds(noise=0.3)
        self._estimated_s = -np.inf
        self._proposed_s = None

    def _better_lag_s(self, now_s: float) -> float | None:
        times_s = now_s + np.arange(-_WINDOW_S - LONGEST_S, 0, _STEP_S)
        fits = _fits(self._picture.ups_and_downs(times_s[_LAGS - 1 :]), self._probe.ups_and_downs(times_s))
        # A sweep to and fro fits again one stroke later, so the first of the best peaks is taken.
        best = int(np.argmax(fits >= fits.max() - _AS_GOOD))
        while best + 1 < _LAGS and fits[best + 1] > fits[best]:
            best += 1
        if fits[best] < max(_SURE, fits[round(self.lag_s / _STEP_S)] + _CLEARLY_BETTER):
            return None
        lag_s = round(best * _STEP_S, 2)
        return lag_s if lag_s > NEGLIGIBLE_S else 0.0


def _fits(picture: Values, probe: Values) -> Values:
    """For each lag, the correlation in standard errors, by Fisher's transform. `probe` starts `LONGEST_S` earlier."""

    def sums(of_picture: NDArray, of_probe: NDArray) -> Values:
        return np.correlate(of_probe.astype(float), of_picture.astype(float))[::-1]

    counts = sums(picture != 0, probe != 0)
    spreads = np.sqrt(sums(picture**2, probe != 0) * sums(picture != 0, probe**2))
    if counts.max() * _STEP_S < _LEAST_S or spreads.max() < 1e-6:
        return np.zeros(_LAGS)
    correlations = sums(picture, probe) / np.maximum(spreads, 1e-6)
    # Neighbouring samples say the same thing. Bartlett's formula gives how many of them count as one.
    samples_as_one = max(1.0, 2 * float(_autocorrelation(picture) @ _autocorrelation(probe)) - 1)
    fits = np.arctanh(correlations.clip(-0.99, 0.99)) * np.sqrt(counts / samples_as_one)
    return np.where(counts * _STEP_S >= _LEAST_S, fits, 0)


def _autocorrelation(values: Values) -> Values:
    """For shifts of up to a second."""
    products = np.correlate(np.pad(values, (0, round(1 / _STEP_S))), values)
    return products / products[0]


def _thumbnail(grey: GreyImage) -> Values:
    step = max(1, min(grey.shape) // (6 * _THUMBNAIL[0]))
    return np.asarray(Image.fromarray(grey[::step, ::step]).resize(_THUMBNAIL, Image.Resampling.BOX), np.float64)


def _corners_mm(image_to_reference: Matrix, shape: tuple[int, ...]) -> Values:
    corners = [(column, row, 0, 1) for row in (0, shape[0]) for column in (0, shape[1])]
    return image_to_reference[:3] @ np.transpose(corners)
