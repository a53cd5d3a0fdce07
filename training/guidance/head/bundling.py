"""Adds the head and the tissue network to a guidance bundle."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, HEAD_FILE, TISSUE_FILE
from USQualityGuidanceLib.guidance.head.reader import cut_out, whole_view
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.head_network import HeadNetwork, HeadOutput
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.networks.tissue_network import TissueNetwork, TissueOutput
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.guidance.bundles import add_facts
from USQualityGuidanceTraining.guidance.scans import volume_path
from USQualityGuidanceTraining.quality.stills import all_stills

_READ = HeadOutput._fields[: HeadOutput._fields.index("cells")]


class _WithoutCells(nn.Module):
    def __init__(self, network: HeadNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network(images)[: len(_READ)]


def typical_inputs(data: Path) -> Floats:
    """(n, 1, rows, columns), from which the 8-bit trunks take their ranges: stills and slices, whole and zoomed."""
    rng, volume, shape = np.random.default_rng(0), Volume.load(volume_path(data, "21w")), (96, 128)
    pictures = [still.pixels for still in all_stills(data)[::40] if still.part == "train"]
    poses = random_poses(volume.central_plane(shape), shape, 30, rng)
    pictures += [volume.render(pose, shape, random_look(rng), rng) for pose in poses]
    zooms = ([[1], [zoom], [zoom]] for zoom in rng.uniform(0.7, 1.05, len(pictures)))
    cuts = [cut_out(pixels, whole_view(pixels.shape) * zoom) for pixels, zoom in zip(pictures, zooms, strict=True)]
    return np.array(cuts)[:, None] * np.float32(1 / 255)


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
