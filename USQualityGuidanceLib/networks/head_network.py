"""The network that reads a fetal head: where the skull is in the image, and which plane cuts it."""

from typing import NamedTuple

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.compact_descriptor import cell_basis, evened, fit_planes
from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk

_HIDDEN = 128
_UNIT_MM = 30.0


class HeadOutput(NamedTuple):
    plane: Tensor
    """(n, 3, 3) in the atlas's mm, as if the face were on the left: the image's centre, and the steps to two edges."""
    errors: Tensor
    """(n, 3): the error in mm that the network expects of each coordinate."""
    face_left: Tensor
    """(n,) logits. With the face on the right, the plane's x changes its sign."""
    parts: Tensor
    """(n, part) logits: what the image shows."""
    names: Tensor
    """(n, name) logits: which standard plane of the head it is, if any."""
    appearance: Tensor
    """(n, 768), of unit length: what sets one fetus's own images apart."""
    cells: Tensor
    """(n, cell, 3): the point that each cell of the image shows, through which `plane` is fitted."""
    cell_errors: Tensor


class HeadNetwork(nn.Module):
    """Input is (n, 1, rows, columns) in 0-1: a whole picture, or the head cut out of it and set level."""

    basis: Tensor

    def __init__(self, input_shape: tuple[int, int], parts: int, names: int) -> None:
        super().__init__()
        self.trunk = ResNetTrunk(blocks=(1, 2, 1))
        self.local = Convolution(2, WIDTHS[2], _HIDDEN, norm="batch", act="relu", bias=False)
        self.context = nn.Linear(WIDTHS[2], _HIDDEN)
        self.mixed = Convolution(2, _HIDDEN, _HIDDEN, norm="batch", act="relu", bias=False)
        self.coordinates = nn.Conv2d(_HIDDEN, 6, 1)
        self._logit_counts = [1, parts, names]
        self.classes = nn.Sequential(nn.Dropout(0.2), nn.Linear(WIDTHS[2] + _HIDDEN, sum(self._logit_counts)))
        self.register_buffer("basis", cell_basis((input_shape[0] // 16, input_shape[1] // 16)), persistent=False)

    def forward(self, images: Tensor) -> HeadOutput:
        _, coarse = self.trunk(evened(images))
        overall, local = coarse.mean(dim=(2, 3)), self.local(coarse)
        hidden = self.mixed(local + self.context(overall)[:, :, None, None])
        logits = self.classes(torch.cat([overall, hidden.mean(dim=(2, 3))], dim=1)).float()
        face_left, parts, names = logits.split(self._logit_counts, dim=1)
        appearance = functional.normalize(functional.avg_pool2d(local.float(), 3, (3, 2)).flatten(1))
        # Millimetres across a whole picture need more digits than half precision has.
        with torch.autocast(images.device.type, enabled=False):
            raw = self.coordinates(hidden.float()).flatten(2).transpose(1, 2)
            cells, cell_errors = _UNIT_MM * raw[..., :3], 0.4 + 8 * functional.softplus(raw[..., 3:])
            plane, errors = fit_planes(self.basis, cells, cell_errors), (cell_errors**-2).mean(dim=1) ** -0.5
        return HeadOutput(plane, errors, face_left[:, 0], parts, names, appearance, cells, cell_errors)
