"""A simulated exam: one hand finds several of the phantom's planes in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.simulation.paths import Phase, ProbePath, Timing, ease, hand_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scan import NOISE, PROBES, ScanSettings, SimulatedScan
from USQualityGuidanceLib.simulation.scanner import Look

_MOVE_S = 1.0
"""How long the probe takes from one plane to the start of the search for the next."""


@dataclass(frozen=True)
class Hand:
    """How skilled the simulated sonographer is."""

    search_s: float = 2.0
    approach_s: float = 2.5
    hold_s: float = 5.0
    unsteadiness: float = 1.0
    """As for `hand_path`."""
    seed: int = 0


def simulated_exam(planes: Sequence[str], hand: Hand, settings: ScanSettings) -> SimulatedScan:
    """`settings` give the fetus, the probe, and the frames' size and rate."""
    fetus, rng, shape = settings.fetus(), np.random.default_rng([hand.seed, 5]), settings.shape
    timing = Timing(hand.search_s, hand.approach_s, hand.hold_s, frozen_s=0)
    poses: list[Matrix] = []
    phases: list[Phase] = []
    for plane in planes:
        path = hand_path(
            fetus.plane(plane, shape), shape, rng, timing, fps=settings.fps, unsteadiness=hand.unsteadiness
        )
        move = _between(poses[-1], path.image_to_model[0], round(_MOVE_S * settings.fps)) if poses else []
        poses += [*move, *path.image_to_model]
        phases += [Phase.SEARCH] * len(move) + list(path.phases)
    whole = ProbePath(np.arange(len(poses)) / settings.fps, np.stack(poses), tuple(phases))
    look = Look(PROBES[settings.probe], noise=NOISE, texture_seed=settings.seed)
    return SimulatedScan(Phantom(fetus.seed, fetus.age_weeks), whole, shape, look, source="simulated exam")


def _between(first: Matrix, last: Matrix, count: int) -> list[Matrix]:
    """The poses of a smooth move, without its two ends."""
    shares = ease(np.arange(1, count + 1) / (count + 1))
    turn = Rotation.from_matrix(geometry.image_axes(last) @ geometry.image_axes(first).T)
    turns = Slerp([0, 1], Rotation.concatenate([Rotation.identity(), turn]))(shares).as_matrix()
    poses = np.tile(first, (count, 1, 1))
    poses[:, :3, :3] = turns @ first[:3, :3]
    poses[:, :3, 3] += np.outer(shares, last[:3, 3] - first[:3, 3])
    return list(poses)
