"""The training loop: seeded, budgeted, and resumable after a kill."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import Progress, no_progress

BatchLoss = Callable[[np.random.Generator], Tensor]
"""Draws one batch with the generator that it is given, and returns its loss."""

_CHECKPOINT_EVERY_S = 45.0
_WARM_UP = 0.04


@dataclass(frozen=True)
class Schedule:
    """Training ends at `steps` or after `minutes`, whichever comes first. Only `steps` alone repeats exactly."""

    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.02
    seed: int = 0

    def fraction_done(self, step: int, seconds: float) -> float:
        return max(step / (self.steps or math.inf), seconds / (60 * (self.minutes or math.inf)))


@dataclass(frozen=True)
class Budget:
    """What a run spent."""

    steps: int
    minutes: float


def train(
    network: nn.Module,
    batch_loss: BatchLoss,
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> Budget:
    """AdamW with a warm-up and a cosine decay. A run that finds its `checkpoint` goes on from there."""
    if not (schedule.steps or schedule.minutes):
        raise ValueError("a schedule needs steps or minutes")
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True)
    step, seconds = 0, 0.0
    if checkpoint is not None and checkpoint.is_file():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        step, seconds = saved["step"], saved["seconds"]

    def save() -> None:
        if checkpoint is not None:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with replacing(checkpoint) as path:
                torch.save({**state, "step": step, "seconds": seconds}, path)

    network.train()
    began, saved_at, losses = time.monotonic() - seconds, seconds, []
    while (done := schedule.fraction_done(step, seconds)) < 1:
        for group in optimiser.param_groups:
            group["lr"] = schedule.learning_rate * min(1, 0.05 + done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        loss = batch_loss(rng)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 5.0)
        optimiser.step()
        step, seconds = step + 1, time.monotonic() - began
        losses.append(loss.item())
        if seconds - saved_at > _CHECKPOINT_EVERY_S:
            save()
            saved_at = seconds
        progress(done, f"step {step}, loss {np.mean(losses[-50:]):.4f}")
    save()
    network.eval()
    return Budget(step, seconds / 60)
