"""What belongs to the probe and the machine rather than to the tissue: the fan, the gain and the noise."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix

Shape = tuple[int, int]
"""(rows, columns)."""


@dataclass(frozen=True)
class Probe:
    """The imaged sector. The default is a linear probe as wide as the image."""

    footprint_mm: float | None = None
    """The width of the face; None for the image's own width."""
    half_angle_deg: float = 0.0
    """How far the outermost beams lean; 0 for a linear probe."""
    zoom_mm: float = 0.0
    """How far the face lies above the image, as in a magnified view."""

    def beams(self, shape: Shape, spacing_mm: tuple[float, float]) -> tuple[Floats, Floats]:
        """For each pixel, its beam (-1 to 1 inside the sector) and its depth along it (0 to 1 inside the sector)."""
        x = ((np.arange(shape[1]) - (shape[1] - 1) / 2) * spacing_mm[0]).astype(np.float32)[None]
        y = (np.arange(shape[0]) * spacing_mm[1]).astype(np.float32)[:, None]
        half_face, radius, apex, reach = self._layout(shape, spacing_mm)
        if not radius:
            beam, depth = (np.broadcast_to(axis, shape) for axis in (x / half_face, (y - apex) / reach))
        else:
            beam = np.arctan2(x, y - apex) / float(np.radians(self.half_angle_deg))
            depth = (np.sqrt(x * x + (y - apex) ** 2) - radius) / reach
        return beam.astype(np.float32, copy=False), depth.astype(np.float32, copy=False)

    def pixels(self, beam: Floats, depth: Floats, shape: Shape, spacing_mm: tuple[float, float]) -> Floats:
        """The inverse of `beams`: (column, row), stacked on the first axis."""
        half_face, radius, apex, reach = self._layout(shape, spacing_mm)
        angle, along = beam * float(np.radians(self.half_angle_deg)), radius + depth * reach
        x = np.sin(angle) * along if radius else beam * half_face + 0 * along
        return np.stack([x / spacing_mm[0] + (shape[1] - 1) / 2, (apex + np.cos(angle) * along) / spacing_mm[1]])

    def extent_mm(self, shape: Shape, spacing_mm: tuple[float, float]) -> tuple[float, float]:
        """The sector's width at half depth, and the length of a beam."""
        half_face, radius, _, reach = self._layout(shape, spacing_mm)
        return (float(np.radians(self.half_angle_deg)) * (2 * radius + reach) if radius else 2 * half_face), reach

    def _layout(self, shape: Shape, spacing_mm: tuple[float, float]) -> tuple[float, float, float, float]:
        """Half the face's width, its radius (0 if flat), the depth at which beams start, and their length, in mm."""
        half_face = (self.footprint_mm or shape[1] * spacing_mm[0]) / 2
        angle = np.radians(self.half_angle_deg)
        radius = float(half_face / np.sin(angle)) if angle else 0.0
        apex = float(-radius * np.cos(angle)) - self.zoom_mm
        return half_face, radius, apex, (shape[0] - 0.5) * spacing_mm[1] - apex - radius


CURVILINEAR = Probe(footprint_mm=56.0, half_angle_deg=32.0)
LINEAR = Probe()


@dataclass(frozen=True)
class Look:
    """A machine's settings. The default changes nothing."""

    probe: Probe = LINEAR
    gain: float = 1.0
    gamma: float = 1.0
    """Above 1 darkens the mid-greys."""
    far_gain: float = 1.0
    """A further gain at full depth."""
    noise: float = 0.0
    """The deviation of the noise that is new in every frame, relative to the brightness."""
    blur_px: float = 0.0
    shadow: float = 0.0
    """The share of the beams lost to poor contact."""
    shadow_beam: float = 0.0
    """The middle of that shadow, -1 to 1."""
    texture_seed: int = 0
    """Picks the simulated texture. Keep it through a clip, so that the texture stays with the tissue."""
    fill_grey: float | None = None
    """The brightness, 0 to 255, outside a real volume's cone; None continues the nearest tissue's."""
    fill_patchiness: float = 0.3


PLAIN = Look()


class Sliceable(Protocol):
    """Something to scan: a real volume or the phantom."""

    def render(
        self, image_to_model: Matrix, shape: Shape, look: Look = ..., rng: np.random.Generator | None = None
    ) -> GreyImage:
        """The B-mode frame at this pose. `rng` draws the frame's own noise; without it there is none."""
        ...


def random_look(rng: np.random.Generator, width_mm: float = 105.0, linear_share: float = 0.2) -> Look:
    """Varied settings for training, for an image `width_mm` wide."""
    if rng.random() < linear_share:
        probe = Probe(None if rng.random() < 0.6 else width_mm * rng.uniform(0.7, 1.0))
    else:
        zoom_mm = 0.0 if rng.random() < 0.5 else width_mm * rng.uniform(0.0, 0.35)
        probe = Probe(width_mm * rng.uniform(0.35, 0.75), rng.uniform(20.0, 42.0), zoom_mm)
    gain, gamma, far_gain = np.exp(rng.normal(0.0, [0.2, 0.2, 0.25])).tolist()
    return Look(
        probe,
        gain,
        gamma,
        far_gain,
        noise=rng.uniform(0.0, 0.15),
        blur_px=0.0 if rng.random() < 0.6 else rng.uniform(0.3, 0.9),
        texture_seed=int(rng.integers(2**31)),
        fill_grey=None if rng.random() < 0.6 else rng.uniform(0.0, 110.0),
        fill_patchiness=rng.uniform(0.0, 0.5),
    )


def display(echo: Floats, beam: Floats, depth: Floats, look: Look, rng: np.random.Generator | None) -> GreyImage:
    """Echoes (0 to 1) as the machine shows them, black outside the sector. `beam` and `depth` are `Probe.beams`."""
    if look.blur_px:
        echo = cv2.GaussianBlur(echo, (0, 0), look.blur_px)
    grey = np.maximum(echo, 1e-4)
    if look.gamma != 1:
        grey **= float(look.gamma)
    grey *= float(255 * look.gain) + float(255 * look.gain * (look.far_gain - 1)) * depth
    if look.shadow:
        grey *= np.clip((np.abs(beam - float(look.shadow_beam)) - float(look.shadow)) * 8 + 0.5, 0.06, 1.0)
    if look.noise and rng is not None:
        rows, columns = grey.shape
        coarse = rng.standard_normal((min(rows, 160), min(columns, 160)), np.float32)
        grey += (grey + 12) * cv2.resize(coarse * float(look.noise), (columns, rows))
    inside = (np.abs(beam) <= 1) & (depth >= 0) & (depth <= 1)
    return np.clip(grey + 0.5, 0, 255).astype(np.uint8) * inside
