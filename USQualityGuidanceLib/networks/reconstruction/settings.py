"""Every setting of the `reconstruction` method. The defaults are those of Zhao et al. (2023). Needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from USQualityGuidanceLib.core.errors import UsageError

_MOST_FRAMES = 32
_LARGEST_SIZE = 1024


@dataclass(frozen=True)
class Settings:
    network: Literal["bidirectional", "stae", "mnad"] = "bidirectional"

    roi: Literal["transformer", "finder", "none"] = "transformer"
    """The paper's spatial transformer, the default method's segmentation network, or the whole frame."""
    roi_width: float = 1.0
    """Scales every layer of the transformer's Inception-v1."""
    frames: int = 8
    size: int = 256
    resampling: Literal["bicubic", "area"] = "bicubic"
    blank_outside: bool = False
    flow: bool = True
    median_px: int = 21
    flow_window_px: int = 3

    widths: tuple[int, ...] = (32, 64, 128, 256, 256, 256, 256)
    """Of every encoder layer but the last. Each layer halves the picture, so there are log2(size) - 1."""
    code: int = 1024
    """C, the length of the bottleneck."""
    memory_size: int = 15
    memory_scale: float = 0.0
    """Multiplies the cosine in equation 2. 0 means the paper's 1 / sqrt(C)."""
    video_discriminator: tuple[int, ...] = (64, 128, 256, 512)
    feature_discriminator: tuple[int, ...] = (512, 256, 128, 64, 32)
    baseline_width: float = 1.0
    """Scales the layers of STAE and MNAD."""

    bidirectional: bool = True
    adversarial_weight: float = 1.0
    reconstruction_weight: float = 10.0
    gaze_weight: float = 10.0
    gaze_loss: Literal["l1", "l2"] = "l1"
    ssim_window: int = 11
    """0 takes one mean and variance for a whole frame."""
    ssim_c1: float = 0.01
    ssim_c2: float = 0.03
    score: Literal["feature", "feature+memory", "video"] = "feature"

    epochs: int = 200
    steps: int = 0
    """If above 0, the length of a run in place of `epochs`."""
    batch: int = 8
    learning_rate: float = 2e-4
    flip: bool = True
    contrast: float = 0.2
    """Each clip's gamma is drawn between exp(-contrast) and exp(contrast)."""
    jitter: float = 0.0
    """Each clip is shifted, stretched and sheared by up to this share of half its width."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is Literal and value not in get_args(field.type):
                raise UsageError(f"{field.name} is one of {', '.join(get_args(field.type))}, not {value}")
            if field.type in (int, float) and not 0 <= value < math.inf:
                raise UsageError(f"{field.name} must be 0 or more, not {value}")
        layers = (*self.widths, *self.video_discriminator, *self.feature_discriminator)
        needs = {
            f"size is a power of 2 from 32 to {_LARGEST_SIZE}": _is_power_of_2(self.size, 32, _LARGEST_SIZE),
            f"frames is a power of 2 up to {_MOST_FRAMES}": _is_power_of_2(self.frames, 1, _MOST_FRAMES),
            f"size {self.size} takes {self.size.bit_length() - 2} widths": 2 ** (len(self.widths) + 1) == self.size,
            "video_discriminator takes 4 widths": len(self.video_discriminator) == 4,
            "widths, code, batch and epochs are at least 1": min(*layers, self.code, self.batch, self.epochs) >= 1,
            "learning_rate and both scales are above 0": min(self.learning_rate, self.baseline_width, self.roi_width)
            > 0,
            "median_px is odd, and flow_window_px at least 2": self.median_px % 2 == 1 and self.flow_window_px >= 2,
            "ssim_window is no larger than size": self.ssim_window <= self.size,
            "flow needs 2 frames or more": self.frames > 1 or not self.flow,
            "STAE and MNAD need 4 frames or more": self.network == "bidirectional" or self.frames >= 4,
            "STAE and MNAD take no flow or gaze": self.network == "bidirectional"
            or not (self.flow or self.gaze_weight),
        }
        if unmet := [need for need, met in needs.items() if not met]:
            raise UsageError(f"the settings do not fit: {'; '.join(unmet)}")

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """Values may be as JSON holds them, or text as a user types it."""
        kinds = {field.name: field.type for field in fields(self)}
        values = {}
        for typed, value in changes.items():
            name = typed.strip().lower().replace("-", "_")
            if name not in kinds:
                raise UsageError(f"there is no setting {typed}. The settings are {', '.join(kinds)}")
            try:
                values[name] = _parse(kinds[name], value)
            except (KeyError, TypeError, ValueError) as error:
                raise UsageError(f"{name} takes a value such as {getattr(self, name)}, not {value}") from error
        return replace(self, **values)


def _is_power_of_2(number: int, least: int, most: int) -> bool:
    return least <= number <= most and number.bit_count() == 1


def _parse(kind: Any, value: Any) -> Any:
    if get_origin(kind) is tuple:
        return tuple(map(int, value.strip("()[] ").replace(",", " ").split() if isinstance(value, str) else value))
    text = str(value).strip().lower()
    if kind is bool:
        return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[text]
    return kind(text) if kind in (int, float) else text


PRESETS = {
    "paper": Settings(),
    "reduced": Settings(
        roi="finder",
        roi_width=0.25,
        frames=4,
        size=64,
        resampling="area",
        blank_outside=True,
        median_px=5,
        widths=(8, 16, 32, 48, 64),
        code=32,
        memory_scale=10.0,
        video_discriminator=(8, 16, 16, 32),
        feature_discriminator=(128, 64, 32, 16, 8),
        baseline_width=0.125,
        gaze_loss="l2",
        ssim_window=7,
        score="video",
        steps=2400,
        learning_rate=1e-3,
    ),
}

_VIDEO_ONLY = {"flow": False, "gaze_weight": 0}
VARIANTS: dict[str, dict[str, Any]] = {
    "image-based": {**_VIDEO_ONLY, "frames": 1},
    "mnad": {**_VIDEO_ONLY, "network": "mnad", "memory_size": 10},
    "stae": {**_VIDEO_ONLY, "network": "stae"},
    "no-memory": {**_VIDEO_ONLY, "memory_size": 0},
    "video-only": _VIDEO_ONLY,
    "with-flow": {"gaze_weight": 0},
    "with-gaze": {"flow": False},
    "full": {},
}
"""The rows of the paper's Table 1, as changes to a preset."""
