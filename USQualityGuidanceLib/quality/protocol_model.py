"""Names a clip's plane, and has that plane's model judge it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.planes import OTHER, STANDARD_PLANES
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.protocol import Protocol, is_protocol
from USQualityGuidanceLib.picture.picture import Picture, gaze_in_frame, heat_in_picture, layout_of
from USQualityGuidanceLib.quality.backbone import shipped_backbone
from USQualityGuidanceLib.quality.calibration import Calibration
from USQualityGuidanceLib.quality.clip import ClipFeatures, Sample, measure_clip
from USQualityGuidanceLib.quality.memory_model import MemoryModel
from USQualityGuidanceLib.quality.model import Assessment, QualityModel
from USQualityGuidanceLib.quality.naming import name_plane


class ProtocolModel(QualityModel):
    """The shipped backbone names the standard planes. A user's own plane is known by its model's good clips."""

    def __init__(self, protocol: Protocol, threads: int = 0) -> None:
        self._backbone = shipped_backbone(threads)
        super().__init__(self._backbone.bundle)
        self._models = {plane: _load(protocol, plane, threads) for plane in protocol.planes}
        self._own_planes = [plane for plane in protocol.planes if plane not in STANDARD_PLANES]
        self.name, self.location, self.planes = protocol.name, protocol.location, protocol.planes
        self.reads_whole_frame = False
        self.shipped = all(model.shipped for model in self._models.values())
        self.simulated = any(model.simulated for model in self._models.values())

    @property
    def calibration(self) -> Calibration:  # type: ignore[override]
        raise UsageError(f"{self.name} has a threshold for each plane. Name one plane's model, such as abdomen")

    @cached_property
    def digest(self) -> str:
        parts = [self._backbone.digest, *(f"{plane}={model.digest}" for plane, model in self._models.items())]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def model_of(self, plane: str) -> QualityModel:
        if plane not in self._models:
            raise UsageError(f'the protocol {self.name} has no plane "{plane}". It has: {", ".join(self.planes)}')
        return self._models[plane]

    def assess(self, samples: Sequence[Sample], end_s: float) -> Assessment | State:
        features = measure_clip(samples, end_s, self._backbone)
        if isinstance(features, State):
            return features
        named = self._named(features)
        results = [self._judge(plane, samples, end_s, features) for plane in (*named[:1], *self._own_planes)]
        candidates = [result for result in results if isinstance(result, Assessment) and self._may_be(result)]
        if not candidates:
            return State.OTHER_VIEW
        best = max(candidates, key=lambda result: self._models[result.plane].calibration.quality(result.anomaly))
        return replace(best, between=next((plane for plane in named if plane != best.plane), ""))

    def gaze_of(self, frame: Frame, roi: Roi | None = None) -> GazeMap | None:
        """None for another view, too."""
        result = self.assess([Sample(frame, roi)], 0.0)
        return None if isinstance(result, State) else result.gaze[-1]

    def has_seen(self, path: AnyPath) -> bool:
        return any(model.has_seen(path) for model in self._models.values())

    def _named(self, features: ClipFeatures) -> list[str]:
        """The protocol's standard planes that the clip may be, the likelier first."""
        if len(self._own_planes) == len(self.planes):
            return []
        name = name_plane(features.views)
        # A clip that is most likely no plane at all is not given to its runner-up.
        return [plane for plane in name if plane in self._models and name.plane != OTHER]

    def _judge(self, plane: str, samples: Sequence[Sample], end_s: float, features: ClipFeatures) -> Assessment | State:
        model = self._models[plane]
        if isinstance(model, MemoryModel) and model.backbone.digest == self._backbone.digest:
            return replace(model.judge(features), plane=plane)
        result = _on_whole_frames(model, samples, end_s) if model.reads_whole_frame else model.assess(samples, end_s)
        return result if isinstance(result, State) else replace(result, plane=plane)

    def _may_be(self, result: Assessment) -> bool:
        """A clip is a user's own plane only if it looks like it, though it may miss other criteria."""
        if result.plane in STANDARD_PLANES or not self._models[result.plane].calibration.flags(result.anomaly):
            return True
        return bool(result.misses) and all(miss.criterion != "appearance" for miss in result.misses)


def _on_whole_frames(model: QualityModel, samples: Sequence[Sample], end_s: float) -> Assessment | State:
    """For a model that never learned from pictures. Its gaze maps come back in the pictures' pixels."""
    pictured = layout_of(samples[-1].frame)
    frames = [s.frame.as_whole_frame() if isinstance(s.frame, Picture) else s.frame for s in samples]
    whole, roi = layout_of(frames[-1]), samples[-1].roi
    roi = roi and whole.roi_in_picture(pictured.roi_in_frame(roi))
    result = model.assess([Sample(frame, roi) for frame in frames], end_s)
    if isinstance(result, State):
        return result
    in_frame = (gaze_in_frame(gaze, whole) for gaze in result.gaze)
    maps = (replace(g, roi=pictured.roi_in_picture(g.roi), heat=heat_in_picture(g.heat, pictured)) for g in in_frame)
    return replace(result, gaze=tuple(maps))


def _load(protocol: Protocol, plane: str, threads: int) -> QualityModel:
    location = protocol.models[plane]
    try:
        if is_protocol(location):
            raise UsageError(f"{location}: is a protocol itself")
        return QualityModel.load(location, threads)
    except UsageError as error:
        raise InputError(protocol.location, f'the model of "{plane}" cannot be used: {error}') from error
