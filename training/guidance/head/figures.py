"""Measures guidance on heads as docs/figures/guidance.md reports it, in about 6 minutes on one core.

python -m USQualityGuidanceTraining.guidance.head.figures DATA

The shipped model has seen neither the 22-week volume nor the pose of any real still. The set that is tested on that
volume is made as the shipped one is, from the other three.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.guidance.directions import directions_to
from USQualityGuidanceLib.guidance.head.atlas import PLANE_NAMES
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.operator import plane_error
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.landmarks import set_from
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.guidance.surveying import survey
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.guidance import scans
from USQualityGuidanceTraining.guidance.figures import closed_loop, report
from USQualityGuidanceTraining.guidance.head.labels import CHECK
from USQualityGuidanceTraining.guidance.head.shipped_set import CHECK_LANDMARKS, SHAPE, head_set, registered_volume
from USQualityGuidanceTraining.guidance.measures import RANKS, measure
from USQualityGuidanceTraining.guidance.shipped_sets import VOXEL_TO_MODEL, head_targets
from USQualityGuidanceTraining.quality.stills import Still, fetal_planes, profiles

_FAR_OFF_MM = 8.0
_MM_PER_DEG = 0.3
"""What a tilt moves the inside of the skull by, as a root mean square."""


def _locate(locator: Locator, pixels: GreyImage) -> PoseEstimate:
    locator.reset()
    return locator.push(Frame(0, None, pixels))


def _holds(target: Target, estimate: PoseEstimate) -> bool:
    way = directions_to(target, estimate, ())
    return way is not None and way.on_target


def _off_mm(target: Target, estimate: PoseEstimate) -> float:
    if estimate.bearing is None or estimate.image_to_model is None:
        return np.inf
    offset_mm, tilt_deg = plane_error(estimate.image_to_model, target)
    return float(np.hypot(offset_mm, _MM_PER_DEG * tilt_deg))


def real_stills(locator: Locator, groups: dict[str, list[Still]]) -> None:
    targets = [locator.landmarks.target(name) for name in PLANE_NAMES]
    for name, stills in groups.items():
        estimates = [_locate(locator, still.pixels) for still in stills]
        held = [sum(_holds(target, estimate) for estimate in estimates) for target in targets]
        answers = Counter(f"{estimate.state} {estimate.plane}".strip() for estimate in estimates)
        print(f"{name}: {len(stills)} stills, hold still for each target {held}, {dict(answers)}", flush=True)
        if name in PLANE_NAMES:
            off_mm = np.array([[_off_mm(target, estimate) for target in targets] for estimate in estimates])
            nearest = np.bincount(off_mm[np.isfinite(off_mm[:, 0])].argmin(axis=1), minlength=len(targets))
            print(f"  nearest to each {nearest}, median {np.median(off_mm[:, PLANE_NAMES.index(name)]):.1f} mm off")


def zoomed(locator: Locator, stills: Sequence[Still]) -> None:
    """How far the middle and four points of the skull move, when the picture is scaled within its frame."""
    moved_mm: dict[float, list[float]] = {0.7: [], 1.25: []}
    for still in stills:
        if (skull := still.outlines.get("skull")) is None:
            continue
        size, points = still.pixels.shape[::-1], np.vstack([skull.outline(4), (skull.centre_x, skull.centre_y)])
        before = _locate(locator, still.pixels).image_to_model
        for zoom, distances in moved_mm.items():
            warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 0, zoom)
            after = _locate(locator, np.asarray(cv2.warpAffine(still.pixels, warp, size), np.uint8)).image_to_model
            if before is None or after is None:
                distances.append(np.inf)
                continue
            old, new = (np.pad(each, ((0, 0), (0, 1))) for each in (points, points @ warp[:, :2].T + warp[:, 2]))
            apart = geometry.transform_points(before, old) - geometry.transform_points(after, new)
            distances.append(float(np.linalg.norm(apart, axis=1).mean()))
    for zoom, distances in moved_mm.items():
        print(f"zoom {zoom}: {len(distances)} stills, the anatomy moves a median {np.median(distances):.1f} mm")


def off_the_plane(locator: Locator, volume: Volume, rng: Generator) -> None:
    """Slices around each plane of the unseen head, as it is model-labelled."""
    to_volume = volume.ijk_to_model @ np.linalg.inv(VOXEL_TO_MODEL)
    for truth in head_targets([scans.LEFT_OUT_VOLUME]):
        truth, far, near = replace(truth, image_to_model=to_volume @ truth.image_to_model), [], []
        for pose in random_poses(truth.image_to_model, SHAPE, 300, rng, (10, 4, 16, 10, 12, 20)):
            offset_mm, tilt_deg = plane_error(pose, truth)
            estimate = _locate(locator, volume.render(pose, SHAPE, random_look(rng), rng))
            held = _holds(locator.landmarks.target(truth.name), estimate)
            if offset_mm > _FAR_OFF_MM:
                far.append(held)
            elif offset_mm < 2 and tilt_deg < 8:
                near.append(held)
        print(f"{truth.name}: hold still for {sum(far)} of {len(far)} far slices, {sum(near)} of {len(near)} near")


def unseen_head(data: Path, shipped_alike: Locator, rng: Generator) -> None:
    """In the volumes' shared grid, which aligns them only roughly; and then registered, as the shipped set is."""
    model = shipped_alike.model

    def on_grid(name: str) -> Volume:
        return Volume.load(scans.volume_path(data, name)).placed(VOXEL_TO_MODEL)

    volume = on_grid(scans.LEFT_OUT_VOLUME)
    centre, targets = volume.central_plane(SHAPE), head_targets([scans.LEFT_OUT_VOLUME])
    sweeps, queries = scans.left_out_split(volume)
    others = [
        sweep
        for name in scans.TRAINING_VOLUMES
        for sweep in scans.wandering_scans(on_grid(name), centre, 2, 20, rng, turn_s=0.7)
    ]
    own, queries = survey(sweeps[:12]), queries[:8]
    for name, found, count, planes in (
        ("this head", own, 400, None),
        ("this head", own, 1500, targets),
        ("the other heads", survey(others), None, head_targets(scans.TRAINING_VOLUMES)),
    ):
        landmarks = set_from(found, model, count).with_targets(*planes or ())
        locator = Locator(landmarks, model, listed=RANKS)
        report(f"{len(landmarks)} landmarks of {name}", measure(locator, queries))
        if planes:
            closed_loop(name, volume, locator, targets, centre, rng)

    registered = registered_volume(data, scans.LEFT_OUT_VOLUME)
    to_registered, centre = registered.ijk_to_model @ np.linalg.inv(VOXEL_TO_MODEL), registered.central_plane(SHAPE)
    report("as shipped", measure(shipped_alike, scans.wandering_scans(registered, centre, 8, 6, rng)))
    truths = [replace(target, image_to_model=to_registered @ target.image_to_model) for target in targets]
    closed_loop("as shipped", registered, shipped_alike, truths, centre, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    args, rng = parser.parse_args(), np.random.default_rng(2000)
    stills, shipped = fetal_planes(args.data), open_locator(threads=1)
    tested = [still for still in stills if still.part == "test"]
    groups = {plane: [still for still in tested if still.plane == plane] for plane in sorted({s.plane for s in tested})}
    real_stills(shipped, groups | {"profiles": [still for still in profiles(args.data) if still.part == "test"]})
    zoomed(shipped, tested)

    print("Every real transcerebellar plane, none of which the geometry has seen:")
    real_stills(shipped, {"transcerebellar": [still for still in stills if still.plane == "transcerebellar"]})
    volumes, targets = [registered_volume(args.data, name) for name in CHECK.volumes], shipped.landmarks.targets
    others = head_set(shipped.model, volumes, CHECK_LANDMARKS, list(targets.values()))
    check = Locator(others, shipped.model, listed=RANKS)
    off_the_plane(check, registered_volume(args.data, scans.LEFT_OUT_VOLUME), rng)
    unseen_head(args.data, check, rng)


if __name__ == "__main__":
    main()
