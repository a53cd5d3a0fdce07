"""Adapts the `compact` network to a user's own tracked sweeps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree
from torch import Tensor, nn

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.guidance.building import moved_in_plane
from USQualityGuidanceLib.guidance.descriptor import MIRRORED_HEAD, GuidanceModel
from USQualityGuidanceLib.guidance.planes import MIRROR, half_size_mm
from USQualityGuidanceLib.networks.compact_descriptor import ATLASES, KINDS, CompactDescriptor
from USQualityGuidanceTraining import loop
from USQualityGuidanceTraining.guidance.appearance import restyled
from USQualityGuidanceTraining.guidance.compact_loss import compact_loss
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages
from USQualityGuidanceTraining.guidance.views import View

LEARNING_RATE = 3e-4
_GROUPS, _GROUP_SIZE = 10, 4
_MOST_EPOCHS = 60
_PROBED = 96


def enough_steps(data: TrackedImages) -> int:
    """Past this, a few frames would only be learned by heart."""
    return max(100, _MOST_EPOCHS * len(data.images) // (_GROUPS * _GROUP_SIZE))


@dataclass(frozen=True, eq=False)
class _Subject:
    images: NDArray[np.uint8]
    planes: Numbers
    """In the atlas of `kind`, if it has one."""
    kind: str
    tree: KDTree

    @classmethod
    def of(cls, images: NDArray[np.uint8], planes: Numbers, base: GuidanceModel) -> "_Subject":
        """Where the base model knows the anatomy, the tracked poses are carried into its atlas, to refine that too."""
        some = np.linspace(0, len(images) - 1, _PROBED).astype(int)
        found = base.describe(list(images[some]))
        if found.kinds.mean(axis=0).argmax() == MIRRORED_HEAD:
            images, planes = images[:, :, ::-1], MIRROR @ planes
            found = base.describe(list(images[some]))
        kind = int(found.kinds.mean(axis=0).argmax())
        if kind >= len(ATLASES):
            return cls(images, planes, "other", KDTree(planes.reshape(-1, 9)))
        first_row = np.array([[1.0], [0.0], [0.0]])
        seen = found.atlas_planes[:, kind]
        planes, atlas_middle = planes - first_row * planes[some, 0].mean(axis=0), first_row * seen[:, 0].mean(axis=0)
        turn, stretch = orthogonal_procrustes(planes[some].reshape(-1, 3), (seen - atlas_middle).reshape(-1, 3))
        planes = planes @ turn * (stretch / np.square(planes[some]).sum()) + atlas_middle
        return cls(images, planes, KINDS[kind], KDTree(planes.reshape(-1, 9)))

    def group(self, rng: Generator, world: int) -> list[View]:
        """The frames nearest to a few poses around one frame's, so that other sweeps that pass by take part."""
        anchor = self.planes[rng.integers(len(self.planes))]
        around = anchor.ravel() + rng.normal(0, 0.12 * half_size_mm(anchor)[0], (_GROUP_SIZE, 9))
        _, nearest = self.tree.query(around, list(range(1, min(12, len(self.planes)) + 1)))
        views = []
        for frame in map(rng.choice, nearest):
            plane = self.planes[frame]
            image, move = moved_in_plane(self.images[frame], half_size_mm(plane), rng, rng.uniform(0, 1.2))
            styled = restyled(rng, image / np.float32(255), 0.6)
            views.append(View(styled, move @ plane, self.kind, world, 3 if self.kind in ATLASES else 0))
        return views


def adapt(
    network: CompactDescriptor,
    base: GuidanceModel,
    data: TrackedImages,
    schedule: loop.Schedule,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> loop.Budget:
    """`base` is the exported form of `network` as it stands."""
    masks = [data.subjects == number for number in np.unique(data.subjects)]
    subjects = [_Subject.of(data.images[mask], data.planes[mask], base) for mask in masks]

    def batch_loss(rng: Generator) -> dict[str, Tensor]:
        # One anatomy's statistics must not replace those of all that the network has seen.
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        worlds = rng.integers(len(subjects), size=_GROUPS).tolist()
        views = [view for world in worlds for view in subjects[world].group(rng, world)]
        return compact_loss(network, views)

    return loop.train(network, batch_loss, schedule, checkpoint, progress)
