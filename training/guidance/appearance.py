"""Changes of an image's look that leave its pose alone: scanner settings, shadows, speckle and the probe's fan."""

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.types import Floats


def smooth_noise(rng: Generator, shape: tuple[int, ...], knots: int) -> Floats:
    """About unit variance, with `knots` independent values across the image."""
    coarse = rng.standard_normal((knots, knots), dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def unit_grid(shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Each pixel's column (1, columns) and row (rows, 1), where the image's edges are -1 and 1."""
    row, column = ((np.arange(count, dtype=np.float32) + 0.5) * (2 / count) - 1 for count in shape)
    return column[None], row[:, None]


def filler(rng: Generator, shape: tuple[int, ...]) -> Floats:
    """Texture that shows nothing, or now and then black."""
    level = 0.0 if rng.random() < 0.12 else rng.uniform(0.04, 0.45)
    patches = rng.uniform(0, 0.6) * smooth_noise(rng, shape, int(rng.integers(3, 14)))
    grain = rng.uniform(0.03, 0.45) * smooth_noise(rng, shape, int(rng.integers(20, 90)))
    return np.exp(patches + grain, dtype=np.float32) * np.float32(level)


def probe_window(rng: Generator, shape: tuple[int, ...]) -> Floats:
    """1 where a probe images: a fan, the whole rectangle, or a rectangle with margins."""
    column, row = unit_grid(shape)
    choice = rng.random()
    if choice < 0.25:
        return np.ones(shape, np.float32)
    if choice < 0.33:
        return ((abs(column) < rng.uniform(0.7, 1)) & (abs(row) < rng.uniform(0.85, 1.1))).astype(np.float32)
    apex, across = rng.uniform(0.1, 1.8), column * rng.uniform(1.1, 1.45)
    down = row + 1 + apex
    radius = np.hypot(across, down)
    slope = rng.uniform(1.0, 2.2) / (1.5 + apex)
    near, far = apex + rng.uniform(0, 0.25), apex + rng.uniform(1.9, 2.3)
    return ((abs(across) < slope * down) & (radius > near) & (radius < far)).astype(np.float32)


def restyled(rng: Generator, image: Floats, strength: float = 1.0) -> Floats:
    """The image, in 0-1, as another scanner, gain and contact might show it."""
    shape = image.shape
    column, row = unit_grid(shape)
    if rng.random() < 0.4:
        blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.3), sigmaY=rng.uniform(0.4, 1.0))
        image = image + (blurred - image) * (strength * rng.uniform(-0.8, 1))
    gain = rng.normal(0, 0.2) + rng.normal(0, 0.2) * row + rng.uniform(0, 0.25) * smooth_noise(rng, shape, 5)
    gain += rng.uniform(0, 0.2) * smooth_noise(rng, shape, int(rng.integers(40, 90)))
    if rng.random() < 0.25:
        beam = (column - rng.uniform(-1, 1) * (1 + 0.3 * row)) / rng.uniform(0.05, 0.25)
        gain -= rng.uniform(0.5, 2) * np.exp(-beam * beam) * np.clip(4 * (row - rng.uniform(-1.3, 0.3)), 0, 1)
    image = np.maximum(image, 1e-4) ** float(np.exp(strength * rng.normal(0, 0.25))) * np.exp(strength * gain)
    return np.clip(image + strength * rng.normal(0, 0.025), 0, 1, dtype=np.float32)
