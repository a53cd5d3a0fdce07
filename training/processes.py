"""Where training runs: the device, and the other processes that `torchrun` started."""

import atexit
import os
from collections.abc import Iterable

import torch
from torch import Tensor, distributed

from USQualityGuidanceLib.core.errors import UsageError


def rank() -> int:
    """0 for the one process that reports and writes files."""
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. Under `torchrun` each process takes its own GPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, there in available.items() if there and (kind != "mps" or process_count() == 1))
    if not available.get(name):
        raise UsageError(f"torch {torch.__version__} finds no {name} device here")
    if name != "cuda":
        return torch.device(name)
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise UsageError(f"there are more processes than the {torch.cuda.device_count()} GPUs of this computer")
    torch.cuda.set_device(index)
    return torch.device(name, index)


def join_processes(device: torch.device) -> None:
    if process_count() > 1 and not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo")
        atexit.register(distributed.destroy_process_group)


def wait_for_all() -> None:
    if process_count() > 1:
        distributed.barrier()


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    if process_count() > 1:
        for tensor in tensors:
            shared = tensor.detach().contiguous()
            distributed.broadcast(shared, 0)
            tensor.detach().copy_(shared)


def average_gradients(weights: Iterable[Tensor]) -> None:
    """A weight that one process's batch did not reach counts as a zero gradient there."""
    if process_count() == 1:
        return
    weights = list(weights)
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    total = torch.cat([gradient.reshape(-1) for gradient in gradients])
    distributed.all_reduce(total)
    for weight, gradient, part in zip(weights, gradients, total.split([w.numel() for w in weights]), strict=True):
        weight.grad = gradient.copy_(part.view(weight.shape) / process_count())
