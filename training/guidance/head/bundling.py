"""Adds the head and the tissue network to a guidance bundle."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, HEAD_FILE, TISSUE_FILE
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.head_network import HeadNetwork, HeadOutput
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.networks.tissue_network import TissueNetwork, TissueOutput
from USQualityGuidanceTraining.guidance.bundles import add_facts

_READ = HeadOutput._fields[: HeadOutput._fields.index("cells")]


class _WithoutCells(nn.Module):
    def __init__(self, network: HeadNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network(images)[: len(_READ)]


def copy_of_shipped(folder: Path) -> Path:
    return shutil.copytree(resource_path("Models", DEFAULT_MODEL), folder, dirs_exist_ok=True)


def export_head(network: HeadNetwork, path: Path, examples: Floats) -> None:
    export_onnx(_WithoutCells(network), [torch.from_numpy(examples[:1])], _READ, path)
    quantise(path, "trunk", examples)


def add_head(network: HeadNetwork, folder: Path, examples: Floats, training: Mapping[str, Any]) -> None:
    export_head(network, folder / "models" / HEAD_FILE, examples)
    add_facts(folder, {"head_training": training}, {"head": network})


def add_tissue(network: TissueNetwork, folder: Path, examples: Floats, training: Mapping[str, Any]) -> None:
    """Its trunk is ImageNet's, so only the torch weights of the layers after that are kept."""
    path = folder / "models" / TISSUE_FILE
    export_onnx(network, [torch.from_numpy(examples[:1])], TissueOutput._fields, path)
    quantise(path, "trunk", examples)
    add_facts(folder, {"tissue_training": training}, {"tissue_layout": network.layout})
