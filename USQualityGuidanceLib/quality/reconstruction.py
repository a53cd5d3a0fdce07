"""The `reconstruction` method, as a trained bundle serves it. Needs no torch."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Floats
from USQualityGuidanceLib.io.bundle import Bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.networks.engine import load_network
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceLib.picture.finder import ROI_FILE, RoiFinder
from USQualityGuidanceLib.quality.calibration import Calibration
from USQualityGuidanceLib.quality.clip import CLIP_S, HOP_S, Sample
from USQualityGuidanceLib.quality.gaze import RECORDED_LABEL, SIMULATED_LABEL, frame_heat
from USQualityGuidanceLib.quality.model import Assessment, QualityModel
from USQualityGuidanceLib.quality.reconstruction_input import ClipInput, InputModule, network_input

METHOD = "reconstruction"
NETWORK_FILE = "reconstruction.onnx"
ERROR_LABEL = "reconstruction error, not eye tracking"


class ReconstructionModel(QualityModel):
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        super().__init__(bundle)
        arrays = bundle.arrays(METHOD)
        try:
            self.settings = Settings().changed(bundle.metadata["settings"])
            self.calibration = Calibration(arrays["held_out"], arrays["threshold"])
            self._seen = {row.tobytes().hex() for row in arrays["hashes"]}
            self._still_offset = float(arrays["still_offset"][0])
            self.memory_items: NDArray[np.uint8] = arrays["memory_items"]
            """(M, size, size): the last frame that each item of the memory decodes to."""
        except (AttributeError, KeyError, UsageError) as error:
            raise InputError(bundle.folder, f"the bundle is incomplete, or from a newer release ({error})") from error
        finder = None if self.settings.roi == "none" else RoiFinder(bundle.model_path(ROI_FILE))
        self._inputs = InputModule(self.settings, finder)
        self._network = load_network(bundle.model_path(NETWORK_FILE), threads, bundle.metadata)
        learned = SIMULATED_LABEL if bundle.metadata.get("gaze_simulated") else RECORDED_LABEL
        self._label = learned if self.settings.gaze_weight else ERROR_LABEL

    @cached_property
    def digest(self) -> str:
        parts = [content_hash(self.bundle.model_path(name)) for name in (NETWORK_FILE, f"{METHOD}.safetensors")]
        return hashlib.sha256("".join(parts).encode()).hexdigest()

    def assess(self, samples: Sequence[Sample], end_s: float) -> Assessment | State:
        clip = self._inputs(samples, end_s)
        if clip is None:
            return State.BLANK
        anomaly, rebuilt, *gaze = self._network(network_input(clip.pixels, self.settings))
        maps = (
            np.maximum(gaze[0][0, 0] + 1, 0) if gaze else np.abs(clip.pixels[0] / np.float32(127.5) - 1 - rebuilt[0, 0])
        )
        stride = max(round(len(maps) * HOP_S / CLIP_S), 1)
        places = {clip.frames[place].index: place for place in range(stride - 1, len(maps), stride)}
        heats = tuple(self._on_frame(clip, place, maps[place]) for place in places.values())
        return Assessment(float(anomaly[0]) + (self._still_offset if len(samples) == 1 else 0), heats, "appearance")

    def rebuild(self, samples: Sequence[Sample], end_s: float) -> NDArray[np.uint8] | None:
        """(2, frames, size, size): the video that the network is given, and what it makes of it."""
        clip = self._inputs(samples, end_s)
        if clip is None:
            return None
        rebuilt = self._network(network_input(clip.pixels, self.settings))[1]
        return np.stack([clip.pixels[0], to_levels(rebuilt[0, 0])])

    def gaze_of(self, frame: Frame, roi: Roi | None = None) -> GazeMap | None:
        result = self.assess([Sample(frame, roi)], 0.0)
        return None if isinstance(result, State) else result.gaze[-1]

    def has_seen(self, path: AnyPath) -> bool:
        return recording_hash(path) in self._seen

    def _on_frame(self, clip: ClipInput, place: int, values: Floats) -> GazeMap:
        frame, crop = clip.frames[place], clip.crops[place]
        smooth = cv2.GaussianBlur(values, (0, 0), len(values) / 40)
        heat = frame_heat(np.maximum(smooth - np.median(smooth), 0), crop.to_image, frame.pixels.shape)
        return GazeMap(frame.index, crop.roi, heat, self._label)


def to_levels(values: Floats) -> NDArray[np.uint8]:
    """From between -1 and 1."""
    return np.rint((values + 1) * 127.5).astype(np.uint8)
