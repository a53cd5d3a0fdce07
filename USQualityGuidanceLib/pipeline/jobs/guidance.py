"""The Guidance tab's jobs. Those that write a set return its folder."""

import itertools
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.geometry import transform_points
from USQualityGuidanceLib.core.types import Matrix, Points
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance import landmarks as making
from USQualityGuidanceLib.pipeline.guidance.locating import locate_recording, open_locator
from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.pipeline.worker.context import JobContext
from USQualityGuidanceLib.pipeline.worker.source import Source


def overview(context: JobContext, landmarks: str) -> SetOverview:
    return SetOverview.of(load_set(landmarks))


def locate(context: JobContext, source: Source, landmarks: str) -> tuple[SetOverview, PoseTable]:
    locator = open_locator(landmarks)
    poses = PoseTable.of(locate_recording(source.open(context), locator, context.progress))
    return SetOverview.of(locator.landmarks), poses


def make_set(context: JobContext, source: Source, out: str, count: int | None, overwrite: bool = False) -> str:
    making.landmarks(source.open(context), out, count=count, overwrite=overwrite, progress=context.progress)
    return out


def name_target(
    context: JobContext,
    landmarks: str,
    name: str,
    image_to_model: Matrix,
    shape: tuple[int, int],
    out: str,
    overwrite: bool = False,
) -> str:
    making.write_set(
        load_set(landmarks).with_targets(Target(name, image_to_model, shape)),
        out,
        overwrite=overwrite or making.is_edit(landmarks, out),
    )
    return out


def place_set(context: JobContext, landmarks: str, in_set_mm: Points, on_model_mm: Points) -> tuple[str, float]:
    """Writes a copy beside the set, which keeps its own frame. Also returns the distance left between the pairs."""
    names = itertools.chain([f"{landmarks}-placed"], (f"{landmarks}-placed-{n}" for n in itertools.count(2)))
    out = next(name for name in names if not Path(name).exists())
    # The points were picked where the set is now.
    loaded = load_set(landmarks)
    in_reference_mm = transform_points(np.linalg.inv(loaded.reference_to_model), in_set_mm)
    return out, making.place_landmarks(loaded, in_reference_mm, on_model_mm, out)[1]
