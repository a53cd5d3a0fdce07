"""Small tracked sweeps of the phantom's head."""

from functools import cache

import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.simulation.paths import wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

SHAPE = (96, 128)
phantom = cache(Phantom)


def scan(pose, shape=SHAPE):
    return phantom().render(pose, shape, Look(CURVILINEAR))


@cache
def sweep(seed, count=40, turn_s=2.5):
    """Frames at 10 a second, tracked in the fetal model's own frame."""
    centre, rng = phantom().fetus.plane("transthalamic", SHAPE), np.random.default_rng(seed)
    path = wandering_path(centre, SHAPE, count / 10, rng, fps=10, ranges=(12, 4, 14, 12, 25, 15), turn_s=turn_s)
    return tuple(Frame(index, index / 10, scan(pose), pose) for index, pose in enumerate(path.image_to_model))


def write_sweep(path, frames, tracked=True):
    with PlusWriter(path, simulated=True) as writer:
        for frame in frames:
            writer.append(frame.pixels, frame.time_s, {"ImageToReference": frame.image_to_reference} if tracked else {})
    return str(path)
