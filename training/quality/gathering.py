"""Reads and simulates all sources, on every core."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceTraining.head_planes import HEAD_PLANES
from USQualityGuidanceTraining.quality.head_slices import LEFT_OUT_VOLUME, HeadVolume
from USQualityGuidanceTraining.quality.simulated_sources import no_plane_sources, phantom_sources, volume_sources
from USQualityGuidanceTraining.quality.sources import Source, still_source
from USQualityGuidanceTraining.quality.stills import Still

PHANTOM_SEEDS = (11, 12, 13, 14)
"""The demo and the tests scan other fetuses."""
_STILLS_PER_TASK = 300


def gather_sources(
    data: Path, stills: Sequence[Still], finder: Path, each: int = 450, workers: int | None = None
) -> list[Source]:
    """The sources of `stills`, in their order, and then `each` pictures from each volume, phantom and patchwork."""
    # Stills of a country are never cut up into patchworks, so that a caller can still leave the country out.
    scraps = [still for still in stills if not still.country and still.part == "train"]
    with ProcessPoolExecutor(workers, get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
        simulated = [pool.submit(_volume, data, name, finder, each) for name in HEAD_PLANES if name != LEFT_OUT_VOLUME]
        simulated += [pool.submit(_phantom, seed, finder, each) for seed in PHANTOM_SEEDS]
        simulated += [pool.submit(_no_plane, scraps[start::8], start, finder, each) for start in range(2)]
        starts = range(0, len(stills), _STILLS_PER_TASK)
        real = [pool.submit(_stills, stills[start : start + _STILLS_PER_TASK], finder) for start in starts]
        return [source for task in real + simulated for source in task.result()]


def _stills(stills: Sequence[Still], finder: Path) -> list[Source]:
    find = RoiFinder(finder)
    return [still_source(still, find) for still in stills]


def _volume(data: Path, name: str, finder: Path, count: int) -> list[Source]:
    return list(
        volume_sources(HeadVolume(data, name), RoiFinder(finder), count, np.random.default_rng(list(name.encode())))
    )


def _phantom(seed: int, finder: Path, count: int) -> list[Source]:
    return list(phantom_sources(seed, RoiFinder(finder), count, np.random.default_rng(seed)))


def _no_plane(stills: Sequence[Still], seed: int, finder: Path, count: int) -> list[Source]:
    return list(no_plane_sources(stills, RoiFinder(finder), count, np.random.default_rng(seed)))
