"""A guidance model: from an image to its description."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy.special import softmax

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import AnyPath, Floats, GreyImage
from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.head.probes import ProbedNetwork
from USQualityGuidanceLib.guidance.head.reader import HeadReader, Reading
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle
from USQualityGuidanceLib.networks.engine import Network, load_network
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork

TASK = "guidance"
DEFAULT_MODEL = "compact"
NETWORK_FILE, TISSUE_FILE = "descriptor.onnx", "tissue.onnx"
PROBES = "head_probes"
TISSUE_SHAPE = (96, 112)
_IMAGENET_WEIGHT = 1.7
"""ImageNet's features vary less from image to image than those that were learned on ultrasound."""
HEAD, PHANTOM, MIRRORED_HEAD, OTHER = range(4)
"""The kinds of image, in the order of the `compact` network. The first two each have an atlas."""


class Reads(StrEnum):
    """What a landmark set describes of each image."""

    PICTURE = "picture"
    """All of it, by the bundle's main network: for the phantom, and for bundles that have no other."""
    HEAD = "head"
    """The fetal head in it, cut out level."""
    TISSUE = "tissue"
    """All of it, by the main and the tissue network together: for any other anatomy."""


CALIBRATIONS = {Reads.PICTURE: "calibration", Reads.HEAD: "head_calibration", Reads.TISSUE: "tissue_calibration"}
"""Their names in a bundle's metadata."""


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

    def __getitem__(self, image: int) -> "Descriptions":
        """Of that image alone."""
        one = slice(image, image + 1)
        return Descriptions(self.vectors[one], self.kinds[one], self.atlas_planes[one], self.atlas_errors_mm[one])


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


def files_for(bundle: Bundle, reads: Reads) -> list[Path]:
    """Those of the bundle that a set depends on, whether or not they are there."""
    names = {
        Reads.PICTURE: [NETWORK_FILE],
        Reads.HEAD: [NETWORK_FILE, f"{PROBES}.safetensors"],
        Reads.TISSUE: [NETWORK_FILE, TISSUE_FILE],
    }
    return [bundle.model_path(name) for name in names[reads]]


def head_description(reading: Reading) -> Descriptions:
    """Of the head, cut out level."""
    kinds, planes = np.zeros((1, 4), np.float32), np.zeros((1, 2, 3, 3), np.float32)
    kinds[0, [HEAD, OTHER]], planes[0, HEAD] = (reading.head, 1 - reading.head), reading.plane
    errors_mm = np.full((1, 2), np.linalg.norm(reading.errors_mm), np.float32)
    return Descriptions(reading.appearance[None], kinds, planes, errors_mm)


def _in_no_atlas(vectors: Floats) -> Descriptions:
    kinds = np.eye(4, dtype=np.float32)[[OTHER] * len(vectors)]
    return Descriptions(vectors, kinds, np.zeros((len(vectors), 2, 3, 3), np.float32), np.ones_like(kinds[:, :2]))


def _as_input(small: Sequence[GreyImage]) -> Floats:
    return np.stack(small)[:, None] * np.float32(1 / 255)


class GuidanceModel:
    """A bundle's networks. Each is loaded when it is first needed."""

    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self.bundle, self._threads = bundle, threads
        self.input_shape: tuple[int, int] = tuple(bundle.metadata["input_shape"])
        self.can_read = {reads for reads in Reads if all(path.is_file() for path in files_for(bundle, reads))}
        if not self.can_read:
            raise InputError(bundle.model_path(NETWORK_FILE), "no such file")

    @classmethod
    def load(cls, name_or_folder: AnyPath = DEFAULT_MODEL, threads: int = 0) -> "GuidanceModel":
        return cls(open_bundle(name_or_folder, TASK), threads)

    @property
    def shipped(self) -> bool:
        return self.bundle.folder.parent == resource_path("Models").resolve()

    @property
    def stamp(self) -> str:
        """Identifies all of the weights."""
        return " ".join(self.stamp_for(reads) for reads in sorted(self.can_read))

    def stamp_for(self, reads: Reads) -> str:
        """Identifies those that a set depends on."""
        return "+".join(map(content_hash, files_for(self.bundle, reads)))

    def calibration_for(self, reads: Reads) -> Calibration:
        """For a set that has not calibrated its own."""
        return Calibration(**self.bundle.metadata.get(CALIBRATIONS[reads], {}))

    @cached_property
    def network(self) -> Network:
        return load_network(self.bundle.model_path(NETWORK_FILE), self._threads, self.bundle.metadata)

    @cached_property
    def _tissue_network(self) -> Network:
        return OnnxNetwork(self.bundle.model_path(TISSUE_FILE), self._threads)

    @cached_property
    def head_reader(self) -> HeadReader:
        return HeadReader(ProbedNetwork(self.network, self.input_shape, self.bundle.arrays(PROBES)))

    def shrunk(self, pixels: GreyImage, reads: Reads = Reads.PICTURE) -> GreyImage:
        """The whole image, as `describe` takes it."""
        return shrink(pixels, TISSUE_SHAPE if reads is Reads.TISSUE else self.input_shape)

    def describe(self, small: Sequence[GreyImage], reads: Reads = Reads.PICTURE) -> Descriptions:
        """Of images that have been `shrunk`."""
        if reads is Reads.TISSUE:
            layout = self.network(_as_input([shrink(each, self.input_shape) for each in small]))[0]
            texture, general = self._tissue_network(_as_input(small))
            joined = np.hstack([_IMAGENET_WEIGHT * texture, _IMAGENET_WEIGHT * general, layout])
            return _in_no_atlas(joined / np.linalg.norm(joined, axis=1, keepdims=True))
        vectors, *atlas = self.network(_as_input(small))
        if not atlas:
            return _in_no_atlas(vectors)
        planes, logits, _, cell_errors = atlas
        return Descriptions(vectors, softmax(logits, axis=1), planes, np.linalg.norm(cell_errors, axis=3).mean(axis=2))
