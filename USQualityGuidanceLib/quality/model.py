"""The one interface to every method of scoring a clip."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle
from USQualityGuidanceLib.io.protocol import is_protocol, read_protocol
from USQualityGuidanceLib.quality.calibration import Calibration
from USQualityGuidanceLib.quality.clip import Sample
from USQualityGuidanceLib.quality.criteria import Miss

TASK = "quality"
DEFAULT_MODEL = "transventricular"
METHODS = {"memory": "memory_model.MemoryModel", "reconstruction": "reconstruction.ReconstructionModel"}
"""The class that serves each `method` of a bundle."""


@dataclass(frozen=True, eq=False)
class Assessment:
    anomaly: float
    gaze: tuple[GazeMap, ...]
    cause: str = ""
    """What to mend first, should the clip be flagged."""
    nearest_example: str = ""
    misses: tuple[Miss, ...] = ()
    """The criteria missed, where the method has criteria and flags the clip."""
    plane: str = ""
    """Where the model chose among several."""
    between: str = ""


class QualityModel(ABC):
    calibration: Calibration

    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self.bundle = bundle
        self.name = bundle.name
        self.location = bundle.name if bundle.folder.parent == resource_path("Models").resolve() else str(bundle.folder)
        """What `load` takes to load it again."""
        self.shipped = bool(bundle.metadata.get("shipped"))
        self.simulated = bool(bundle.metadata.get("simulated"))
        """Whether it learned from simulated scans."""
        self.reads_whole_frame = bool(bundle.metadata.get("reads_whole_frame")) and not self.shipped
        """Whether it learned from frames as they came, and so must be given them and not their pictures."""
        plane = bundle.metadata.get("plane", self.name if self.shipped else "")
        self.planes: tuple[str, ...] = (str(plane),) if plane else ()
        """What it judges, in an exam's order. Empty for a user's model whose plane has no name."""

    @staticmethod
    def load(name_or_folder: AnyPath = DEFAULT_MODEL, threads: int = 0) -> "QualityModel":
        """`auto`, a protocol's file, a shipped model or a bundle's folder. `threads=0` uses every core."""
        if is_protocol(name_or_folder):
            from USQualityGuidanceLib.quality.protocol_model import ProtocolModel  # It is made of models.

            return ProtocolModel(read_protocol(name_or_folder), threads)
        bundle = open_bundle(name_or_folder, TASK)
        method = str(bundle.metadata.get("method"))
        if method not in METHODS:
            raise InputError(bundle.folder, f"its method, {method}, is none of {', '.join(METHODS)}")
        module, _, name = f"{__package__}.{METHODS[method]}".rpartition(".")
        model: QualityModel = getattr(importlib.import_module(module), name)(bundle, threads)
        return model

    def model_of(self, plane: str) -> "QualityModel":
        """The model that judges one of `planes`: this one, unless it is a protocol."""
        return self

    @property
    @abstractmethod
    def digest(self) -> str:
        """Differs between two models of one name."""

    @abstractmethod
    def assess(self, samples: Sequence[Sample], end_s: float) -> Assessment | State:
        """Scores the clip that ends just before `end_s`, or one sample as a still, or says why it has no score."""

    @abstractmethod
    def gaze_of(self, frame: Frame, roi: Roi | None = None) -> GazeMap | None:
        """None for a blank frame."""

    @abstractmethod
    def has_seen(self, path: AnyPath) -> bool:
        """Whether this file played a part in training or calibration."""
