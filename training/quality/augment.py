"""Random changes of an image, and images of things that are not anatomy."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.types import Floats, GreyImage, Points
from USQualityGuidanceLib.picture.region import cut_out


def to_grey(values: np.ndarray) -> GreyImage:
    return np.clip(values, 0, 255).astype(np.uint8)


def smooth_noise(rng: Generator, shape: tuple[int, ...], cells: tuple[int, int]) -> Floats:
    coarse = rng.standard_normal(cells, dtype=np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def random_move(
    rng: Generator, size: tuple[int, int], turn_deg: float, zoom: tuple[float, float], shift: float
) -> Points:
    """A (3, 3) turn, zoom, stretch, shift and mirroring about the centre of an image of (width, height)."""
    angle = np.radians(rng.normal(0, turn_deg))
    stretch = np.exp(rng.uniform(*np.log(zoom)) + rng.normal(0, shift / 2, 2)) * (int(rng.choice([-1, 1])), 1)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / stretch
    centre = (np.array(size) - 1) / 2
    move = np.eye(3)
    move[:2] = np.c_[linear, centre - linear @ centre + rng.normal(0, shift, 2) * size]
    return move


def vary_scanner(rng: Generator, image: GreyImage) -> GreyImage:
    """Another gain, grey map, time-gain curve, sharpness and noise."""
    values = (image.astype(np.float32) / 255) ** np.float32(np.exp(rng.normal(0, 0.22)))
    values *= 255 * np.exp(rng.normal(-0.05, 0.2) + 0.12 * smooth_noise(rng, image.shape, (3, 2)))
    if rng.random() < 0.4:
        values += np.float32(rng.uniform(-1, 0.8)) * (values - cv2.GaussianBlur(values, (5, 5), 0.9))
    if rng.random() < 0.4:
        values *= 1 + np.float32(rng.uniform(0, 0.15)) * rng.standard_normal(image.shape, dtype=np.float32)
    return to_grey(values)


def shadow_mask(rng: Generator, shape: tuple[int, ...], widest: float = 0.3) -> Floats:
    """How much echo, 0 to 1, is lost to a band or wedge cast from the probe's side."""
    y, x = np.linspace(0, 1, shape[0], dtype=np.float32)[:, None], np.linspace(0, 1, shape[1], dtype=np.float32)[None]
    centre = rng.uniform(0.12, 0.88) + rng.normal(0, 0.15) * (y - 0.5)
    half_width = rng.uniform(0.05, widest) * (1 + rng.uniform(0, 0.8) * (y - 0.5))
    across = np.clip((half_width - np.abs(x - centre)) / np.exp(rng.uniform(-5, -1.8)) + 0.5, 0, 1)
    below = np.clip((y - rng.uniform(-0.5, 0.55)) / rng.uniform(0.01, 0.15), 0, 1)
    return (rng.uniform(0.5, 1.0) * across * below).astype(np.float32)


def not_anatomy(rng: Generator, shape: tuple[int, int]) -> GreyImage:
    """Speckle, layers, blobs, wires, lines and lettering, as in test objects and scanner menus."""
    rows, columns = shape
    cells = np.exp(rng.uniform(0.5, 3.7, 2)).astype(int) + 1
    field = smooth_noise(rng, shape, (cells[0], cells[1]))
    field = np.sign(field) if rng.random() < 0.3 else field
    canvas = to_grey(rng.choice([3, 20, 60, 110]) * np.exp(rng.uniform(0, 1.2) * field))
    for _ in range(rng.integers(0, 14)):
        start, end = (tuple(int(v) for v in rng.uniform(0, 1, 2) * (columns, rows)) for _ in range(2))
        level, kind = int(rng.choice([0, 120, 255])), rng.integers(5)
        axes = tuple(int(v) for v in np.exp(rng.uniform(0, 3.5, 2)))
        if kind == 0:
            cv2.line(canvas, start, end, level, int(rng.integers(1, 5)))
        elif kind == 1:
            cv2.ellipse(
                canvas, start, axes, rng.normal(0, 20), 0, rng.choice([180, 360]), level, int(rng.choice([-1, 2]))
            )
        elif kind == 2:
            cv2.ellipse(canvas, start, (int(rng.integers(1, 8)), 1), 0, 0, 360, 255, -1)
        elif kind == 3:
            cv2.rectangle(canvas, start, end, level, int(rng.choice([-1, 1])))
        else:
            cv2.putText(canvas, f"{rng.random():.4f} MHz", start, cv2.FONT_HERSHEY_PLAIN, rng.uniform(0.4, 1.2), 255)
    grain = rng.uniform(1, 3)
    speckle = smooth_noise(rng, shape, (int(rows / grain), int(columns / grain / rng.uniform(1, 2.5))))
    image = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.5)) * np.exp(rng.uniform(0, 0.5) * speckle)
    return _perhaps_in_a_fan(rng, image)


def other_tissue(rng: Generator, stills: Sequence[GreyImage], size: tuple[int, int]) -> GreyImage:
    """Real speckle that shows no plane: a patchwork of magnified, turned scraps of `stills`."""
    image = np.zeros(size[::-1], np.float32)
    for number, still in enumerate(stills):
        scale = still.shape[1] / size[0]
        whole = np.array([[scale, 0, 0], [0, scale, (still.shape[0] - scale * size[1]) / 2]])
        scrap = cut_out(still, whole @ random_move(rng, size, int(rng.choice([15, 60])), (1.4, 3.2), 0.17), size)
        share = np.clip(0.5 + 2 * smooth_noise(rng, image.shape, (3, 4)), 0, 1) if number else 1.0
        image += (scrap - image) * share
    return _perhaps_in_a_fan(rng, image)


def _perhaps_in_a_fan(rng: Generator, image: np.ndarray) -> GreyImage:
    if rng.random() < 0.5:
        rows, columns = image.shape
        y, x = np.ogrid[:rows, :columns]
        image = image * (np.abs(x - columns / 2) < (y + rng.uniform(0.1, 0.8) * rows) * rng.uniform(0.4, 0.9))
    return to_grey(image)
