"""A landmark set: images of known pose, by their descriptors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.layout import Layout
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix, Points
from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.descriptor import Reads
from USQualityGuidanceLib.guidance.metric import Metric
from USQualityGuidanceLib.guidance.planes import plane_of, top_centre
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.guidance.window import WHOLE, Window


@dataclass(frozen=True, eq=False)
class Views:
    """What is searched: each landmark's own image and, in a sparse set, copies of it moved in its own plane."""

    landmark: NDArray[np.int32]
    """(m,) ids."""
    moves: Floats
    """(m, 3, 3): times its landmark's plane, it gives the view's."""
    vectors: Floats
    """(m, size), after the set's metric."""
    atlas_planes: Floats
    """(m, 3, 3), in the atlas of the set's kind."""


@dataclass(frozen=True, eq=False)
class LandmarkSet:
    """A landmark's id is its place in `image_to_model`."""

    name: str
    image_to_model: Matrix
    """(n, 4, 4), each for an image of its own size in `shapes`."""
    shapes: NDArray[np.int64]
    """(n, 2) as (rows, columns)."""
    views: Views
    metric: Metric
    kinds: tuple[float, ...]
    """The share of the views of each kind in `descriptor`."""
    mirrored: bool
    """Whether most images show a head facing right, and were flipped to be described."""
    model: str
    """A shipped model's name, or a bundle's folder."""
    stamp: str
    targets: Mapping[str, Target] = field(default_factory=dict)
    jpegs: tuple[bytes, ...] = field(default=(), repr=False)
    placed: bool = False
    """Whether the frame is the fetal model's. Otherwise it is the recordings' Reference frame."""
    simulated: bool = False
    window: Window = WHOLE
    """With `reads_whole_frame`, the part of each frame that is described."""
    head_error_mm: float = 0.0
    """The error in the head's atlas that the network expects for all but a twentieth of these images."""
    model_copy: Path | None = None
    """The set's own copy of a shipped model, which a later release may retrain."""
    reads: Reads = Reads.PICTURE
    reads_whole_frame: bool = False
    """Whether the landmarks are whole frames, or their `window`, as in release 0.1.0, and not the picture in each."""
    layouts: tuple[Layout, ...] = ()
    """How the landmarks' pictures lay in their frames, for each size of frame."""
    calibration: Calibration | None = None
    """Its own, from stretches of its sweeps held out in turn. None takes the model's."""
    coarse_planes: Mapping[str, Target] = field(default_factory=dict)
    """By body part: the pose to give an image that shows it, where the set has no landmarks."""
    reference_to_model: Matrix = field(default_factory=lambda: np.eye(4))
    """What placing it has done to the recordings' poses."""
    problems: tuple[str, ...] = ()
    """What was left out of the recordings, and why."""

    def __len__(self) -> int:
        return len(self.image_to_model)

    @cached_property
    def planes(self) -> Numbers:
        return plane_of(self.image_to_model, self.shapes)

    @cached_property
    def positions_mm(self) -> Points:
        """Each landmark's probe position."""
        return top_centre(self.planes) + self.image_to_model[:, :3, 1] / 2

    def thumbnail(self, landmark: int) -> GreyImage | None:
        """None in a set that holds no images."""
        return cv2.imdecode(np.frombuffer(self.jpegs[landmark], np.uint8), cv2.IMREAD_GRAYSCALE) if self.jpegs else None

    def target(self, name: str) -> Target:
        for target in self.targets.values():
            if target.name.casefold() == name.strip().casefold():
                return target
        raise UsageError(f"{self.name} has no target plane named {name!r}; it has: {', '.join(self.targets) or 'none'}")

    def with_targets(self, *targets: Target) -> "LandmarkSet":
        return replace(self, targets={**self.targets, **{target.name: target for target in targets}})

    def moved(self, set_to_model: Matrix) -> "LandmarkSet":
        """The set, with its targets, moved from where it is now into the fetal model's frame."""

        def carried(planes: Mapping[str, Target]) -> dict[str, Target]:
            return {
                name: replace(old, image_to_model=set_to_model @ old.image_to_model) for name, old in planes.items()
            }

        return replace(
            self,
            image_to_model=set_to_model @ self.image_to_model,
            reference_to_model=set_to_model @ self.reference_to_model,
            targets=carried(self.targets),
            coarse_planes=carried(self.coarse_planes),
            placed=True,
        )

    def placed_by(self, reference_to_model: Matrix) -> "LandmarkSet":
        """The same, from the recordings' own frame. So a new placement replaces an earlier one."""
        return self.moved(reference_to_model @ np.linalg.inv(self.reference_to_model))


def fit_placement(set_points_mm: ArrayLike, model_points_mm: ArrayLike) -> tuple[Matrix, float]:
    """`set_to_model` from three or more pairs of points, and the root mean square distance left between them, in mm."""
    source, target = np.asarray(set_points_mm, dtype=float), np.asarray(model_points_mm, dtype=float)
    if source.shape != target.shape or source.shape[1:] != (3,) or len(source) < 3:
        raise UsageError("placing a set needs three or more points in it, and as many on the model")
    if not np.isfinite(np.stack([source, target])).all():
        raise UsageError("a point to place the set by is not a number")
    for points in (source, target):
        longest, second, _ = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
        if second <= 0.05 * longest:
            raise UsageError(
                "the points lie almost on one line, which leaves the turn about it open: add one beside it"
            )
    set_to_model = geometry.fit_rigid(source, target)
    left_mm = geometry.transform_points(set_to_model, source) - target
    return set_to_model, float(np.sqrt(np.square(left_mm).sum(axis=1).mean()))
