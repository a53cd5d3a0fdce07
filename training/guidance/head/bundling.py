"""Adds the head and the tissue network to a guidance bundle."""

from pathlib import Path

import torch
from torch import Tensor, nn

from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.head_network import HeadNetwork, HeadOutput
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.networks.tissue_network import TissueNetwork, TissueOutput

_READ = HeadOutput._fields[: HeadOutput._fields.index("cells")]


class _WithoutCells(nn.Module):
    def __init__(self, network: HeadNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network(images)[: len(_READ)]


def export_head(network: HeadNetwork, path: Path, examples: Floats) -> None:
    """The trunk computes in 8 bits, over the ranges that `examples`, (n, 1, rows, columns), reach."""
    export_onnx(_WithoutCells(network), [torch.from_numpy(examples[:1])], _READ, path)
    quantise(path, "trunk", examples)


def export_tissue(network: TissueNetwork, path: Path, examples: Floats) -> None:
    export_onnx(network, [torch.from_numpy(examples[:1])], TissueOutput._fields, path)
    quantise(path, "trunk", examples)
