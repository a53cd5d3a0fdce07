"""Procedural volumes that are no fetus, so that the descriptor serves any anatomy and knows what is unfamiliar."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

SHAPE = (96, 112, 160)
"""Voxels along elevation, depth and the lateral axis."""


def _field(rng: Generator, wavelength: float, stretch: float, flatness: float = 1.0) -> Tensor:
    """Smooth noise, drawn out along the elevation by `stretch` and along the lateral axis by `flatness`."""
    knots = [2 + int(size / (wavelength * factor)) for size, factor in zip(SHAPE, (stretch, 1, flatness), strict=True)]
    coarse = torch.as_tensor(rng.standard_normal((1, 1, *knots), dtype=np.float32))
    if wavelength > 8:  # Rounds off the creases that linear interpolation leaves.
        finer = functional.interpolate(coarse, scale_factor=4.0, mode="trilinear")
        coarse = functional.avg_pool3d(functional.pad(finer, (1,) * 6, mode="replicate"), 3, 1)
    field = functional.interpolate(coarse, SHAPE, mode="trilinear")[0, 0]
    return field / field.std()


def _tube(rng: Generator, radius: float) -> Tensor:
    """The distance from a wandering tube's axis, in units of its changing radius."""
    along = np.linspace(0, 1, SHAPE[0])

    def wander(start: float, spread: float) -> Tensor:
        curve = np.polyval([*rng.normal(0, spread, 2), start], 2 * along - 1)
        return torch.tensor(curve, dtype=torch.float32)[:, None, None]

    down = torch.arange(SHAPE[1])[:, None] - wander(rng.uniform(40, 100), 8)
    across = (torch.arange(SHAPE[2]) - wander(rng.uniform(25, 135), 12)) / wander(rng.uniform(1, 1.7), 0.15).clamp(0.5)
    return torch.hypot(down, across) / (radius * wander(1, 0.2).clamp(0.4))


def _with_bones(rng: Generator, echo: Tensor, count: int) -> Tensor:
    """Each has a bright near surface, and a shadow."""
    for _ in range(count):
        depth_in_bone = torch.sigmoid((1 - _tube(rng, rng.uniform(5, 19))) * 25).cumsum(dim=1)
        passed = torch.exp(-depth_in_bone / rng.uniform(1.5, 4))
        echo = echo * (0.12 + 0.88 * passed) + rng.uniform(1.5, 3.5) * passed * (1 - passed)
    return echo


def soft_tissue(rng: Generator) -> Tensor:
    """Muscle or organs: compartments, fascia, vessels and bones, in 0-1."""
    stretch, flatness = rng.uniform(1, 4), rng.uniform(1, 3)
    layers = torch.linspace(-1, 1, SHAPE[1])[:, None] * rng.uniform(0, 4)
    echo = rng.uniform(0.12, 0.35) * torch.exp(rng.uniform(0.1, 0.5) * _field(rng, 18, stretch, flatness))
    echo = echo * torch.exp(rng.uniform(0.15, 0.5) * _field(rng, rng.uniform(2, 5), stretch, flatness + 0.5))
    for _ in range(rng.integers(2, 5)):
        level = _field(rng, rng.uniform(20, 50), stretch, flatness) + layers + rng.normal(0, 1.2)
        side = torch.sigmoid(level * rng.uniform(10, 30))
        facing_probe = side.diff(dim=1, prepend=side[:, :1]).abs()
        echo = echo * (1 + rng.uniform(-0.5, 0.5) * side) + rng.uniform(0.4, 1.5) * facing_probe
    for _ in range(rng.integers(0, 4)):
        echo = echo * (0.1 + 0.9 * torch.sigmoid((_tube(rng, rng.uniform(2, 9)) - 1) * 8))
    return _with_bones(rng, echo, int(rng.integers(0, 3))).clamp(0, 1)


def objects_in_water(rng: Generator) -> Tensor:
    """A few hard things in a dark bath, in 0-1."""
    echo = rng.uniform(0, 0.05) * torch.exp(0.6 * _field(rng, rng.uniform(3, 20), 1))
    for _ in range(rng.integers(2, 12)):
        echo = echo + rng.uniform(0.4, 1) * torch.exp(-_tube(rng, rng.uniform(0.8, 3)).square().clamp(max=30))
    return _with_bones(rng, echo, int(rng.integers(0, 3))).clamp(0, 1)
