"""Trains a reconstruction network, or one of its baselines, on prepared clips."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.networks.reconstruction.export import Network, build_network
from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.parts import Discriminators
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Adversary, Budget, Schedule, train
from USQualityGuidanceTraining.reconstruction.clips import Pictures, draw_batch
from USQualityGuidanceTraining.reconstruction.losses import Contest, discriminator_losses, generator_losses


def paper_schedule(run: Schedule, settings: Settings, clips: int) -> Schedule:
    """Plain Adam, level for half the run and then down to 0. A budget in `run` overrides that of the settings."""
    epoch = math.ceil(clips / (settings.batch * processes.process_count()))
    return replace(
        run,
        steps=run.steps if run.steps or run.minutes else settings.steps or settings.epochs * epoch,
        learning_rate=settings.learning_rate,
        weight_decay=0.0,
        decay="linear",
        betas=(0.5, 0.999),
        gradient_limit=math.inf,
    )


def train_network(
    clips: Sequence[Pictures], settings: Settings, schedule: Schedule, checkpoint: Path | None, progress: Progress
) -> tuple[Network, Budget]:
    torch.manual_seed(schedule.seed)
    network = build_network(settings)
    if not isinstance(network, Bidirectional):
        losses = network.losses
        return network, train(
            network, lambda rng: losses(draw_batch(clips, settings, rng).video), schedule, checkpoint, progress
        )
    generator, discriminators = network, Discriminators(settings)
    contests: list[Contest] = []

    def batch_loss(rng: np.random.Generator) -> dict[str, Tensor]:
        sampled = torch.as_tensor(rng.standard_normal((settings.batch, settings.code), dtype=np.float32))
        terms, contest = generator_losses(generator, discriminators, draw_batch(clips, settings, rng), sampled)
        contests.append(contest)
        return terms

    adversary = Adversary(discriminators, lambda _: discriminator_losses(discriminators, contests.pop()))
    return network, train(network, batch_loss, schedule, checkpoint, progress, adversary)
