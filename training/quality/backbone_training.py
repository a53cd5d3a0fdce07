"""Pretrains the shared backbone on plane labels, plane offsets, simulated shadows and anatomy masks."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.networks.quality_backbone import BackboneOutput, QualityBackbone
from USQualityGuidanceTraining.loop import Budget, Schedule, train
from USQualityGuidanceTraining.pretrained import RESNET18, imagenet_weights
from USQualityGuidanceTraining.quality.backbone_examples import Examples

BATCH = 24


def backbone_loss(output: BackboneOutput, views: Tensor, offset: Tensor, shadow: Tensor, structures: Tensor) -> Tensor:
    known = ~offset.isnan()
    offset_loss = functional.smooth_l1_loss(output.offset[known], offset[known], reduction="sum", beta=0.3)
    structure_loss = -(structures.flatten(2) * output.structures.flatten(2).log_softmax(dim=2)).sum()
    return (
        functional.cross_entropy(output.views, views, label_smoothing=0.06)
        + 2 * functional.binary_cross_entropy_with_logits(output.shadow, shadow)
        + (0.7 * offset_loss + 0.35 * structure_loss) / len(views)
    )


def train_backbone(
    examples: Examples, schedule: Schedule, checkpoint: Path, progress: Progress
) -> tuple[QualityBackbone, Budget]:
    torch.manual_seed(schedule.seed)
    network = QualityBackbone()
    network.trunk.load_imagenet(imagenet_weights(RESNET18))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # ImageNet's first filters suit any picture, and leaving them saves a fifth of each step.
    network.trunk.conv1.requires_grad_(False)
    network.trunk.bn1.requires_grad_(False)

    def batch_loss(rng: np.random.Generator) -> Tensor:
        batch = [examples.draw(rng) for _ in range(BATCH)]
        crops, *targets = (torch.as_tensor(np.stack(column)) for column in zip(*batch, strict=True))
        return backbone_loss(network(crops), *targets)

    return network, train(network, batch_loss, schedule, checkpoint, progress)
