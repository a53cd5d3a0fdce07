"""The `memory` method, and its bundle."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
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
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.bundle import Bundle, write_bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.quality.backbone import SCORING_FILES, Backbone
from USQualityGuidanceLib.quality.calibration import Calibration
from USQualityGuidanceLib.quality.clip import Sample, measure_clip
from USQualityGuidanceLib.quality.gaze import GazeHead
from USQualityGuidanceLib.quality.memory import Memory
from USQualityGuidanceLib.quality.model import TASK, Assessment, QualityModel

_CAUSES = ("appearance", "shadow", "motion", "motion")


@dataclass(frozen=True, eq=False)
class Examples:
    """Where each row of the memory came from, with no image and no path."""

    hashes: NDArray[np.uint8]
    """(rows, 32): the SHA-256 of the file."""
    frames: NDArray[np.int64]

    def name(self, row: int) -> str:
        return f"{self.hashes[row].tobytes().hex()}:{self.frames[row]}"


class MemoryModel(QualityModel):
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        super().__init__(bundle)
        self.backbone = Backbone(None if self.shipped else bundle, threads)
        arrays = bundle.arrays("memory")

        def part(kind: Any) -> Any:
            return kind(*(arrays[field.name] for field in fields(kind)))

        try:
            arrays["descriptors"] = arrays["descriptors"].astype(np.float32)
            self.memory, self.calibration, self.examples, self.gaze = map(
                part, (Memory, Calibration, Examples, GazeHead)
            )
        except KeyError as error:
            raise InputError(bundle.folder, f"the bundle's memory lacks {error}") from error

    @cached_property
    def digest(self) -> str:
        return content_hash(self.bundle.model_path("memory.safetensors"))

    def assess(self, samples: Sequence[Sample], end_s: float) -> Assessment | State:
        features = measure_clip(samples, end_s, self.backbone)
        if isinstance(features, State):
            return features
        terms, nearest = self.memory.compare(features.descriptor, features.cues)
        gaze = tuple(self.gaze.map(frame, look) for frame, look in dict(features.looks).items())
        example = "" if self.shipped else self.examples.name(nearest)
        return Assessment(float(terms.sum()), gaze, _CAUSES[terms.argmax()], example)

    def gaze_of(self, frame: Frame, roi: Roi | None = None) -> GazeMap | None:
        look = Sample(frame, roi).look(self.backbone, mirrored=False)
        return None if look is None else self.gaze.map(frame, look)

    def has_seen(self, path: AnyPath) -> bool:
        digest = recording_hash(path)
        remembered = (self.examples.hashes == np.frombuffer(bytes.fromhex(digest), np.uint8)).all(axis=1).any()
        return bool(remembered) or self.backbone.was_pretrained_on(digest)


def save_model(
    folder: AnyPath,
    backbone: Backbone,
    parts: tuple[Memory, Calibration, Examples, GazeHead],
    metadata: Mapping[str, Any],
) -> Bundle:
    """A user's bundle gets its own copy of the backbone, so that it scores the same whatever later releases ship."""
    arrays = {name: values for part in parts for name, values in asdict(part).items()}
    arrays["descriptors"] = arrays["descriptors"].astype(np.float16)
    about = {"method": "memory", **{key: backbone.bundle.metadata[key] for key in ("preprocessing", "data_source")}}
    bundle = write_bundle(folder, TASK, {**about, **metadata}, {"memory": arrays})
    if not metadata.get("shipped"):
        for filename in SCORING_FILES:
            with replacing(bundle.model_path(filename)) as path:
                shutil.copyfile(backbone.bundle.model_path(filename), path)
    return bundle
