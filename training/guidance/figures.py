"""Measures the shipped model on anatomy other than heads, for docs/figures/guidance.md, in about 3 minutes on one core.

python -m USQualityGuidanceTraining.guidance.figures DATA
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, Reads
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.operator import follow_directions, plane_error
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.guidance.landmarks import set_from
from USQualityGuidanceLib.pipeline.guidance.locating import locate_recording, open_locator
from USQualityGuidanceLib.pipeline.guidance.surveying import Survey, survey
from USQualityGuidanceLib.simulation.anatomy import PLANES
from USQualityGuidanceLib.simulation.paths import random_poses, wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import Sliceable, random_look
from USQualityGuidanceTraining.guidance import scans
from USQualityGuidanceTraining.guidance.measures import RANKS, Outcomes, measure, plain_retrieval
from USQualityGuidanceTraining.guidance.scans import FPS, SHAPE, limb_scans, wandering_scans

_IMAGENET_COLUMNS = slice(1152, 2688)


def report(name: str, *parts: Outcomes) -> None:
    print(name, Outcomes.joined(parts).summary(), flush=True)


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
    errors_mm = np.array([registration_errors_mm(subject, locator, centre, rng) for _ in range(4)])
    print(
        f"{name}: registration median {np.median(errors_mm, 0).round(1)}, worst {errors_mm.max(0).round(1)}", flush=True
    )


def _stretches(pixels: Sequence[GreyImage], poses: Matrix, first: int) -> list[Recording]:
    """Every other one of 14."""
    parts = np.array_split(np.arange(len(pixels)), 14)[first::2]
    return [
        ArrayRecording(
            [pixels[i] for i in part.tolist()], part / 10, image_to_reference=list(poses[part]), simulated=True
        )
        for part in parts
    ]


def _plain(model: GuidanceModel, known: Survey, asked: Survey) -> dict[str, Outcomes]:
    """The nearest landmark's pose, by the whole descriptor and by the part of it that is ImageNet's third layer."""

    def vectors(found: Survey) -> Floats:
        small = [model.shrunk(pixels, Reads.TISSUE) for pixels, _ in found.images(range(len(found.places)))]
        return np.concatenate([model.describe([each], Reads.TISSUE).vectors for each in small])

    whole, outcomes = (vectors(known), vectors(asked)), {}
    for name, columns in (("the descriptor alone", slice(None)), ("ImageNet features alone", _IMAGENET_COLUMNS)):
        centred = [(rows - whole[0].mean(axis=0))[:, columns] for rows in whole]
        landmarks, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in centred)
        outcomes[name] = plain_retrieval(landmarks, known.planes, queries, asked.planes)
    return outcomes


def unseen_tissue(model: GuidanceModel, data: Path, rng: Generator) -> None:
    """Each scan is located with landmarks from its other stretches, or a limb's sweep with those of two others."""
    volume = Volume.load(scans.volume_path(data, scans.LEFT_OUT_VOLUME))
    real = [scans.drawn_out_scan(volume, axis, rng, 30) for axis in (0, 1, 0)]
    limb = limb_scans(3, rng)
    for name, splits in (
        ("real tissue", [(_stretches(pixels, poses, 0), _stretches(pixels, poses, 1)) for pixels, poses in real]),
        ("a simulated limb", [(limb[:2], limb[2:])]),
    ):
        outcomes = defaultdict(list)
        for sweeps, queries in splits:
            known = survey(sweeps)
            outcomes["located"].append(measure(Locator(set_from(known, model, None), model, listed=RANKS), queries))
            report(f"  one scan of {name}", outcomes["located"][-1])
            for way, outcome in _plain(model, known, survey(queries)).items():
                outcomes[way].append(outcome)
        for way, parts in outcomes.items():
            report(f"{name}, {way}", *parts)


def phantoms(rng: Generator) -> None:
    phantom, locator = Phantom(100), open_locator("phantom")
    queries = [
        scan for name in PLANES for scan in wandering_scans(phantom, phantom.fetus.plane(name, SHAPE), 2, 4, rng)
    ]
    report("another phantom", measure(locator, queries))
    truths = list(locator.landmarks.targets.values())[:3]
    closed_loop("phantom", Phantom(), locator, truths, truths[0].image_to_model, rng)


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
    data, model, rng = parser.parse_args().data, GuidanceModel.load(threads=1), np.random.default_rng(2000)
    other_anatomy(data)
    unseen_tissue(model, data, rng)
    phantoms(rng)


if __name__ == "__main__":
    main()
