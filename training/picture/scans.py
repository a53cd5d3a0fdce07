"""Grey pictures of what a probe can show: real stills restyled, simulated scans, linear views, and a lifted probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.paths import HEAD_RANGES, random_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scan import NOISE
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, LINEAR, Look, Probe, Sliceable, random_look
from USQualityGuidanceTraining.picture.drawing import as_bytes, log_uniform, pick, random_box, smooth_noise

WIDTH = 288
_FANS = 300


@dataclass(frozen=True, eq=False)
class Scan:
    pixels: GreyImage
    shows_top: bool = True
    """Whether the picture gives away where its probe is."""


def stored(pixels: GreyImage) -> GreyImage:
    height = round(pixels.shape[0] * WIDTH / pixels.shape[1])
    return np.asarray(cv2.resize(pixels, (WIDTH, height), interpolation=cv2.INTER_AREA), np.uint8)


def simulated_scans(volumes: Sequence[Path], fetuses: int, frames_each: int = 160) -> list[Scan]:
    """Around the planes of some phantoms, and around the middle of each volume, through any probe."""
    rng, shape = np.random.default_rng(0), (216, WIDTH)
    subjects: list[tuple[Sliceable, list[Matrix]]] = []
    for phantom in map(Phantom, range(fetuses)):
        planes = [phantom.fetus.plane(name, shape, 120 * phantom.fetus.scale) for name in PLANES]
        subjects.append((phantom, planes))
    subjects += [(volume, [volume.central_plane(shape)]) for volume in map(Volume.load, volumes)]
    scans = []
    for subject, planes in subjects:
        for _ in range(frames_each):
            (pose,) = random_poses(pick(rng, planes), shape, 1, rng, np.array(HEAD_RANGES) * rng.uniform(0, 1.8))
            look = pick(rng, (Look(CURVILINEAR, noise=NOISE), Look(LINEAR, noise=NOISE), random_look(rng, 120)))
            scans.append(Scan(subject.render(pose, shape, look, rng), shows_top=look.probe.half_angle_deg > 0))
    return scans


class Scans:
    def __init__(self, stills: Sequence[GreyImage], simulated: Sequence[Scan]) -> None:
        self._stills, self._simulated = list(stills), list(simulated)

    def any(self, rng: Generator) -> Scan:
        still = pick(rng, self._stills)
        kinds = ("still", "zoomed", "fan", "turned", "shrunken", "simulated", "limb", "texture", "wires")
        match rng.choice(kinds, p=(0.45, 0.08, 0.14, 0.06, 0.03, 0.11, 0.08, 0.03, 0.02)):
            case "still":
                scan = Scan(still)
            case "zoomed":
                scan = Scan(_zoomed(rng, still, rng.uniform(0.65, 0.95)))
            case "fan":
                scan = Scan(_in_fan(rng, still))
            case "turned":
                scan = Scan(_moved(rng, still, rng.uniform(-72, 72), 1), shows_top=False)
            case "shrunken":
                scan = Scan(_moved(rng, _zoomed(rng, still, 0.85), 0, rng.uniform(0.3, 0.8)), shows_top=False)
            case "simulated":
                scan = pick(rng, self._simulated)
            case "limb":
                scan = Scan(_limb(rng), shows_top=False)
            case "texture":
                scan = Scan(_texture(rng), shows_top=False)
            case _:
                scan = Scan(_wires(rng), shows_top=False)
        return Scan(_restyled(rng, scan.pixels), scan.shows_top)

    def thumbnail(self, rng: Generator) -> GreyImage:
        return pick(rng, self._stills)

    def lifted(self, rng: Generator) -> GreyImage:
        """Reverberations at the probe's face, faint noise, and perhaps one end of the probe still on the skin."""
        beam, depth = _fan(int(rng.integers(_FANS)))
        rings = 0.6 + 0.4 * np.cos(depth * rng.uniform(150, 400))
        face = rng.uniform(20, 260) * np.exp(-np.abs(depth) / log_uniform(rng, 0.008, 0.1)) * rings
        hiss = pick(rng, (0, 0, 1)) * rng.uniform(0, 14) * depth * np.abs(smooth_noise(rng, beam.shape, 90, 90))
        echo = face * (1 + 0.3 * smooth_noise(rng, beam.shape, 4, 10)) + hiss
        if rng.random() < 0.65:
            tissue = cv2.resize(_zoomed(rng, pick(rng, self._stills), 0.6), beam.shape[::-1])
            contact = (pick(rng, (-1, 1)) * beam - rng.uniform(0.45, 0.9)) / rng.uniform(0.15, 0.6) + 0.3
            echo += tissue * contact.clip(0, 1) * (1 + 0.5 * smooth_noise(rng, beam.shape, 5, 5)).clip(0, 1.5)
        return as_bytes(echo * _inside(beam, depth))


def _zoomed(rng: Generator, still: GreyImage, share: float) -> GreyImage:
    rows, columns = still.shape
    part = random_box(rng, Box.whole(still.shape), columns * share * rng.uniform(0.8, 1), rows * rng.uniform(share, 1))
    return still[part.slices]


def _moved(rng: Generator, still: GreyImage, angle_deg: float, scale: float) -> GreyImage:
    """A fetus that lies askew or small. The picture itself is upright, and fills its area."""
    size = still.shape[::-1]
    move = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle_deg, scale)
    border = cv2.BORDER_CONSTANT if scale == 1 and rng.random() < 0.6 else cv2.BORDER_REFLECT
    return np.asarray(cv2.warpAffine(still, move, size, borderMode=border), np.uint8)


@cache
def _fan(number: int) -> tuple[Floats, Floats]:
    """From a phased array's point to an endocavity probe's half disc, in a rectangle that about fits it."""
    rng = np.random.default_rng(number)
    half_angle_deg, footprint = rng.uniform(14, 45) if number % 6 else rng.uniform(45, 80), log_uniform(rng, 6, 150)
    angle = np.radians(half_angle_deg)
    reach = 200 + footprint / 2 / np.tan(angle)
    width = min(2 * reach * np.sin(angle) * rng.uniform(0.85, 1.2), 400)
    return Probe(footprint, half_angle_deg, rng.uniform(-12, 4)).beams((200, max(round(width), 150)), (1, 1))


def _inside(beam: Floats, depth: Floats) -> Floats:
    return ((np.abs(beam) <= 1) & (depth >= 0) & (depth <= 1)).astype(np.float32)


def _in_fan(rng: Generator, still: GreyImage) -> GreyImage:
    """The middle of a still, without its scanner's lettering, as another scanner would show it."""
    beam, depth = _fan(int(rng.integers(_FANS)))
    margin = round(still.shape[1] * rng.uniform(0.1, 0.25))
    tissue = cv2.resize(still[:, margin:-margin], beam.shape[::-1])
    fade = 1 if rng.random() < 0.6 else ((rng.uniform(0.6, 1.1) - depth) * 4).clip(0.03, 1)
    return as_bytes(tissue * _inside(beam, depth) * fade)


def _limb(rng: Generator) -> GreyImage:
    """A linear probe on layers of muscle, with vessels, and bones that cast shadows."""
    shape = (200, round(200 * log_uniform(rng, 0.55, 1.7)))
    rows, columns = np.indices(shape, np.float32)
    layers = smooth_noise(rng, shape, rng.uniform(6, 50), rng.uniform(2, 12))
    echo = np.exp(rng.uniform(0.2, 0.7) * layers + 0.4 * smooth_noise(rng, shape, 4, 4) - rows / rng.uniform(60, 500))
    for _ in range(rng.integers(0, 4)):
        x, y, radius = rng.uniform(0, shape[1]), rng.uniform(50, 220), log_uniform(rng, 8, 90)
        distance = np.hypot((columns - x) / rng.uniform(1, 3), rows - y) - radius
        if rng.random() < 0.4:
            echo *= (distance / 3).clip(0.08, 1)
        else:
            echo *= np.where(np.minimum.accumulate(distance, axis=0) < -3, rng.uniform(0, 0.3), 1)
            echo += 2 * np.exp(-((distance / 3) ** 2)) * ((y - rows) / radius).clip(0, 1)
    echo += rng.uniform(0, 1.5) * np.exp(-rows / rng.uniform(2, 12))
    speckle = 1 + rng.uniform(0.1, 0.45) * smooth_noise(rng, shape, rng.uniform(70, 200), rng.uniform(25, 90))
    return as_bytes(rng.uniform(45, 150) * echo * speckle)


def _texture(rng: Generator) -> GreyImage:
    """No anatomy, and no menu either, as of a uniform phantom. Such a picture is for the quality model to judge."""
    shape, cells = (200, round(200 * log_uniform(rng, 0.9, 1.6))), log_uniform(rng, 3, 200)
    grain = smooth_noise(rng, shape, cells, cells * log_uniform(rng, 0.5, 1.5))
    pixels = as_bytes(rng.uniform(30, 150) + log_uniform(rng, 4, 70) * grain)
    if rng.random() < 0.4:
        block = Box(0, 0, round(shape[1] * rng.uniform(0.1, 0.3)), round(shape[0] * rng.uniform(0.1, 0.3)))
        pixels[block.slices] = rng.integers(200, 256)
    return pixels[:: pick(rng, (1, -1))]


def _wires(rng: Generator) -> GreyImage:
    """A calibration phantom in water."""
    pixels = np.zeros((200, 266), np.uint8)
    for x, y in rng.uniform((30, 30), (236, 170), (rng.integers(4, 14), 2)).astype(int).tolist():
        cv2.ellipse(pixels, (x, y), (int(rng.integers(2, 10)), int(rng.integers(1, 3))), 0, 0, 360, 255, -1)
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1), np.uint8)


def _restyled(rng: Generator, pixels: GreyImage) -> GreyImage:
    if rng.random() < 0.5:
        pixels = pixels[:, ::-1]
    if rng.random() < 0.4:
        return np.ascontiguousarray(pixels)
    gain = log_uniform(rng, 0.1, 3.5) if rng.random() < 0.3 else log_uniform(rng, 0.7, 1.8)
    pixels = as_bytes(255 * gain * np.linspace(0, 1, 256) ** log_uniform(rng, 0.55, 1.6))[pixels]
    if rng.random() < 0.12:  # A rib's shadow, or a dry end of the probe.
        across = np.abs(np.linspace(-1, 1, pixels.shape[1]) - rng.uniform(-1, 1))
        pixels = as_bytes(pixels * ((across - rng.uniform(0.1, 0.45)) * 8).clip(0.05, 1))
    return pixels
