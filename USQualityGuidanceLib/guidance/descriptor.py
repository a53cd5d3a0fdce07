"""A guidance model: from an image to its description."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.special import softmax

from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import AnyPath, Floats, GreyImage
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle
from USQualityGuidanceLib.networks.engine import load_network

TASK = "guidance"
DEFAULT_MODEL = "compact"
NETWORK_FILE = "descriptor.onnx"
HEAD, PHANTOM, MIRRORED_HEAD, OTHER = range(4)
"""The kinds of image, in the order of the `compact` network. The first two each have an atlas."""


@dataclass(frozen=True, eq=False)
class Descriptions:
    """Of n images. A model that knows no atlas calls every image `OTHER`."""

    vectors: Floats
    """(n, size), of unit length."""
    kinds: Floats
    """(n, 4) probabilities."""
    atlas_planes: Floats
    """(n, 2, 3, 3): where the network would put the image in each atlas."""
    atlas_errors_mm: Floats
    """(n, 2): how far off it expects to be."""


def shrink(pixels: GreyImage, shape: Sequence[int]) -> GreyImage:
    """The whole image at a network's input size. Training and use share this."""
    rows, columns = shape
    if pixels.size > 16 * rows * columns:
        # Averaging by a whole factor is many times faster than by any other.
        pixels = cv2.resize(pixels, (4 * columns, 4 * rows), interpolation=cv2.INTER_LINEAR)
    smaller = pixels.shape[0] >= rows and pixels.shape[1] >= columns
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR)


def is_blank(small: GreyImage) -> bool:
    """Whether a shrunk image shows next to nothing."""
    return bool(cv2.meanStdDev(small)[1].item() < 1.0)


class GuidanceModel:
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self.bundle = bundle
        self.input_shape: tuple[int, int] = tuple(bundle.metadata["input_shape"])
        self._network = load_network(bundle.model_path(NETWORK_FILE), threads, bundle.metadata)

    @classmethod
    def load(cls, name_or_folder: AnyPath = DEFAULT_MODEL, threads: int = 0) -> "GuidanceModel":
        return cls(open_bundle(name_or_folder, TASK), threads)

    @property
    def shipped(self) -> bool:
        return self.bundle.folder.parent == resource_path("Models").resolve()

    @cached_property
    def stamp(self) -> str:
        """Identifies the weights."""
        return content_hash(self.bundle.model_path(NETWORK_FILE))

    def describe(self, small: Sequence[GreyImage]) -> Descriptions:
        """Of images that `shrink` brought to `input_shape`."""
        vectors, *atlas = self._network(np.stack(small)[:, None] * np.float32(1 / 255))
        if not atlas:
            kinds = np.eye(4, dtype=np.float32)[[OTHER] * len(small)]
            return Descriptions(vectors, kinds, np.zeros((len(small), 2, 3, 3), np.float32), np.ones_like(kinds[:, :2]))
        planes, logits, _, cell_errors = atlas
        return Descriptions(vectors, softmax(logits, axis=1), planes, np.linalg.norm(cell_errors, axis=3).mean(axis=2))
