"""Trains the tissue network, on procedural tissue and on real stills made into volumes. It sees no head."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.guidance.head.atlas import INPUT_SHAPE
from USQualityGuidanceLib.networks.tissue_network import TissueNetwork
from USQualityGuidanceTraining import loop, pretrained
from USQualityGuidanceTraining.guidance import batch_looks as looks
from USQualityGuidanceTraining.guidance import tissue
from USQualityGuidanceTraining.guidance.head.labels import names_of
from USQualityGuidanceTraining.guidance.head.sources import StillStack
from USQualityGuidanceTraining.quality.stills import Still

_GROUP_SIZE = 16
_TEMPERATURE = 0.1
_NEAR = 0.13
"""The distance, in halves of a volume, over which a neighbour's share of the target falls by e."""


def _volume_of_stills(stack: StillStack) -> Tensor:
    """Along the elevation, a few stills each bend, and give way to each other patch by patch."""
    count, (slices, *shape) = 5, tissue.SHAPE

    def field(channels: int, *knots: int) -> Tensor:
        return functional.interpolate(torch.randn(count, channels, *knots), tissue.SHAPE, mode="trilinear")

    column, row = looks.unit_grid(tuple(shape))
    size = looks.uniform(count, 0.35, 0.7)
    flat = torch.stack(torch.broadcast_tensors(column, 0.7 * row))[:, None]
    points = size[..., None] * (flat + 0.16 * field(2, 4, 3, 3) + 0.03 * field(2, 10, 7, 9))
    images = stack.sample(torch.randint(len(stack.stills), (count,)), points.flatten(2, 3), "reflection")
    shares = (9 * (field(1, 4, 3, 3) + 0.3 * field(1, 9, 8, 9) + 0.5 * torch.randn(count, 1, 1, 1, 1))).softmax(dim=0)
    return (images.view(count, slices, *shape) * shares[:, 0]).sum(dim=0)


class TissueBatches:
    """On torch's default device."""

    def __init__(self, stills: Sequence[Still], count: int) -> None:
        rng, stack = np.random.default_rng(0), StillStack([still for still in stills if not names_of(still)])
        volumes = [_volume_of_stills(stack) if number % 3 else tissue.soft_tissue(rng) for number in range(count)]
        self._volumes = torch.stack([(255 * volume).byte() for volume in volumes])

    def draw(self, groups: int) -> tuple[Tensor, Tensor]:
        """Images, in groups of one volume each; and (group, view, 3) planes, where the volume spans -1 to 1."""
        count = groups * _GROUP_SIZE
        shared, own = torch.rand(groups, 1, 5), torch.randn(groups, _GROUP_SIZE, 6)
        reach = 0.3 + 1.1 * shared[..., 0]
        x, y, z, rock, fan, turn = (own * reach[..., None]).unbind(dim=2)
        half_width = (0.42 + 0.3 * shared[..., 1]) * (shared[..., 2] - 0.5).sign()
        half_depth, rock = (0.6 + 0.3 * shared[..., 3]).expand_as(x), 0.11 * rock
        centre = torch.stack([0.12 * x, 0.06 * y, 0.7 * shared[..., 4] - 0.35 + 0.22 * z], dim=2)
        across = torch.stack([rock.cos(), 1.4 * rock.sin(), 0.1 * turn], dim=2) * half_width[..., None]
        down = torch.stack([-0.7 * rock.sin(), rock.cos(), 0.07 * fan], dim=2) * half_depth[..., None]
        planes = torch.stack([centre, across, down], dim=2)

        pressed = planes.flatten(0, 1) * torch.cat(
            [torch.ones(count, 1, 1), 1 + 0.05 * torch.randn(count, 2, 1)], dim=1
        )
        bends = looks.smooth_noise(count, INPUT_SHAPE, 4, 3) * looks.uniform(count, 0.01, 0.05)
        grid = (looks.points_of(pressed, INPUT_SHAPE) + bends).movedim(1, -1).view(groups, _GROUP_SIZE, *INPUT_SHAPE, 3)
        volumes = self._volumes[torch.randint(len(self._volumes), (groups,)), None] / 255
        images = functional.grid_sample(volumes, grid, padding_mode="reflection", align_corners=False)
        images = images.view(count, 1, *INPUT_SHAPE)
        # Speckle is new in every pass, but one probe has one fan.
        speckle = looks.smooth_noise(count, INPUT_SHAPE, (80, 50)) * looks.uniform(count, 0, 0.3)
        fans = looks.whole_fans(groups, INPUT_SHAPE) | (looks.chance(groups, 0.5) > 0)
        fans = fans[:, None].expand(-1, _GROUP_SIZE, -1, -1, -1).flatten(0, 1)
        return looks.restyled(images * speckle.exp(), looks.uniform(count, 0.2, 1)) * fans, planes


def neighbour_loss(vectors: Tensor, planes: Tensor) -> Tensor:
    """The divergence of the similarities from targets that fall with the distances between probes and corners."""
    places = torch.cat([planes[:, :, 0] - planes[:, :, 2], 0.5 * planes.flatten(2)], dim=2)
    itself = torch.eye(_GROUP_SIZE, dtype=torch.bool)
    targets = (-(places[:, None] - places[:, :, None]).norm(dim=3) / _NEAR).masked_fill(itself, -1e4).softmax(dim=2)
    grouped = vectors.view(len(planes), _GROUP_SIZE, -1)
    logits = (grouped @ grouped.mT / _TEMPERATURE).masked_fill(itself, -1e4)
    return functional.kl_div(logits.log_softmax(dim=2).flatten(0, 1), targets.flatten(0, 1), reduction="batchmean")


def train_tissue(
    batches: TissueBatches,
    schedule: loop.Schedule,
    groups: int,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[TissueNetwork, loop.Budget]:
    """The trunk stays as ImageNet left it, so that it forgets nothing that unseen tissue may need."""
    network = TissueNetwork()
    network.trunk.load_imagenet(pretrained.imagenet_weights(pretrained.RESNET18))
    network.trunk.requires_grad_(False)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch_loss(_: np.random.Generator) -> Tensor:
        exact = torch.autocast(network.trunk.conv1.weight.device.type, enabled=False)
        network.trunk.eval()
        with exact:
            images, planes = batches.draw(groups)
        learned = network(images).learned
        with exact:
            return neighbour_loss(learned, planes)

    return network, loop.train(network, batch_loss, replace(schedule, learning_rate=3e-3), checkpoint, progress)
