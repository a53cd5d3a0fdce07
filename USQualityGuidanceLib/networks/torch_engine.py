"""The GPU engine: a bundle's own torch module, built from its settings and its stored weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.networks.reconstruction.export import build_network
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad, VladSettings


def stored_module(metadata: Mapping[str, Any], weights: Path) -> nn.Module:
    module: nn.Module
    if metadata["method"] == "reconstruction":
        module = build_network(Settings().changed(metadata["settings"]))
    else:
        module = TransformerVlad(VladSettings.stored(metadata["settings"]))
    module.load_state_dict(load_file(weights))
    return module


class TorchNetwork:
    """Called as `OnnxNetwork` is."""

    def __init__(self, module: nn.Module, device: str) -> None:
        self._module, self._device = module.to(device).eval(), device

    def __call__(self, *inputs: Floats) -> list[Floats]:
        # CUDA's default for convolutions keeps 10 bits of each number, which would move scores across a threshold.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = self._module(*(torch.tensor(array, device=self._device) for array in inputs))
        return [output.cpu().numpy() for output in ([outputs] if isinstance(outputs, Tensor) else outputs)]
