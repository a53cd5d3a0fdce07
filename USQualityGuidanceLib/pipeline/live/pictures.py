"""The images of one connection as frames and their pictures, and whether the scanner has frozen them."""

from dataclasses import replace
from functools import partial

import numpy as np

from USQualityGuidanceLib.core.layout import Stated, stated_aspect
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.pixels import Pixels, Window, frame_of, window_of
from USQualityGuidanceLib.picture.freeze import ChangeWatch
from USQualityGuidanceLib.picture.picture import Picture
from USQualityGuidanceLib.picture.reader import PictureReader
from USQualityGuidanceLib.pipeline.live.types import DOPPLER_KEY, ImageArrival

FROZEN_S = 0.35
"""How long a picture must have stood before the state says so."""


class StreamPictures:
    def __init__(self, stated: Stated) -> None:
        """`stated` is what the user and the PLUS configuration say."""
        self.is_new = True
        """Whether the last picture differed from those before. The scorer has its own test, which may run late."""
        self.frozen = False
        self.problem = ""
        self._stated, self._reader, self._changes = stated, PictureReader(), ChangeWatch()
        self._window: Window | None = None
        self._changed_s = 0.0

    def read(self, image: ImageArrival, index: int, time_s: float, image_to_reference: Matrix | None) -> Picture:
        stated = self._stated_of(image)
        window = partial(self._widened_window, image.pixels)
        frame = frame_of(index, time_s, image.pixels, window, image_to_reference, stated)
        if image.metadata.get(DOPPLER_KEY) == "true":
            frame = replace(frame, doppler=True)
        picture = self._reader.read(frame)
        self.is_new = self._changes.is_new(picture.pixels, time_s)
        if self.is_new:
            self._changed_s = time_s
        self.frozen = time_s - self._changed_s >= FROZEN_S
        return picture

    def _stated_of(self, image: ImageArrival) -> Stated:
        stated, (height, width, *_) = self._stated, image.pixels.shape
        if stated.region is not None and not stated.region.fits((height, width)):
            stated = replace(stated, region=None)
        if stated.crop is not None and not stated.crop.fits((height, width)):
            self.problem = f"the crop {stated.crop} is not used: it reaches outside the {width}x{height} image"
            stated = replace(stated, crop=None)
        spacing = image.image_to_world[:2, :2]
        if spacing[0, 1] == spacing[1, 0] == 0 and not image.image_to_world[2, :2].any():  # It is no tracked pose.
            stated = replace(stated, pixel_aspect=stated_aspect(*np.abs(spacing.diagonal())))
        return stated

    def _widened_window(self, pixels: Pixels) -> Window:
        """It only widens, so that brightness does not follow each frame's brightest pixel."""
        ends = (*window_of([pixels]), *(self._window or ()))
        self._window = min(ends), max(ends)
        return self._window
