"""Measures the shipped model as docs/figures/guidance.md reports it, in about 8 minutes on one core.

python -m USQualityGuidanceTraining.guidance.figures DATA
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Floats, Matrix
from USQualityGuidanceLib.guidance.confidence import HIT_RADIUS_MM
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.operator import follow_directions, plane_error
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.guidance.landmarks import set_from
from USQualityGuidanceLib.pipeline.guidance.locating import locate_recording, open_locator
from USQualityGuidanceLib.pipeline.guidance.surveying import survey
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.paths import random_poses, wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import Sliceable, random_look
from USQualityGuidanceTraining.guidance.measures import RANKS, Outcomes, measure, plain_retrieval
from USQualityGuidanceTraining.guidance.scans import FPS, SHAPE, limb_scans, wandering_scans


def report(name: str, *parts: Outcomes) -> None:
    print(name, Outcomes.joined(parts).summary(), flush=True)


def _pixel_vectors(sweeps: Sequence[Recording]) -> tuple[Floats, Numbers]:
    found = survey(sweeps)
    images = found.images(range(len(found.places)))
    rows = np.array([cv2.resize(pixels, (32, 32), interpolation=cv2.INTER_AREA).ravel() for pixels, _ in images], "f4")
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), found.planes


def operator_success(
    subject: Sliceable, locator: Locator, truths: Sequence[Target], centre: Matrix, starts: int, rng: Generator
) -> float:
    """The per cent of starts that end within 5 mm and 10 degrees of the subject's own plane of that name."""
    reached = []
    for number, start in enumerate(random_poses(centre, SHAPE, starts, rng)):
        truth, scan = truths[number % len(truths)], partial(subject.render, shape=SHAPE, look=random_look(rng), rng=rng)
        *_, (end, _) = follow_directions(scan, locator, locator.landmarks.target(truth.name), start, rng)
        offset_mm, tilt_deg = plane_error(end, truth)
        reached.append(offset_mm <= 5 and tilt_deg <= 10)
    return 100 * float(np.mean(reached))


def registration_errors_mm(subject: Sliceable, locator: Locator, centre: Matrix, rng: Generator) -> list[float]:
    """Of the tracked image's corners: after 10 s, and 10 s after the fetus has moved by 20 mm."""
    path, look = wandering_path(centre, SHAPE, 20, rng, fps=FPS), random_look(rng)
    model_to_reference = geometry.rigid(Rotation.random(rng=rng).as_matrix(), rng.normal(0, 200, 3))
    errors_mm = []
    locator.reset()
    for index, (time_s, pose) in enumerate(zip(path.times_s, path.image_to_model, strict=True)):
        estimate = locator.push(Frame(index, time_s, subject.render(pose, SHAPE, look, rng), model_to_reference @ pose))
        if (index + 1) % (10 * FPS) == 0:
            tracked = estimate.tracked_image_to_model
            errors_mm.append(np.inf if tracked is None else float(geometry.corner_error_mm(tracked, pose, SHAPE)))
            model_to_reference[:3, 3] += Rotation.random(rng=rng).apply((20, 0, 0))
    return errors_mm


def closed_loop(
    name: str, subject: Sliceable, locator: Locator, truths: Sequence[Target], centre: Matrix, rng: Generator
) -> None:
    reached = operator_success(subject, locator, truths, centre, 45, rng)
    print(f"{name}: operator reaches the plane from {reached:.0f}%")
    errors_mm = np.array([registration_errors_mm(subject, locator, centre, rng) for _ in range(8)])
    print(
        f"{name}: registration median {np.median(errors_mm, 0).round(1)}, worst {errors_mm.max(0).round(1)}", flush=True
    )


def limbs(model: GuidanceModel, rng: Generator) -> list[Outcomes]:
    located, correlated = [], []
    for _ in range(5):
        sweeps = limb_scans(5, rng)
        located.append(measure(Locator(set_from(survey(sweeps[:3]), model, None), model, listed=RANKS), sweeps[3:]))
        correlated.append(plain_retrieval(*_pixel_vectors(sweeps[:3]), *_pixel_vectors(sweeps[3:])))
    report("limbs", *located)
    report("limbs by pixel correlation", *correlated)
    return located


def phantoms(rng: Generator) -> Outcomes:
    phantom, locator = Phantom(100), open_locator("phantom")
    queries = [
        scan for name in PLANES for scan in wandering_scans(phantom, phantom.fetus.plane(name, SHAPE), 2, 4, rng)
    ]
    report("another phantom", outcome := measure(locator, queries))
    truths = list(locator.landmarks.targets.values())[:3]
    closed_loop("phantom", Phantom(), locator, truths, truths[0].image_to_model, rng)
    return outcome


def other_anatomy(data: Path) -> None:
    paths = [path for path in find_recordings(data / "plus") if ".igs" in path.name]
    recordings = [recording for recording in map(open_recording, paths) if recording.info.frames]
    for name in ("head", "phantom"):
        locator = open_locator(name)
        states = [pose.state for recording in recordings for pose in locate_recording(recording, locator)]
        print(f"PLUS frames against {name}:", {state.value: states.count(state) for state in State if state in states})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, model, rng = parser.parse_args().data, GuidanceModel.load(), np.random.default_rng(2000)
    other_anatomy(data)
    everything = Outcomes.joined([*limbs(model, rng), phantoms(rng)])
    confidence, hits = np.asarray(everything.confidence), everything.errors[:, 0] <= HIT_RADIUS_MM
    for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1)):
        if (chosen := (confidence > low) & (confidence <= high)).any():
            claimed, true = confidence[chosen].mean(), hits[chosen].mean()
            print(f"confidence {low}-{high}: {chosen.sum()} frames, claimed {claimed:.1%}, within 15 mm {true:.1%}")


if __name__ == "__main__":
    main()
