"""Names the plane of single frames, for callers that do not judge it."""

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.planes import OTHER
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.quality.backbone import shipped_backbone
from USQualityGuidanceLib.quality.clip import Sample, measure_clip
from USQualityGuidanceLib.quality.naming import name_plane


class Namer:
    def __init__(self, threads: int = 0) -> None:
        self._backbone = shipped_backbone(threads)

    def __call__(self, pixels: GreyImage, roi: Roi | None = None) -> str:
        """One of `STANDARD_PLANES`, or `other`. Give the `roi` if the shipped finder has found it already."""
        features = measure_clip([Sample(Frame(0, None, pixels), roi)], 0.0, self._backbone)
        return OTHER if isinstance(features, State) else name_plane(features.views).plane
