"""Runs the networks that all `memory` models share, on one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import AnyPath, Floats, GreyImage
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.picture.finder import ROI_FILE, ROI_TASK, RoiFinder
from USQualityGuidanceLib.picture.region import backbone_input, crop_to_image, cut_out

TASK = "quality backbone"
SHIPPED = "backbone"
NETWORK_FILE = "backbone.onnx"
SCORING_FILES = (ROI_FILE, NETWORK_FILE, "pretraining.safetensors")
_FIRST_SHIPPED_FINDER = "6d9f009d9d5004b093267b0fd7efce8547872ef887145d616f163d32b40447e2"
"""The hash of release 0.1.0's. Any other in a bundle of that release is the user's own."""


@dataclass(frozen=True, eq=False)
class Appearance:
    """What the backbone makes of one frame. Maps cover the crop of `roi`, the right way round."""

    roi: Roi
    crop: GreyImage
    """With its gain as it was."""
    descriptor: Floats
    shadow: float
    """The share of the crop's echo that is lost to shadows."""
    views: Floats
    """The chance of each of `VIEWS`. Empty where the backbone names none."""
    structures: Floats
    """(len(STRUCTURES), rows, columns): the chance that each shows there."""
    features: Floats
    """(channels, rows, columns), less their mean over all pretraining images."""


@dataclass(frozen=True)
class _WithOwnRoi(Bundle):
    roi: Bundle

    def model_path(self, filename: str) -> Path:
        return self.roi.model_path(filename) if filename == ROI_FILE else super().model_path(filename)


def with_roi(roi: AnyPath) -> "Backbone":
    """The shipped backbone, on the regions that a bundle from `usqg train roi` finds."""
    return _shipped_with_finder_of(open_bundle(roi, ROI_TASK))


def _shipped_with_finder_of(other: Bundle) -> "Backbone":
    shipped = open_bundle(SHIPPED, TASK)
    return Backbone(_WithOwnRoi(shipped.folder, shipped.metadata, other))


@cache
def shipped_backbone(threads: int = 0) -> "Backbone":
    """Loaded once, for all the shipped models."""
    return Backbone(threads=threads)


class Backbone:
    def __init__(self, bundle: Bundle | None = None, threads: int = 0) -> None:
        self.bundle = bundle or open_bundle(SHIPPED, TASK)
        self.names_views = "views" in self.bundle.metadata
        """False for release 0.1.0's, a copy of which lives on in each bundle fitted with it."""
        self.find_roi = RoiFinder(self.bundle.model_path(ROI_FILE), threads)
        # In 8 bits it takes about 2 ms, which a GPU would not repay.
        self._network = OnnxNetwork(self.bundle.model_path(NETWORK_FILE), threads)
        self.digest = "".join(content_hash(self.bundle.model_path(name)) for name in (ROI_FILE, NETWORK_FILE))
        """The same for every copy of these networks, so that models share what they work out."""

    def look(self, pixels: GreyImage, roi: Roi, mirrorings: Sequence[bool]) -> list[Appearance]:
        steps = [-1 if mirrored else 1 for mirrored in mirrorings]
        crop = cut_out(pixels, crop_to_image(roi))
        levelled = backbone_input(crop, roi.shape)
        descriptors, shadows, views, structures, features = self._network(
            np.stack([levelled[None, :, ::step] for step in steps])
        )
        if not self.names_views:
            # It has one map, of the cavum and the ventricle together.
            views, structures = np.empty((len(steps), 0), np.float32), np.sqrt(structures)[:, None]
        return [
            Appearance(
                roi,
                crop,
                descriptors[row],
                float(shadows[row]),
                views[row],
                structures[row, ..., ::step],
                features[row, ..., ::step],
            )
            for row, step in enumerate(steps)
        ]

    def renewed(self) -> "Backbone":
        """What to fit a successor with: these networks, or the shipped ones in place of release 0.1.0's."""
        if self.names_views:
            return self
        if self.digest.startswith(_FIRST_SHIPPED_FINDER):
            return shipped_backbone()
        return _shipped_with_finder_of(self.bundle)

    def was_pretrained_on(self, content_hash: str) -> bool:
        return bytes.fromhex(content_hash) in self._pretraining

    @cached_property
    def _pretraining(self) -> set[bytes]:
        return {row.tobytes() for row in self.bundle.arrays("pretraining")["hashes"]}
