"""What a set learns about itself by locating some of its own landmarks with the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.guidance.building import Build, Sighting, views_of
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM, Calibration
from USQualityGuidanceLib.guidance.descriptor import Reads
from USQualityGuidanceLib.guidance.following import Follower
from USQualityGuidanceLib.guidance.planes import half_size_mm, top_centre
from USQualityGuidanceLib.guidance.search import LandmarkSearch

type Mask = NDArray[np.bool_]

_FEWEST_LANDMARKS = 24
_STRETCHES = (6, 15, 30)
"""The sweeps are cut into this many, so that some frames are far from any landmark and others near."""
_FOLDS = 3
_MOST_VIEWS, _FEWEST_QUERIES, _MOST_QUERIES = 1200, 6, 80
_RUN = 20
_INDEPENDENT_FRAMES = 30
"""What all the held-out frames are worth at most: neighbours succeed and fail together."""
_CORNERS = np.array([[1.0, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]])


@dataclass(frozen=True, eq=False)
class Located:
    """One entry for each landmark that was located."""

    seen: Numbers
    true: Numbers
    evidence: Numbers


def _some_runs(sightings: list[Sighting]) -> list[Sighting]:
    """Whole runs of frames, so that the filters work as they do on a scan."""
    every = math.ceil(len(sightings) / _MOST_QUERIES)
    return [each for place, each in enumerate(sightings) if place // _RUN % every == 0]


def locate_with(build: Build, known: Mask, asked: Mask, times_s: Sequence[float | None]) -> Located | None:
    """None if there are too few on either side."""
    landmarks = build.landmarks
    kept = [each for each in build.sightings if known[each.landmark]]
    queries = _some_runs([each for each in build.sightings if asked[each.landmark] and not each.is_copy])
    if not kept or len(queries) < _FEWEST_QUERIES:
        return None
    views, metric = views_of(kept[:: math.ceil(len(kept) / _MOST_VIEWS)], landmarks.planes, landmarks.reads)
    search = LandmarkSearch(replace(landmarks, views=views, metric=metric))
    follower, rows = Follower(search), []
    for query in queries:
        found, time_s = search.candidates(query.description), times_s[query.landmark]
        move = query.move if landmarks.reads is Reads.HEAD else None
        placement = follower.place(query.description, found, time_s, move)
        seen = placement.plane.copy()
        seen[1:] *= (placement.half_size_mm / (half_size_mm(seen) + 1e-9))[:, None]
        seen = np.linalg.solve(query.move, seen) if move is None else seen
        rows.append((seen, landmarks.planes[query.landmark], placement.evidence))
    return Located(*map(np.array, zip(*rows, strict=True)))


def _held_out_stretches(count: int) -> Iterator[Mask]:
    for stretches in _STRETCHES:
        for fold in range(_FOLDS):
            yield np.arange(count) * stretches // count % _FOLDS == fold


def own_calibration(build: Build, times_s: Sequence[float | None], start: Calibration) -> Calibration | None:
    """None for a set that is too small to hold anything out of. The landmarks must be in the order of the scan."""
    if len(build.landmarks) < _FEWEST_LANDMARKS:
        return None
    evidence, hits = [], []
    for held in _held_out_stretches(len(build.landmarks)):
        if (located := locate_with(build, ~held, held, times_s)) is None:
            continue
        # Holding a stretch out can tear a hole in the set, which the whole set does not have.
        gaps_mm = KDTree(build.landmarks.positions_mm[~held]).query(top_centre(located.true))[0]
        covered = gaps_mm <= HIT_RADIUS_MM
        evidence += list(located.evidence[covered])
        hits += list(np.linalg.norm(top_centre(located.seen - located.true), axis=1)[covered] <= HIT_RADIUS_MM)
    if not hits:
        return None
    return start.refitted(np.array(evidence), np.array(hits), min(len(hits) / len(_STRETCHES), _INDEPENDENT_FRAMES))


def frame_shift_mm(build: Build, known: Mask, asked: Mask, times_s: Sequence[float | None]) -> float | None:
    """How far the Reference frame of the `asked` landmarks lies from that of the `known`, if it clearly is another.

    Lookalikes do not count: the images must trace the very path that the tracker gives, but somewhere else.
    """
    located = locate_with(build, known, asked, times_s)
    if located is None:
        return None
    seen, true = _CORNERS @ located.seen, _CORNERS @ located.true
    fitted = geometry.fit_rigid(true.reshape(-1, 3), seen.reshape(-1, 3))

    def typical_mm(differences: Numbers) -> float:
        return float(np.median(np.linalg.norm(differences, axis=2).mean(axis=1)))

    shift_mm, left_mm = typical_mm(seen - true), typical_mm(seen - geometry.transform_points(fitted, true))
    travel_mm, width_mm = typical_mm(true - true.mean(axis=0)), 2 * float(np.median(half_size_mm(located.true)[:, 0]))
    traced = left_mm < 0.6 * travel_mm and travel_mm > 0.05 * width_mm
    return shift_mm if traced and shift_mm > max(4 * left_mm, 2 * HIT_RADIUS_MM) else None
