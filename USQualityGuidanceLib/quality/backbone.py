"""Runs the networks that all `memory` models share, on one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import AnyPath, Floats, GreyImage
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.picture.finder import ROI_FILE, ROI_TASK, RoiFinder
from USQualityGuidanceLib.picture.region import backbone_input, crop_to_image, cut_out

TASK = "quality backbone"
SHIPPED = "backbone"
SCORING_FILES = (ROI_FILE, "backbone.onnx", "pretraining.safetensors")


@dataclass(frozen=True, eq=False)
class Appearance:
    """What the backbone makes of one frame. Maps cover the crop of `roi`, the right way round."""

    roi: Roi
    descriptor: Floats
    shadow: float
    """The share of the crop's echo that is lost to shadows."""
    transventricular: float
    """How likely it is that this is the plane whose structures `structures` knows."""
    structures: Floats
    """(rows, columns): where the cavum and the lateral ventricle lie."""
    features: Floats
    """(channels, rows, columns), less their mean over all pretraining images."""


@dataclass(frozen=True)
class _WithOwnRoi(Bundle):
    roi: Bundle

    def model_path(self, filename: str) -> Path:
        return self.roi.model_path(filename) if filename == ROI_FILE else super().model_path(filename)


def with_roi(roi: AnyPath) -> "Backbone":
    """The shipped backbone, on the regions that a bundle from `usqg train roi` finds."""
    shipped = open_bundle(SHIPPED, TASK)
    return Backbone(_WithOwnRoi(shipped.folder, shipped.metadata, open_bundle(roi, ROI_TASK)))


class Backbone:
    def __init__(self, bundle: Bundle | None = None, threads: int = 0) -> None:
        self.bundle = bundle or open_bundle(SHIPPED, TASK)
        self.find_roi = RoiFinder(self.bundle.model_path(ROI_FILE), threads)
        # In 8 bits it takes about 2 ms, which a GPU would not repay.
        self._network = OnnxNetwork(self.bundle.model_path("backbone.onnx"), threads)

    def look(self, pixels: GreyImage, roi: Roi, mirrorings: Sequence[bool]) -> list[Appearance]:
        steps = [-1 if mirrored else 1 for mirrored in mirrorings]
        crop = backbone_input(cut_out(pixels, crop_to_image(roi)), roi.shape)
        outputs = self._network(np.stack([crop[None, :, ::step] for step in steps]))
        return [
            Appearance(roi, descriptor, float(shadow), float(plane), structures[:, ::step], features[..., ::step])
            for step, descriptor, shadow, plane, structures, features in zip(steps, *outputs, strict=True)
        ]

    def was_pretrained_on(self, content_hash: str) -> bool:
        return bytes.fromhex(content_hash) in self._pretraining

    @cached_property
    def _pretraining(self) -> set[bytes]:
        return {row.tobytes() for row in self.bundle.arrays("pretraining")["hashes"]}
