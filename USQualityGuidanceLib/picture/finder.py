"""Chooses a frame's region of interest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.roi import ANATOMIES, Anatomy, Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.picture.region import (
    FINDER_SIZE,
    anatomy_ellipse,
    finder_input,
    head_ellipse,
    imaged_sector,
    shrink,
)

ROI_TASK = "region of interest"
ROI_FILE = "roi.onnx"


class RoiFinder:
    """Runs a segmentation network, or a spatial transformer."""

    def __init__(self, network_path: Path, threads: int = 1) -> None:
        self._network = OnnxNetwork(network_path, threads)
        # A finder of one map names it "head" if it is the shipped kind, and "region" if a user trained it.
        self._anatomy: Anatomy = "skull" if self._network.output_names == ["head"] else ""

    def __call__(self, pixels: GreyImage) -> Roi | None:
        """The skull, trunk or femur, as `Roi.anatomy` says, else the imaged sector; None for a blank frame."""
        small = shrink(pixels, FINDER_SIZE)
        sector = imaged_sector(small, pixels.shape)
        if sector is None:
            return None
        ((output,),) = self._network(finder_input(small)[None, None])
        if output.shape == (2, 3):
            return transformed_circle(output, pixels.shape)
        if len(output) == len(ANATOMIES):
            return anatomy_ellipse(output, pixels.shape) or sector
        roi = head_ellipse(output[0], pixels.shape)
        return sector if roi is None else replace(roi, anatomy=self._anatomy)


def transformed_circle(theta: Floats, frame_shape: tuple[int, ...]) -> Roi:
    """The ellipse that `theta` makes of the unit circle, where the frame spans -1 to 1 both ways."""
    half = np.array(frame_shape[::-1]) / 2
    axes, radii, _ = np.linalg.svd(theta[:, :2] * half[:, None])
    angle_deg = (np.degrees(np.arctan2(axes[1, 0], axes[0, 0])) + 90) % 180 - 90
    (x, y), (long, short) = (theta[:, 2] + 1) * half - 0.5, np.maximum(radii, 1)
    return Roi(float(x), float(y), float(long), float(short), float(angle_deg))
