"""Chooses a frame's region of interest."""

from pathlib import Path

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.quality.region import FINDER_SIZE, finder_input, head_ellipse, imaged_sector, shrink


class RoiFinder:
    def __init__(self, network_path: Path) -> None:
        self._network = OnnxNetwork(network_path, threads=1)  # Too small to gain from a second thread.

    def __call__(self, pixels: GreyImage) -> Roi | None:
        """The skull where there is one, else the imaged sector; None for a blank frame."""
        small = shrink(pixels, FINDER_SIZE)
        sector = imaged_sector(small, pixels.shape)
        if sector is None:
            return None
        (logits,) = self._network(finder_input(small)[None, None])
        return head_ellipse(logits[0, 0], pixels.shape) or sector
