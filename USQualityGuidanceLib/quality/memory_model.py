"""The `memory` method, and its bundle."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import content_hash, replacing
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Floats
from USQualityGuidanceLib.io.bundle import Bundle, write_bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.quality.backbone import SCORING_FILES, Backbone, shipped_backbone
from USQualityGuidanceLib.quality.calibration import Calibration
from USQualityGuidanceLib.quality.clip import ClipFeatures, Sample, measure_clip
from USQualityGuidanceLib.quality.criteria import NO_CRITERIA, Criteria, Miss
from USQualityGuidanceLib.quality.gaze import GazeHead
from USQualityGuidanceLib.quality.memory import AT_TOLERANCE, Memory
from USQualityGuidanceLib.quality.model import TASK, Assessment, QualityModel

_CAUSES = ("appearance", "shadow", "motion", "motion")
_FROM_BACKBONE = ("preprocessing", "views", "structures", "data_source")
_ADVICE = {
    "appearance": "Check the plane: it looks unlike the good clips.",
    "shadow": "Move the probe to look past the shadow.",
    "motion": "Hold the probe still.",
}


@dataclass(frozen=True, eq=False)
class Examples:
    """Where each row of the memory came from, with no image and no path."""

    hashes: NDArray[np.uint8]
    """(rows, 32): the SHA-256 of the file."""
    frames: NDArray[np.int64]

    def name(self, row: int) -> str:
        return f"{self.hashes[row].tobytes().hex()}:{self.frames[row]}"


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a fit learns from the good clips."""

    memory: Memory
    calibration: Calibration
    criteria: Criteria
    examples: Examples
    gaze: GazeHead


class MemoryModel(QualityModel):
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        super().__init__(bundle)
        self.backbone = shipped_backbone(threads) if self.shipped else Backbone(bundle, threads)
        try:
            learned = _read(bundle.arrays("memory"), str(bundle.metadata.get("region", "")))
        except KeyError as error:
            raise InputError(bundle.folder, f"the bundle's memory lacks {error}") from error
        self.memory, self.calibration, self.criteria = learned.memory, learned.calibration, learned.criteria
        self.examples, self.gaze = learned.examples, learned.gaze

    @cached_property
    def digest(self) -> str:
        return content_hash(self.bundle.model_path("memory.safetensors"))

    def assess(self, samples: Sequence[Sample], end_s: float) -> Assessment | State:
        features = measure_clip(samples, end_s, self.backbone)
        return features if isinstance(features, State) else self.judge(features)

    def judge(self, features: ClipFeatures) -> Assessment:
        """A criterion that is missed lifts the anomaly past the threshold, by as much as it is missed."""
        terms, nearest = self.memory.compare(features.descriptor, features.cues)
        anomaly = float(terms.sum())
        misses = list(self.criteria.misses(features.readings))
        lifted = [self.calibration.anomaly_at(miss.shortfall) for miss in misses]
        if self.calibration.flags(anomaly):
            misses += self._causes(terms)
        gaze = tuple(self.gaze.map(frame, look) for frame, look in dict(features.looks).items())
        example = "" if self.shipped else self.examples.name(nearest)
        cause = misses[0].criterion if misses else ""
        return Assessment(max([anomaly, *lifted]), gaze, cause, example, tuple(misses))

    def gaze_of(self, frame: Frame, roi: Roi | None = None) -> GazeMap | None:
        sample = Sample(frame, roi)
        region = sample.region(self.backbone)
        return None if region is None else self.gaze.map(frame, sample.look(self.backbone, region, mirrored=False))

    def _causes(self, terms: Floats) -> list[Miss]:
        """Of an anomaly past the threshold: its largest term, and each other that is past its own limit."""
        limits = np.array([self.calibration.threshold[0], *[AT_TOLERANCE] * (len(terms) - 1)])
        order = np.argsort(-terms)
        causes = dict.fromkeys(_CAUSES[row] for row in order if row == order[0] or terms[row] > limits[row])
        return [Miss(cause, _ADVICE[cause]) for cause in causes]

    def has_seen(self, path: AnyPath) -> bool:
        digest = recording_hash(path)
        remembered = (self.examples.hashes == np.frombuffer(bytes.fromhex(digest), np.uint8)).all(axis=1).any()
        return bool(remembered) or self.backbone.was_pretrained_on(digest)


def _read(arrays: Mapping[str, NDArray[Any]], region: str) -> Learned:
    """A bundle of format 1 has no criteria, and its backbone has one map of structures."""
    criteria = NO_CRITERIA
    if region:
        criteria = Criteria(region, arrays["structures"], arrays["typical"], arrays["limits"])
    return Learned(
        Memory(arrays["descriptors"].astype(np.float32), arrays["log_distance"], arrays["tolerances"]),
        Calibration(arrays["held_out"], arrays["threshold"]),
        criteria,
        Examples(arrays["hashes"], arrays["frames"]),
        GazeHead(arrays["gaze_weights"], criteria.structures if region else np.array([0]), arrays["gaze_label"]),
    )


def save_model(folder: AnyPath, backbone: Backbone, learned: Learned, metadata: Mapping[str, Any]) -> Bundle:
    """A user's bundle gets its own copy of the backbone, so that it scores the same whatever later releases ship."""
    arrays: dict[str, Any] = {
        "descriptors": learned.memory.descriptors.astype(np.float16),
        "log_distance": learned.memory.log_distance,
        "tolerances": learned.memory.tolerances,
        "held_out": learned.calibration.held_out,
        "threshold": learned.calibration.threshold,
        "structures": learned.criteria.structures,
        "typical": learned.criteria.typical,
        "limits": learned.criteria.limits,
        "hashes": learned.examples.hashes,
        "frames": learned.examples.frames,
        "gaze_weights": learned.gaze.gaze_weights,
        "gaze_label": learned.gaze.gaze_label,
    }
    shared = {key: value for key, value in backbone.bundle.metadata.items() if key in _FROM_BACKBONE}
    about = {"method": "memory", **shared, "region": learned.criteria.kind, **metadata}
    bundle = write_bundle(folder, TASK, about, {"memory": arrays})
    if not metadata.get("shipped"):
        for filename in SCORING_FILES:
            with replacing(bundle.model_path(filename)) as path:
                shutil.copyfile(backbone.bundle.model_path(filename), path)
    return bundle
