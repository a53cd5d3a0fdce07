"""A `memory` quality model, and its bundle."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import content_hash, replacing
from USQualityGuidanceLib.core.types import AnyPath, Floats
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle, write_bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.quality import backbone as shared
from USQualityGuidanceLib.quality.backbone import Backbone
from USQualityGuidanceLib.quality.memory import Memory

TASK = "quality"
DEFAULT_MODEL = "transventricular"


@dataclass(frozen=True, eq=False)
class Examples:
    """Where each row of the memory came from, with no image and no path."""

    hashes: NDArray[np.uint8]
    """(rows, 32): the SHA-256 of the file."""
    frames: NDArray[np.int64]
    evidence: Floats
    """The clips' mean features, from which the gaze map is derived; empty where the anatomy head serves."""


class QualityModel:
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self.bundle = bundle
        self.name = bundle.name
        self.shipped = bundle.metadata.get("backbone") == shared.SHIPPED
        self.simulated = bool(bundle.metadata.get("simulated"))
        """Whether it learned from simulated scans."""
        self.backbone = Backbone(None if self.shipped else bundle, threads)
        arrays = bundle.arrays("memory")
        try:
            self.memory = Memory(*(arrays[part.name].astype(np.float32) for part in fields(Memory)))
            self.examples = Examples(**{part.name: arrays[part.name] for part in fields(Examples)})
        except KeyError as error:
            raise InputError(bundle.folder, f"the bundle's memory lacks {error}") from error

    @classmethod
    def load(cls, name_or_folder: AnyPath = DEFAULT_MODEL, threads: int = 0) -> "QualityModel":
        return cls(open_bundle(name_or_folder, TASK), threads)

    @cached_property
    def digest(self) -> str:
        """Differs between two models of one name."""
        return content_hash(self.bundle.model_path("memory.safetensors"))

    @property
    def evidence(self) -> Floats | None:
        return self.examples.evidence if self.examples.evidence.size else None

    def example_name(self, row: int) -> str:
        return f"{self.examples.hashes[row].tobytes().hex()}:{self.examples.frames[row]}"

    def has_seen(self, path: AnyPath) -> bool:
        """Whether this file is one of the model's good examples, or one that its backbone was pretrained on."""
        digest = recording_hash(path)
        remembered = (self.examples.hashes == np.frombuffer(bytes.fromhex(digest), np.uint8)).all(axis=1).any()
        return bool(remembered) or self.backbone.was_pretrained_on(digest)


def pixels_hash(pixels: NDArray[np.uint8]) -> str:
    """Stands for the content hash of an example that is no file."""
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def save_model(
    folder: AnyPath, backbone: Backbone, memory: Memory, examples: Examples, metadata: Mapping[str, Any]
) -> Bundle:
    """A user's bundle gets its own copy of the backbone, so that it scores the same whatever later releases ship."""
    arrays = {**asdict(memory), **asdict(examples), "descriptors": memory.descriptors.astype(np.float16)}
    about = {"method": "memory", **{key: backbone.bundle.metadata[key] for key in ("preprocessing", "data_source")}}
    bundle = write_bundle(folder, TASK, {**about, **metadata}, {"memory": arrays})
    if metadata.get("backbone") != shared.SHIPPED:
        for filename in shared.FILES:
            with replacing(bundle.model_path(filename)) as path:
                shutil.copyfile(backbone.bundle.model_path(filename), path)
    return bundle
