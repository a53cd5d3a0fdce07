"""The images of one connection as grey, and whether the scanner has frozen them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.pixels import Pixels, Window, to_grey, window_of
from USQualityGuidanceLib.quality import freeze

FROZEN_S = 0.35
"""How long a picture must have stood before the state says so."""


@dataclass(frozen=True, eq=False)
class _Shown:
    shape: tuple[int, ...]
    fingerprint: NDArray[np.int16]
    since_s: float


class StreamPictures:
    def __init__(self) -> None:
        self.frozen = False
        self._window: Window | None = None
        self._shown: _Shown | None = None

    def to_grey(self, pixels: Pixels) -> tuple[GreyImage, bool]:
        """The grey image, and whether its colours showed Doppler flow."""
        if pixels.dtype != np.uint8:
            # The window only widens, so that brightness does not follow each frame's brightest pixel.
            self._window = window_of([np.array(self._window or (0,), pixels.dtype), pixels])
        return to_grey(pixels, self._window)

    def has_changed(self, grey: GreyImage, time_s: float) -> bool:
        """Kept apart from the scorer's own test, so that a slow model cannot delay the state."""
        fingerprint, shown = freeze.fingerprint(grey), self._shown
        if shown and shown.shape == grey.shape and freeze.repeats(shown.fingerprint, fingerprint, self.frozen):
            self.frozen = time_s - shown.since_s >= FROZEN_S
            return False
        self._shown, self.frozen = _Shown(grey.shape, fingerprint, time_s), False
        return True
