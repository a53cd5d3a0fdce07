"""The input processing module of Zhao et al. (2023): each frame's region, and the flow between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage, Points
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import WINDOWS, crop_to_image, cut_out, is_blank
from USQualityGuidanceLib.quality.clip import CLIP_S, Sample, samples_at

_FULL_FLOW = 1 / 16
"""The movement between two frames, as a share of the crop's width, that is white in a flow map."""


@dataclass(frozen=True, eq=False)
class Crop:
    roi: Roi
    to_image: Points
    """(2, 3), from the crop's pixels to the frame's."""
    pixels: GreyImage
    smooth: GreyImage
    flows: dict[int, GreyImage] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ClipInput:
    frames: tuple[Frame, ...]
    crops: tuple[Crop, ...]
    pixels: NDArray[np.uint8]
    """(2, frames, size, size): the video, and how far each pixel moved since the frame before."""


class InputModule:
    """Training, files and streams all use it. Work on a frame is kept as long as its sample, for the next clip."""

    def __init__(self, settings: Settings, finder: RoiFinder | None) -> None:
        self._settings, self._finder, self._size = settings, finder, (settings.size, settings.size)
        self._crops: WeakKeyDictionary[Sample, Crop | None] = WeakKeyDictionary()
        # One window for both kinds of region, so that its outline cannot tell the network what the finder decided.
        window = cv2.resize(WINDOWS["ellipse"], self._size, interpolation=cv2.INTER_AREA)
        self._window = window if settings.blank_outside and finder is not None else 1.0

    def __call__(self, samples: Sequence[Sample], end_s: float) -> ClipInput | None:
        """Frames evenly spread over the clip that ends just before `end_s`; None if one is blank."""
        count = self._settings.frames
        chosen = samples_at(samples, end_s - np.arange(count)[::-1] * CLIP_S / count)
        crops = []
        for sample in chosen:
            if sample not in self._crops:
                self._crops[sample] = self._crop(sample)
            if (crop := self._crops[sample]) is None:
                return None
            crops.append(crop)
        pixels = np.zeros((2, count, *self._size), np.uint8)
        pixels[0] = [crop.pixels for crop in crops]
        if self._settings.flow:
            for place, (earlier, later) in enumerate(pairwise(crops)):
                index = chosen[place].frame.index
                if later is not earlier and index not in later.flows:
                    later.flows[index] = flow_map(earlier.smooth, later.smooth, self._settings.flow_window_px)
                pixels[1, place + 1] = later.flows.get(index, 0)
            pixels[1, 0] = pixels[1, 1]
        return ClipInput(tuple(sample.frame for sample in chosen), tuple(crops), pixels)

    def _crop(self, sample: Sample) -> Crop | None:
        frame = sample.frame.pixels
        if self._finder is None:
            height, width = frame.shape
            roi = (
                None if is_blank(frame) else Roi(width / 2 - 0.5, height / 2 - 0.5, width / 2, height / 2, 0, "sector")
            )
        else:
            roi = sample.roi or self._finder(frame)
        if roi is None:
            return None
        to_image = crop_to_image(roi, self._size)
        if self._settings.resampling == "area":
            cut = cut_out(frame, to_image, self._size)
        else:
            cut = cv2.warpAffine(frame, to_image, self._size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        pixels = cv2.normalize((cut * self._window).astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        smooth = cv2.medianBlur(pixels, self._settings.median_px) if self._settings.flow else pixels
        return Crop(roi, to_image, pixels, smooth)


def flow_map(earlier: GreyImage, later: GreyImage, window_px: int) -> GreyImage:
    """The length of Farneback's flow, with OpenCV's usual values for all but the window."""
    flow = cv2.calcOpticalFlowFarneback(earlier, later, None, 0.5, 3, window_px, 3, 5, 1.2, 0)
    lengths = cv2.magnitude(flow[..., 0], flow[..., 1]) / (_FULL_FLOW * earlier.shape[1])
    return np.rint(255 * np.minimum(lengths, 1)).astype(np.uint8)


def network_input(pixels: NDArray[np.uint8], settings: Settings) -> Floats:
    """`ClipInput.pixels` as a batch of one, between -1 and 1, without what the network does not take."""
    return pixels[None, : 2 if settings.flow else 1, -settings.frames :].astype(np.float32) / 127.5 - 1
