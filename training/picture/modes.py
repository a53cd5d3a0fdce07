"""A scanner's other ways to show echoes: tints, colour flow, spectral traces and M-mode."""

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceTraining.picture.drawing import (
    Canvas,
    as_bytes,
    blend,
    log_uniform,
    pick,
    random_box,
    smooth_noise,
    vivid,
)

_HUES = ((1, 0.75, 0.3), (1, 0.85, 0.6), (0.35, 0.6, 1), (0.7, 0.85, 1), (1, 0.5, 0.1), (0.4, 1, 0.9), (0.4, 1, 0.4))
_FLOW_MAPS = (
    ((90, 235, 255), (0, 110, 255), (0, 20, 150), (140, 0, 0), (255, 30, 0), (255, 230, 0)),
    ((200, 255, 255), (20, 130, 235), (10, 40, 190), (190, 30, 10), (245, 110, 20), (255, 245, 170)),
    ((0, 0, 255), (0, 0, 220), (0, 0, 130), (130, 0, 0), (220, 0, 0), (255, 0, 0)),
    ((255, 235, 90), (250, 140, 10), (150, 35, 0), (150, 35, 0), (250, 140, 10), (255, 235, 90)),
)
"""From fast away to fast towards the probe. The last is power Doppler."""


def random_tint(rng: Generator) -> Canvas:
    """A B-mode colour map, (256, 3). Most are grey."""
    grey = np.linspace(0, 1, 256)[:, None]
    chance = rng.random()
    if chance < 0.6:
        return as_bytes(255 * grey.repeat(3, axis=1))
    if chance < 0.7:
        return as_bytes(255 * grey * rng.uniform(0.88, 1.08, 3))
    hue = np.array(pick(rng, _HUES)) if rng.random() < 0.8 else np.array(vivid(rng)) / 255 + 0.05
    hue = (hue * rng.uniform(0.85, 1.15, 3)) ** rng.uniform(0.5, 1.5)
    hue /= hue.max()
    match rng.integers(3):
        case 0:
            return as_bytes(255 * grey * hue * rng.uniform(1, 1.3))
        case 1:  # Coloured in the middle, and white at the top.
            return as_bytes(255 * grey ** (hue.mean() / hue.clip(0.15, 1)))
        case _:  # One channel after another, as in hot metal.
            return as_bytes(255 * (rng.uniform(1.4, 2.6) * (grey - (1 - hue) * rng.uniform(0.3, 0.7))))


def tinted(pixels: GreyImage, tint: Canvas) -> Canvas:
    return np.asarray(cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), tint[None]), np.uint8)


def add_flow(rng: Generator, picture: Canvas) -> None:
    """Vessels and chambers in colour, with ragged edges, most often inside the outline of a colour box."""
    rows, columns = picture.shape[:2]
    middle = Box.between(0.12 * columns, 0.12 * rows, 0.88 * columns, 0.92 * rows)
    box = random_box(rng, middle, columns * rng.uniform(0.17, 0.65), rows * rng.uniform(0.2, 0.7))
    shape = (box.height, box.width)
    vessels = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 6)):
        centre = (rng.uniform(0.2, 0.8, 2) * shape[::-1]).astype(int).tolist()
        width = rows * log_uniform(rng, 0.018, 0.09)
        radii = round(width * log_uniform(rng, 1, 4)) + 1, round(width) + 1
        cv2.ellipse(vessels, centre, radii, rng.uniform(0, 180), 0, 360, 1, -1)
    if rng.random() < 0.3:  # A bed of small vessels, as in a placenta.
        bed = smooth_noise(rng, shape, rng.uniform(6, 25), rng.uniform(8, 35)) > rng.uniform(0, 0.7)
        vessels = cv2.dilate(vessels, np.ones((13, 13))) * bed
    grain = rng.uniform(4, 25)
    power = cv2.GaussianBlur(vessels, (0, 0), rng.uniform(0.7, 3)) + rng.uniform(0.03, 0.2) * smooth_noise(
        rng, shape, grain, grain
    )
    cells = rng.uniform(2, 9)
    velocity = rng.normal(0, 0.4) + rng.uniform(0.2, 0.7) * smooth_noise(rng, shape, cells, cells)
    velocity *= power.clip(0, 1) ** rng.uniform(0, 2)
    stops = np.array(pick(rng, _FLOW_MAPS)) * rng.uniform(0.75, 1.05) + rng.normal(0, 12, 3)
    colours = np.dstack([np.interp(velocity, (-1, -0.5, -0.02, 0.02, 0.5, 1), channel) for channel in stops.T])
    cover = ((power - 0.35) * rng.uniform(4, 30)).clip(0, 1) * pick(rng, (1, 1, 0.8))
    blend(picture[box.slices], as_bytes(colours), cover.astype(np.float32))
    if rng.random() < 0.7:
        lean = round(box.width * rng.uniform(0, 0.15))
        corners = [
            (box.left + lean, box.top),
            (box.right - lean, box.top),
            (box.right, box.bottom),
            (box.left, box.bottom),
        ]
        cv2.polylines(picture, [np.array(corners, np.int32)], True, pick(rng, ((255,) * 3, vivid(rng))))


def spectral_trace(rng: Generator, shape: tuple[int, int]) -> GreyImage:
    """Heartbeats of speckle, from a baseline up to each moment's fastest flow."""
    phase = (np.linspace(0, rng.uniform(2.5, 16), shape[1]) + rng.random()) % 1
    rise, rest = rng.uniform(0.08, 0.4), rng.uniform(-0.15, 0.6)
    beat = np.where(phase < rise, np.sin(phase / rise * np.pi / 2), np.exp((rise - phase) / rng.uniform(0.08, 0.5)))
    beat += pick(rng, (0, 0, 1)) * rng.uniform(0.3, 0.8) * np.exp(-(((phase - 0.7) / 0.07) ** 2))
    baseline = rng.uniform(0.55, 0.92)
    fastest = (rest + (1 - rest) * beat) * baseline * rng.uniform(0.45, 0.95)
    velocity = baseline - np.linspace(0, 1, shape[0])[:, None]
    share = velocity / np.where(np.abs(fastest) < 0.01, 0.01, fastest)
    share += 0.06 * smooth_noise(rng, shape, 1, shape[1])
    lit = ((1 - share) * 6).clip(0, 1) * (share > 0) * (1 - pick(rng, (0, 0.8)) * (1 - share).clip(0, 1))
    lit += pick(rng, (0, 0.6)) * (velocity < 0) * (velocity > -rng.uniform(0.05, 0.25))
    speckle = 1 + rng.uniform(0.1, 0.5) * smooth_noise(rng, shape, shape[0] / 3, shape[1])
    trace = as_bytes((rng.uniform(90, 240) * lit + rng.uniform(0, 20)) * speckle)
    trace[round(baseline * shape[0])] = pick(rng, (0, 200))
    return trace[:: pick(rng, (1, 1, -1))].copy()


def m_mode(rng: Generator, still: GreyImage, shape: tuple[int, int]) -> GreyImage:
    """One beam of a still over time, with the walls of a heart moving along it."""
    depth, time = np.linspace(0, 1, shape[0])[:, None], np.linspace(0, 1, shape[1])
    beat = np.sin(2 * np.pi * (time * rng.uniform(2.5, 14) + rng.random()))
    near_heart = np.exp(-(((depth - rng.uniform(0.3, 0.7)) / rng.uniform(0.08, 0.6)) ** 2))
    reach = near_heart * rng.uniform(0.005, 0.06) * np.cos(depth * rng.uniform(0, 25))
    rows = (depth + reach * beat) * (still.shape[0] - 1)
    columns = still.shape[1] * rng.uniform(0.3, 0.7) + rng.uniform(0, 2) * smooth_noise(rng, shape, 3, 10)
    lines = cv2.remap(still, columns, rows.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    speckle = 1 + rng.uniform(0, 0.25) * smooth_noise(rng, shape, shape[0], shape[1] / rng.uniform(1, 8))
    return as_bytes(lines * speckle * rng.uniform(0.9, 2))
