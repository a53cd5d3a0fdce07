"""Tracked frames to train on, held in memory at a network's input size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import shrink
from USQualityGuidanceLib.guidance.planes import spread_evenly
from USQualityGuidanceLib.io.manifest import is_manifest, read_manifest
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.guidance.landmarks import open_tracked
from USQualityGuidanceLib.pipeline.guidance.surveying import survey

MAX_FRAMES = 12_000
FEWEST_FRAMES = 30


@dataclass(frozen=True)
class Sweep:
    recording: Recording
    subject: str
    """Sweeps of one subject share a Reference frame."""
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True, eq=False)
class TrackedImages:
    images: NDArray[np.uint8]
    """(n, rows, columns)."""
    planes: Numbers
    subjects: NDArray[np.int64]
    """Planes are comparable within one subject."""


def find_sweeps(paths: Iterable[AnyPath], config: AnyPath | None = None) -> list[Sweep]:
    """From recordings, folders and manifests. Where no manifest names the subject, each folder is one."""
    sweeps = []
    for path in paths:
        if is_manifest(path):
            for row in read_manifest(path):
                for recording in open_tracked(row.path, config):
                    sweeps.append(Sweep(recording, row.subject or _folder_of(recording), row.start, row.stop))
        else:
            sweeps += [Sweep(recording, _folder_of(recording)) for recording in open_tracked(path, config)]
    return sweeps


def _folder_of(recording: Recording) -> str:
    return str(Path(recording.info.source).resolve().parent)


def read_sweeps(sweeps: Sequence[Sweep], shape: Sequence[int], progress: Progress = no_progress) -> TrackedImages:
    """Past `MAX_FRAMES`, each subject's frames are thinned evenly over position and orientation."""
    subjects = list(dict.fromkeys(sweep.subject for sweep in sweeps))
    images, planes, numbers = [], [], []
    for number, subject in enumerate(subjects):
        own = [sweep for sweep in sweeps if sweep.subject == subject]
        found = survey([sweep.recording for sweep in own], lambda _, message: progress(0.0, message))
        wanted = [
            entry
            for entry, (sweep, index) in enumerate(found.places)
            if own[sweep].start <= index < (own[sweep].stop or np.inf)
        ]
        if len(wanted) > (most := MAX_FRAMES // len(subjects)):
            wanted = [wanted[entry] for entry in spread_evenly(found.planes[wanted], most)]
        images += [shrink(pixels, shape) for pixels, _ in found.images(wanted)]
        planes += list(found.planes[wanted])
        numbers += [number] * len(wanted)
    if len(images) < FEWEST_FRAMES:
        raise UsageError(f"training needs at least {FEWEST_FRAMES} tracked frames, and these sweeps have {len(images)}")
    return TrackedImages(np.array(images), np.array(planes), np.array(numbers))
