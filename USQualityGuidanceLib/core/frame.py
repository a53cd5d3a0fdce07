"""One image of a recording or a stream."""

from dataclasses import dataclass

from USQualityGuidanceLib.core.layout import NOTHING_STATED, Stated
from USQualityGuidanceLib.core.types import Chroma, GreyImage, Matrix


@dataclass(frozen=True, eq=False)
class Frame:
    index: int
    """Position in the source, from 0. Frames that a reader leaves out keep their numbers."""
    time_s: float | None
    """Seconds since the source's first frame; None for a still, or where the source has no timing."""
    pixels: GreyImage
    image_to_reference: Matrix | None = None
    """Pixel (column, row, 0, 1) to millimetres; None unless the whole transform chain is valid."""
    doppler: bool = False
    """Whether the source says that it shows colour flow or a spectral trace here."""
    chroma: Chroma | None = None
    """None for a grey frame."""
    stated: Stated = NOTHING_STATED
