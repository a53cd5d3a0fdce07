"""Where a run keeps its checkpoints and curves."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Schedule


def work_folder(out: Path) -> Path:
    """Beside the bundle, so that sharing the bundle shares none of it."""
    return out.resolve().with_name(f"{out.resolve().name}.training")


def checkpoint_path(out: Path, name: str, settings: object, schedule: Schedule, data: Iterable[np.ndarray]) -> Path:
    """Named by all that decides the result, so that a run never goes on from one with other data or settings."""
    described = (settings, replace(schedule, device="cpu", precision="auto"), processes.process_count())
    digest = hashlib.sha256(repr(described).encode())
    for array in data:
        digest.update(np.ascontiguousarray(array).data)
    return work_folder(out) / f"{name}-{digest.hexdigest()[:12]}.pt"
