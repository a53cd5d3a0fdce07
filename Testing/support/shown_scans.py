"""A simulated head, and the answers for it however it is shown."""

from functools import cache

import cv2
import numpy as np

from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

SHAPE = (360, 480)


@cache
def _phantom():
    return Phantom(0)


@cache
def head(probe=CURVILINEAR):
    return _phantom().render(Fetus().plane("transventricular", SHAPE, 120), SHAPE, Look(probe))


def steady_hand(grey, seconds, fps=20, drift_px=3):
    """The picture, drifting a little, with fresh speckle in each frame."""
    rng, frames = np.random.default_rng(0), []
    for time_s in np.arange(round(seconds * fps)) / fps:
        drift = np.array([[1, 0, drift_px * np.sin(2 * time_s)], [0, 1, drift_px * np.sin(3 * time_s) * 2 / 3]])
        speckle = 1 + 0.1 * rng.standard_normal(grey.shape, np.float32)
        frames.append((cv2.warpAffine(grey, drift, grey.shape[::-1]) * speckle + 0.5).clip(0, 255).astype(np.uint8))
    return np.stack(frames)


def with_flow(rgb):
    """A vessel towards the probe, and one away."""
    flow, (rows, columns) = rgb.copy(), rgb.shape[:2]
    cv2.ellipse(flow, (columns // 2, rows // 2), (columns // 16, rows // 30), 30, 0, 360, (225, 40, 10), -1)
    cv2.ellipse(flow, (columns * 4 // 7, rows * 4 // 7), (columns // 20, rows // 28), 60, 0, 360, (10, 80, 235), -1)
    return flow
