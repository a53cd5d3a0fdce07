"""The `compact` guidance network: what an image looks like, where in a known anatomy it lies, and what it shows."""

from typing import NamedTuple

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk

INPUT_SHAPE = (80, 96)
ATLASES = ("head", "phantom")
KINDS = (*ATLASES, "mirrored head", "other")
_CELLS = (INPUT_SHAPE[0] // 16, INPUT_SHAPE[1] // 16)
_HIDDEN = 128
_UNIT_MM = 30.0


class CompactOutput(NamedTuple):
    layout: Tensor
    """(n, 960), of unit length: 32 numbers for each cell of the image, so that it keeps the spatial layout."""
    planes: Tensor
    """(n, atlas, 3, 3) in mm: the image's centre, and the steps from there to its right and to its bottom edge."""
    kinds: Tensor
    """(n, kind) logits."""
    cells: Tensor
    """(n, atlas, cell, 3) in mm: the point of the atlas that each cell shows."""
    cell_errors: Tensor
    """The same shape: the error that the network expects of each coordinate."""


def cell_basis(cells: tuple[int, int]) -> Tensor:
    """(cell, 3): 1, and each cell's column and row between -1 and 1. Times a plane, it gives the cells' points."""
    rows, columns = ((torch.arange(count) + 0.5) * 2 / count - 1 for count in cells)
    down, across = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([torch.ones_like(down), across, down], dim=-1).flatten(0, 1)


def fit_planes(basis: Tensor, cells: Tensor, errors: Tensor) -> Tensor:
    """The weighted least-squares plane through the cells. Solved by hand, since ONNX has no inverse."""
    weights = errors.detach() ** -2
    weights = weights / weights.sum(dim=-2, keepdim=True)

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum(dim=-2, keepdim=True)

    column, row = basis[:, 1:2], basis[:, 2:3]
    mean_column, mean_row = mean(column), mean(row)
    u, v = column - mean_column, row - mean_row
    uu, uv, vv, uc, vc = mean(u * u), mean(u * v), mean(v * v), mean(u * cells), mean(v * cells)
    determinant = uu * vv - uv * uv + 1e-6
    across, down = (vv * uc - uv * vc) / determinant, (uu * vc - uv * uc) / determinant
    return torch.cat([mean(cells) - across * mean_column - down * mean_row, across, down], dim=-2)


def evened(images: Tensor) -> Tensor:
    """With a photograph's mean and contrast: the scanner's gain says nothing about the pose."""
    centred = images - images.mean(dim=(2, 3), keepdim=True)
    contrast = centred.square().mean(dim=(2, 3), keepdim=True).sqrt()
    return 0.45 + 0.225 * centred / (contrast + 0.02)


class CompactDescriptor(nn.Module):
    """Input is (n, 1, 80, 96) in 0-1."""

    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNetTrunk(blocks=(1, 1, 1))
        self.layout = Convolution(2, WIDTHS[1] + WIDTHS[2], 32, kernel_size=1, norm="batch", act=None, bias=False)
        self.local = Convolution(2, WIDTHS[2], _HIDDEN, norm="batch", act="relu", bias=False)
        self.context = nn.Linear(WIDTHS[2], _HIDDEN)
        self.mixed = Convolution(2, _HIDDEN, _HIDDEN, norm="batch", act="relu", bias=False)
        self.coordinates = nn.Conv2d(_HIDDEN, len(ATLASES) * 6, 1)
        self.kinds = nn.Linear(WIDTHS[2] + _HIDDEN, len(KINDS))
        self.register_buffer("basis", cell_basis(_CELLS), persistent=False)

    def forward(self, images: Tensor) -> CompactOutput:
        fine, coarse = self.trunk(evened(images))
        layout = self.layout(torch.cat([functional.avg_pool2d(fine, 2), coarse], dim=1))
        overall = coarse.mean(dim=(2, 3))
        hidden = self.mixed(self.local(coarse) + self.context(overall)[:, :, None, None])
        kinds = self.kinds(torch.cat([overall, hidden.mean(dim=(2, 3))], dim=1)).float()
        # Millimetres across a whole anatomy need more digits than half precision has.
        with torch.autocast(images.device.type, enabled=False):
            raw = self.coordinates(hidden.float()).reshape(-1, len(ATLASES), 6, len(self.basis)).transpose(2, 3)
            cells, errors = _UNIT_MM * raw[..., :3], 0.5 + 8 * functional.softplus(raw[..., 3:])
            planes = fit_planes(self.basis, cells, errors)
        return CompactOutput(functional.normalize(layout.float().flatten(1)), planes, kinds, cells, errors)
