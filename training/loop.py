"""The training loop of every model: seeded, budgeted, resumable after a kill, on any device and through `torchrun`."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceTraining import processes

BatchLoss = Callable[[np.random.Generator], Tensor | Mapping[str, Tensor]]
"""Draws one batch with the generator that it is given, and returns its loss, or named terms that sum to it.

Tensors that it makes with `torch.as_tensor`, `torch.randn` and the like are on the network's device.
"""

CHECKPOINT_VERSION = 1
_CHECKPOINT_EVERY_S = 45.0
_GPU_READ_EVERY_S = 1.0
"""Reading a number makes the CPU wait for the GPU, and then the GPU for the CPU. So the losses are read in bulk."""
_WARM_UP = 0.04


@dataclass(frozen=True)
class Schedule:
    """Training ends at `steps` or after `minutes`, whichever comes first. Only `steps` alone repeats exactly."""

    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.02
    seed: int = 0
    decay: Literal["cosine", "linear"] = "cosine"
    """A warm-up and a cosine, or level for the first half and then straight down to 0."""
    betas: tuple[float, float] = (0.9, 0.999)
    gradient_limit: float = 5.0
    device: str = "cpu"
    """auto, cpu, cuda or mps."""
    precision: Literal["auto", "mixed", "single"] = "auto"
    """`auto` is mixed on CUDA."""
    optimiser: type[torch.optim.AdamW] = torch.optim.AdamW

    def fraction_done(self, step: int, seconds: float) -> float:
        return max(step / (self.steps or math.inf), seconds / (60 * (self.minutes or math.inf)))

    def rate_at(self, done: float) -> float:
        if self.decay == "linear":
            return self.learning_rate * min(1, 2 * (1 - done))
        return self.learning_rate * min(1, 0.05 + done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2


@dataclass(frozen=True)
class Budget:
    """What a run spent."""

    steps: int
    minutes: float
    cpu_minutes: float = 0.0


@dataclass(frozen=True)
class Adversary:
    """Discriminators, which take a step of their own after each step of the network."""

    network: nn.Module
    batch_loss: BatchLoss


class _Learner:
    """One network and its AdamW."""

    def __init__(self, network: nn.Module, batch_loss: BatchLoss, schedule: Schedule, device: torch.device) -> None:
        self.network, self._batch_loss, self._schedule, self._device = network.to(device), batch_loss, schedule, device
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._optimiser = schedule.optimiser(
            self._weights, schedule.learning_rate, schedule.betas, weight_decay=schedule.weight_decay, fused=True
        )
        cuda = device.type == "cuda"
        self._mixed = schedule.precision == "mixed" or (schedule.precision == "auto" and cuda)
        narrow = device.type == "mps" or (cuda and not torch.cuda.is_bf16_supported(including_emulation=False))
        self._dtype = torch.float16 if narrow else torch.bfloat16
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._mixed and narrow)
        self._gradients_finite = torch.tensor(True, device=device)

    def step(self, rng: np.random.Generator, rate: float) -> dict[str, Tensor]:
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        with ExitStack() as stack:
            if self._device.type != "cpu":
                stack.enter_context(self._device)
            if self._mixed:
                stack.enter_context(torch.autocast(self._device.type, self._dtype))
            loss = self._batch_loss(rng)
        terms = {"loss": loss} if isinstance(loss, Tensor) else loss
        self._optimiser.zero_grad()
        self._scaler.scale(torch.stack([term.float() for term in terms.values()]).sum()).backward(inputs=self._weights)
        processes.average_gradients(self._weights)
        self._scaler.unscale_(self._optimiser)
        norm = nn.utils.clip_grad_norm_(self._weights, self._schedule.gradient_limit)
        self._gradients_finite &= norm.isfinite()
        if self._device.type != "cuda":
            self.check_gradients()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        # Only the first process saves its running statistics, so the others must not drift from them.
        processes.copy_from_first(self.network.buffers())
        return {name: term.detach().float() for name, term in terms.items()}

    def check_gradients(self) -> None:
        """In half precision some steps overflow, and the scaler skips them."""
        if not (self._scaler.is_enabled() or self._gradients_finite):
            raise UsqgError("training diverged: its gradient is not finite. Lower the learning rate")

    def state(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}
        return {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]

    def restore(self, state: Mapping[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])


class _LossLog:
    """Each step's losses, which stay on the device until they are read."""

    def __init__(self, curves: SummaryWriter | None) -> None:
        self._curves = curves
        self._unread: list[tuple[int, float, dict[str, Tensor]]] = []
        self._recent: deque[float] = deque(maxlen=50)

    def add(self, step: int, rate: float, terms: list[dict[str, Tensor]]) -> None:
        """`terms` are the network's, and then any adversary's."""
        named = {name: term for part in terms for name, term in part.items()}
        self._unread.append((step, rate, {**named, "loss": torch.stack(list(terms[0].values())).sum()}))

    def read(self) -> None:
        if not self._unread:
            return
        numbers = iter(torch.stack([term for _, _, terms in self._unread for term in terms.values()]).tolist())
        for step, rate, terms in self._unread:
            values = {name: next(numbers) for name in terms}
            self._recent.append(values["loss"])
            if self._curves is not None:
                for name, value in {**values, "learning rate": rate}.items():
                    self._curves.add_scalar(name, value, step)
        self._unread.clear()

    @property
    def recent_loss(self) -> float:
        return float(np.mean(self._recent))


def train(
    network: nn.Module,
    batch_loss: BatchLoss,
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
    adversary: Adversary | None = None,
) -> Budget:
    """Leaves the network on the CPU, ready for use. A run that finds its `checkpoint` goes on from there.

    TensorBoard's curves go beside the checkpoint. Under `torchrun` each process draws its own batch, and all end with
    the same weights: the caller should write its results only where `processes.rank()` is 0.
    """
    if not (schedule.steps or schedule.minutes):
        raise ValueError("a schedule needs steps or minutes")
    device = processes.choose_device(schedule.device)
    processes.join_processes(device)
    learners = [_Learner(network, batch_loss, schedule, device)]
    if adversary is not None:
        learners.append(_Learner(adversary.network, adversary.batch_loss, schedule, device))
    step, seconds, cpu_seconds = _resume(checkpoint, learners)
    for learner in learners:
        processes.copy_from_first(learner.network.train().state_dict().values())
    began, cpu_began = time.monotonic() - seconds, time.process_time() - cpu_seconds
    saved_at, saved_step, read_at = seconds, step, -math.inf
    first = processes.rank() == 0

    def read() -> None:
        for learner in learners:
            learner.check_gradients()
        log.read()

    def save() -> None:
        read()
        if checkpoint is not None and first and step != saved_step:
            spent = {"step": step, "seconds": seconds, "cpu_seconds": cpu_seconds}
            state = {**learners[0].state(), "adversaries": [learner.state() for learner in learners[1:]]}
            with replacing(checkpoint) as path:
                torch.save({"format_version": CHECKPOINT_VERSION, **state, **spent}, path)

    with ExitStack() as stack:
        curves = None
        if checkpoint is not None and first:
            curves = stack.enter_context(SummaryWriter(curves_folder(checkpoint), purge_step=step + 1, flush_secs=10))
        log = _LossLog(curves)
        while (done := schedule.fraction_done(step, seconds)) < 1:
            rng = np.random.default_rng([schedule.seed, step, processes.rank()])
            torch.manual_seed(int(rng.integers(2**31)))
            rate = schedule.rate_at(done)
            log.add(step + 1, rate, [learner.step(rng, rate) for learner in learners])
            step, seconds, cpu_seconds = step + 1, _shared_clock(began, device), time.process_time() - cpu_began
            if device.type != "cuda" or seconds - read_at > _GPU_READ_EVERY_S:
                read()
                read_at = seconds
            if seconds - saved_at > _CHECKPOINT_EVERY_S:
                save()
                saved_at, saved_step = seconds, step
            if first:
                left_min = max(seconds / schedule.fraction_done(step, seconds) - seconds, 0) / 60
                try:
                    progress(done, f"step {step}, loss {log.recent_loss:.4f}, {left_min:.1f} min left")
                except BaseException:
                    save()
                    raise
        save()
    processes.wait_for_all()
    for learner in learners:
        learner.network.cpu().eval()
    return Budget(step, seconds / 60, cpu_seconds / 60)


def _shared_clock(began: float, device: torch.device) -> float:
    """The first process's seconds, so that all take the same rate and stop at the same step."""
    seconds = time.monotonic() - began
    if processes.process_count() == 1:
        return seconds
    clock = torch.tensor(seconds, device=device)
    processes.copy_from_first([clock])
    return clock.item()


def curves_folder(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.stem}-curves")


def _resume(checkpoint: Path | None, learners: list[_Learner]) -> tuple[int, float, float]:
    """The steps, seconds and CPU seconds spent so far."""
    if checkpoint is None or not checkpoint.is_file():
        return 0, 0.0, 0.0
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if saved.get("format_version", 1) > CHECKPOINT_VERSION:
            raise ValueError("a newer USQualityGuidance wrote it")
        for learner, state in zip(learners, [saved, *saved.get("adversaries", [])], strict=True):
            learner.restore(state)
        return saved["step"], saved["seconds"], saved.get("cpu_seconds", 0.0)
    except Exception as error:  # torch's errors share no narrower base.
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{checkpoint}: training cannot go on from it ({cause}). Delete it to start again") from error
