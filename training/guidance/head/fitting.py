"""Trains the head network.

Slices of the volumes teach the plane. Real stills teach where the skull is, what the image shows and the plane's name,
but never its pose: all are standard planes, so the network would learn to put any real head on one.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.guidance.head.atlas import INPUT_SHAPE, PARTS, PLANE_NAMES, SKULL_RADII_MM
from USQualityGuidanceLib.networks.head_network import HeadNetwork, HeadOutput
from USQualityGuidanceTraining import loop, pretrained
from USQualityGuidanceTraining.guidance import tissue
from USQualityGuidanceTraining.guidance.head.batches import Batch, Batches, inverse
from USQualityGuidanceTraining.guidance.head.sources import AtlasVolumes, StillStack
from USQualityGuidanceTraining.quality.stills import Still

_DOUBT = 0.04
"""The share of each label that is spread over the other answers."""


def new_network() -> HeadNetwork:
    return HeadNetwork(INPUT_SHAPE, len(PARTS), len(PLANE_NAMES) + 1)


def load_batches(data: Path, volumes: Sequence[str], stills: Sequence[Still], tissues: int = 24) -> Batches:
    """On torch's default device."""
    rng = np.random.default_rng(0)
    makers = [tissue.objects_in_water if number % 3 == 2 else tissue.soft_tissue for number in range(tissues)]
    slices = torch.cat([make(rng)[::6, None] for make in makers])
    no_fetus = functional.interpolate(slices, INPUT_SHAPE, mode="area")
    return Batches(AtlasVolumes(data, volumes), StillStack(stills), no_fetus)


def _one_of(logits: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy where any of the allowed answers is right."""
    chances, labelled = logits.log_softmax(dim=1), ~allowed.all(dim=1)
    losses = -chances.masked_fill(~allowed, -1e4).logsumexp(dim=1) - _DOUBT * chances.mean(dim=1)
    return (losses * labelled).sum() / labelled.sum().clamp(min=1)


def head_loss(output: HeadOutput, batch: Batch, basis: Tensor, pairs: int, agreement: float) -> dict[str, Tensor]:
    """The named terms, each already weighted. The batch starts with two views each of `pairs` real heads."""
    truth, known = basis @ batch.planes, batch.known[:, None]
    radius = torch.hypot(truth[..., 0] / SKULL_RADII_MM[0], truth[..., 1] / SKULL_RADII_MM[1])
    in_head = (0.03 + (-((radius / 1.25) ** 4)).exp())[..., None]
    in_head = in_head / in_head.sum(dim=1, keepdim=True)
    laplace = (output.cells - truth).abs() / output.cell_errors + output.cell_errors.log()
    fitted = basis @ output.plane
    off_mm = (((fitted - truth) * known).square() * in_head).sum(dim=(1, 2)).add(0.01).sqrt()
    facing = functional.softplus(-batch.face_left * output.face_left) * batch.face_left.abs()

    # Two views of one real head must agree on its plane and on where its face is, whatever those are.
    first, second = slice(pairs), slice(pairs, 2 * pairs)
    sides = batch.unflipped
    flat = torch.cat([batch.planes[..., :1] * sides.view(-1, 1, 1), batch.planes[..., 1:2]], dim=2)
    to_head = torch.cat([torch.eye(3)[:, :1].expand(2 * pairs, 3, 1), flat[: 2 * pairs]], dim=2)
    heights = inverse(to_head) @ output.plane[: 2 * pairs, :, 2:]
    apart = heights[second] - heights[first].detach()
    apart_mm = (
        apart[:, 0] ** 2 + (apart[:, 1] * SKULL_RADII_MM[0] / 2) ** 2 + (apart[:, 2] * SKULL_RADII_MM[1] / 2) ** 2 + 1
    ).sqrt()
    faces = output.face_left * sides
    agreed = ((faces[first] + faces[second]).detach() * 1.5).sigmoid()
    return {
        "cells": 2 * (laplace * known * (in_head + 0.2 / len(basis))).sum(dim=1).mean(),
        "plane": 2 * (off_mm + 2).log().mean(),
        "facing": 0.7 * facing.mean(),
        "part": 0.7 * _one_of(output.parts, batch.parts),
        "name": 0.7 * _one_of(output.names, batch.names),
        "same plane": agreement * (apart_mm + 2).log().mean(),
        "same facing": 0.05 * functional.binary_cross_entropy_with_logits(faces[second], agreed),
    }


def train_head(
    batches: Batches,
    schedule: loop.Schedule,
    size: int,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[HeadNetwork, loop.Budget]:
    network = new_network()
    network.trunk.load_imagenet(pretrained.imagenet_weights(pretrained.RESNET18))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch_loss(_: np.random.Generator) -> dict[str, Tensor]:
        exact = torch.autocast(network.basis.device.type, enabled=False)
        with exact:
            batch = batches.draw(size)
        output = network(batch.images)
        with exact:
            return head_loss(output, batch, network.basis, batches.pairs(size), 0.3)

    schedule = replace(schedule, learning_rate=2e-3, weight_decay=0.05)
    return network, loop.train(network, batch_loss, schedule, checkpoint, progress)
