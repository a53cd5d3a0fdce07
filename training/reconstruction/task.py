"""The paper's task, as near as the public data allow: one good plane, against another head plane, the abdomen and
the approach to the good plane.

A plane's clip is a real still that a simulated hand moves, with gaze simulated on its masks. No still shows an
approach, so that is a simulated scan of a real head volume, 5 to 7 s before its freeze. Slices do not look like
stills, so the last 2 s of each such scan are a good clip, and a bad class is compared with its own source's.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.io import gaze
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.formats.gaze_exports import PLAIN, GazeSamples
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.subjects import MANIFEST
from USQualityGuidanceLib.quality.clip import CLIP_S
from USQualityGuidanceLib.simulation.gaze import simulate_gaze
from USQualityGuidanceLib.simulation.paths import Timing, hand_path, random_poses
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.quality.head_slices import HeadVolume
from USQualityGuidanceTraining.quality.moved_stills import moved_frames
from USQualityGuidanceTraining.quality.stills import CAVUM, VENTRICLE, Still, fetal_planes

TASKS = {"head": ("transventricular", "transcerebellar"), "cerebellum": ("transcerebellar", "transventricular")}
"""The good plane, and the bad one."""
GOOD, APPROACH = "good", "approach"
VOLUMES = {"train": ("21w", "24w"), "validation": ("23w",), "test": ("22w",)}

_FPS = 4.0
_WIDTH_MM = 130.0
_SCAN_SHAPE = (240, 320)
_SCANS_OF_A_VOLUME = 30
_SCAN = Timing(frozen_s=0)
_ENDS_BEFORE_FREEZE_S = {GOOD: 0.0, APPROACH: 5.0}
_TARGET_RANGES = (6.0, 4.0, 1.0, 3.0, 3.0, 15.0)
"""How the frozen views of one plane differ: mostly within the plane."""


@dataclass(frozen=True)
class MovedStill:
    kind: str
    """`GOOD`, or the bad plane."""
    still: Still
    source = "stills"

    @property
    def subject(self) -> str:
        return self.still.subject

    def example(self) -> GoodExample:
        seed = zlib.crc32(self.still.path.name.encode())
        recording = ArrayRecording(moved_frames(self.still.pixels, seed, fps=_FPS), fps=_FPS, simulated=True)
        return GoodExample(recording, self.subject, subject_basis=MANIFEST, gaze=_gaze_on_structures(self.still, seed))


@dataclass(frozen=True)
class VolumeScan:
    kind: str
    """`GOOD` or `APPROACH`."""
    data: Path
    volume: str
    plane: str
    number: int
    source = "volumes"

    @property
    def subject(self) -> str:
        """Each scan counts as a subject, though all those of a volume show one head."""
        return f"{self.volume}-{self.number}"

    def example(self) -> GoodExample:
        head, rng = _head(self.data, self.volume), np.random.default_rng(zlib.crc32(self.subject.encode()))
        (target,) = random_poses(head.pose(self.plane, _SCAN_SHAPE), _SCAN_SHAPE, 1, rng, _TARGET_RANGES)
        poses = hand_path(target, _SCAN_SHAPE, rng, _SCAN, fps=_FPS).image_to_model
        look = replace(random_look(rng, 120.0), gamma=rng.uniform(1.0, 2.0))
        stop = len(poses) - round(_ENDS_BEFORE_FREEZE_S[self.kind] * _FPS)
        frames = [head.volume.render(pose, _SCAN_SHAPE, look, rng) for pose in poses[stop - int(CLIP_S * _FPS) : stop]]
        return GoodExample(ArrayRecording(frames, fps=_FPS, simulated=True), self.subject, subject_basis=MANIFEST)


Case = MovedStill | VolumeScan


def cases(data: Path, task: str, part: str) -> list[Case]:
    """`train` holds good clips alone. Few stills are transcerebellar, so `validation` also takes the bad stills of
    those training patients who have no good still, and from whom nothing is learned.
    """
    good, bad = TASKS[task]
    stills = fetal_planes(data)
    learned = {still.subject for still in stills if (still.plane, still.part) == (good, "train")}
    found: list[Case] = [MovedStill(GOOD, still) for still in stills if (still.plane, still.part) == (good, part)]
    if part != "train":
        found += [MovedStill(s.plane, s) for s in stills if s.part == part and s.plane in (bad, "abdomen")]
    if part == "validation":
        found += [
            MovedStill(bad, s) for s in stills if (s.plane, s.part) == (bad, "train") and s.subject not in learned
        ]
    kinds = (GOOD,) if part == "train" else (GOOD, APPROACH)
    for kind, volume, number in product(kinds, VOLUMES[part], range(_SCANS_OF_A_VOLUME)):
        found.append(VolumeScan(kind, data, volume, good, number))
    return found


@cache
def _head(data: Path, name: str) -> HeadVolume:
    return HeadVolume(data, name)


def _gaze_on_structures(still: Still, seed: int) -> gaze.RecordedGaze | None:
    if still.mask is None or still.mask.max() < CAVUM:
        return None
    rng, (height, width) = np.random.default_rng(seed), still.pixels.shape
    pose = geometry.image_pose((0, 0, 0), np.eye(3), _WIDTH_MM / width, (height, width))
    boxes = [np.argwhere(still.mask == value)[:, ::-1] for value in (CAVUM, VENTRICLE)]
    structures_mm = geometry.transform_points(pose, [(*box.mean(axis=0), 0) for box in boxes if len(box)])
    path = hand_path(pose, (height, width), rng, Timing(0, 0, CLIP_S, 0))
    points = simulate_gaze(path, (height, width), structures_mm, rng)
    samples = GazeSamples(str(still.mask_path), PLAIN, path.times_s, points, normalised=False, simulated=True)
    return gaze.RecordedGaze(samples, path.times_s, points, width, height, gaze.SIMULATED_LABEL)
