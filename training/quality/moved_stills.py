"""Clips simulated from a real still, by moving it in its own plane as a hand would."""

import cv2
import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.simulation.paths import Timing, hand_path
from USQualityGuidanceTraining.quality.augment import to_grey

_WIDTH_MM = 130.0
_NOISE = 0.06


def moved_frames(
    pixels: GreyImage, seed: int, *, unsteadiness: float = 1.0, fps: float = 16.0, duration_s: float = 2.0
) -> list[GreyImage]:
    """A settled hand's tremor and drift, with fresh noise. An `unsteadiness` of 10 is a shaking hand."""
    rng = np.random.default_rng(seed)
    shape = (pixels.shape[0], pixels.shape[1])
    still = geometry.image_pose((0, 0, 0), np.eye(3), _WIDTH_MM / shape[1], shape)
    path = hand_path(still, shape, rng, Timing(0, 0, duration_s, 0), fps=fps, unsteadiness=unsteadiness)
    frames = []
    for pose in path.image_to_model:
        to_still = np.linalg.solve(still, pose)[:2, [0, 1, 3]]
        moved = cv2.warpAffine(pixels, to_still, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        frames.append(to_grey(moved * (1 + _NOISE * rng.standard_normal(shape, dtype=np.float32))))
    return frames


def moved_still(pixels: GreyImage, seed: int, *, unsteadiness: float = 1.0, fps: float = 16.0) -> ArrayRecording:
    return ArrayRecording(moved_frames(pixels, seed, unsteadiness=unsteadiness, fps=fps), fps=fps, simulated=True)
