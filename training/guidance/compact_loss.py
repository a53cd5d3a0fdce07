"""What the `compact` network is trained to do."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.networks.compact_descriptor import ATLASES, KINDS, CompactDescriptor, CompactOutput
from USQualityGuidanceTraining.guidance.views import View

_CORNERS = ((1, -1, -1), (1, 1, -1), (1, 1, 1), (1, -1, 1))
_TEMPERATURE = 0.1
_NEAR = 0.045
"""The corner distance, in image widths, over which a neighbour's share of the target falls by e."""


def _corners(planes: Tensor) -> Tensor:
    return planes.new_tensor(_CORNERS) @ planes


def neighbour_loss(layouts: Tensor, planes: Tensor, worlds: Tensor) -> Tensor:
    """The divergence of descriptor similarities from soft targets that fall with the distance between corners."""
    corners = _corners(planes)
    distance = (corners[:, None] - corners).norm(dim=-1).mean(dim=-1) / (2 * planes[:, 1].norm(dim=-1, keepdim=True))
    itself = torch.eye(len(planes), dtype=torch.bool)
    targets = (-distance / _NEAR).masked_fill(itself | (worlds[:, None] != worlds), -1e4).softmax(dim=1)
    logits = (layouts @ layouts.T / _TEMPERATURE).masked_fill(itself, -1e4)
    return functional.kl_div(logits.log_softmax(dim=1), targets, reduction="batchmean")


def compact_loss(network: CompactDescriptor, views: Sequence[View]) -> dict[str, Tensor]:
    """The named terms, each already weighted."""
    output = network(torch.as_tensor(np.stack([view.image for view in views])).float()[:, None])
    with torch.autocast(output.layout.device.type, enabled=False):
        return _terms(output, network.basis, views)


def _terms(output: CompactOutput, basis: Tensor, views: Sequence[View]) -> dict[str, Tensor]:
    planes = torch.as_tensor(np.stack([view.plane for view in views])).float()
    kinds = torch.tensor([KINDS.index(view.kind) for view in views])
    compared = torch.tensor([view.world is not None for view in views])
    worlds = torch.tensor([view.world for view in views if view.world is not None])
    terms = {"layout": 3 * neighbour_loss(output.layout[compared], planes[compared], worlds)}

    known = torch.arange(3) < torch.tensor([view.known_axes for view in views])[:, None]
    allowed = functional.one_hot(kinds, len(KINDS)).bool()
    allowed[:, KINDS.index("mirrored head")] |= known.sum(dim=1) == 2
    terms["kind"] = -0.5 * output.kinds.log_softmax(dim=1).masked_fill(~allowed, -1e4).logsumexp(dim=1).mean()

    for number, (atlas, weight) in enumerate(zip(ATLASES, (2.0, 0.6), strict=True)):
        chosen = (kinds == number) & known[:, 0]
        if chosen.any():
            truth, counted, errors = planes[chosen], known[chosen, None], output.cell_errors[chosen, number]
            laplace = (output.cells[chosen, number] - basis @ truth).abs() / errors + errors.log()
            corner_mm = (_corners(output.planes[chosen, number] - truth) * counted).norm(dim=-1).mean(dim=-1)
            terms[atlas] = weight * ((laplace * counted).mean() + 0.5 * (corner_mm + 4).log().mean())
    return terms
