"""Chooses what runs a bundle's network: its torch module on a CUDA or MPS device, and else ONNX Runtime."""

import ctypes.util
import importlib.metadata
import logging
import os
import platform
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.core.errors import MissingExtraError, UsageError
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork

Network = Callable[..., list[Floats]]
"""Arrays in, arrays out, batch axis first."""

VARIABLE = "USQG_ENGINE"
TORCH_METHODS = ("reconstruction", "transformer-vlad", "netvlad", "vit-vlad", "transformer-max", "transformer-ten")
"""The papers'. A default answers a frame on the CPU in a few milliseconds, and importing torch takes seconds."""
_WEIGHTS_FILE = "weights.safetensors"
_LINUX_GPU_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_TOLERANCE = 2e-3

_log = logging.getLogger(__name__)
_faiss_may_load = True


def promise_no_faiss() -> None:
    """Allows MPS in this process. On macOS, torch and faiss each bring an OpenMP runtime, and the two crash."""
    global _faiss_may_load
    _faiss_may_load = False


def load_network(path: Path, threads: int = 0, metadata: Mapping[str, Any] | None = None) -> Network:
    """`path` is a bundle's ONNX file. Its torch module is built from its `metadata` and the weights beside that file.

    `USQG_ENGINE=onnx` keeps to the CPU, and `USQG_ENGINE=torch` runs a torch module even where there is no GPU.
    """
    choice = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if choice not in ("auto", "onnx", "torch"):
        raise UsageError(f"{VARIABLE} is auto, onnx or torch, not {choice}")
    reference, weights = OnnxNetwork(path, threads), path.with_name(_WEIGHTS_FILE)
    if metadata is None or metadata.get("method") not in TORCH_METHODS or not weights.is_file():
        return reference
    if choice == "onnx" or (sys.platform == "darwin" and (_faiss_may_load or "faiss" in sys.modules)):
        return reference
    if choice == "auto" and not gpu_is_possible():
        return reference
    try:
        import torch

        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        if choice == "auto" and device == "cpu":
            return reference
        from USQualityGuidanceLib.networks.torch_engine import TorchNetwork, stored_module

        return _Checked(TorchNetwork(stored_module(metadata, weights), device), reference, path)
    except ImportError as error:
        _stay_on_cpu(path, f"{error}. {MissingExtraError('The torch engine', 'gpu')}")
    except Exception as error:  # A broken driver or a full GPU can raise anything, and the CPU still works.
        _stay_on_cpu(path, str(error))
    return reference


def gpu_is_possible() -> bool:
    """Whether there is a torch and a driver for it, found without importing torch, which takes seconds."""
    if sys.platform == "darwin":
        driver = platform.machine() == "arm64"
    elif sys.platform == "win32":
        driver = ctypes.util.find_library("nvcuda") is not None
    else:
        driver = any(map(os.path.exists, _LINUX_GPU_FILES))
    try:
        return driver and not importlib.metadata.version("torch").endswith("+cpu")
    except importlib.metadata.PackageNotFoundError:
        return False


class _Checked:
    """The torch engine, as long as it works and its first answer was ONNX Runtime's."""

    def __init__(self, network: Network, reference: Network, path: Path) -> None:
        self._network, self._reference, self._path, self._agreed = network, reference, path, False

    def __call__(self, *inputs: Floats) -> list[Floats]:
        if self._network is not self._reference:
            try:
                outputs = self._network(*inputs)
                self._agreed = self._agreed or all(map(_alike, outputs, self._reference(*inputs)))
                if self._agreed:
                    return outputs
                cause = "its numbers differ from the CPU's"
            except Exception as error:
                cause = str(error)
            if "numpy" in cause.lower():
                cause += f". This torch cannot exchange arrays with NumPy {np.__version__}: install torch 2.6 or newer"
            _stay_on_cpu(self._path, cause)
            self._network = self._reference
        return self._reference(*inputs)


def _alike(found: Floats, expected: Floats) -> bool:
    slack = _TOLERANCE * float(np.abs(expected).max(initial=1e-3))
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=slack)


def _stay_on_cpu(path: Path, cause: str) -> None:
    _log.warning("%s runs on the CPU, since the torch engine cannot run it: %s", path.name, cause)
