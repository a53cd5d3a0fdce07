"""From local descriptors (n, token, width) to one vector: the paper's NetVLAD, and its two rivals."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _summed_residuals(tokens: Tensor, centres: Tensor, assignment: Tensor) -> Tensor:
    """(n, cluster, width): the sum over tokens of `assignment * (token - centre)`, equation 4."""
    return assignment.transpose(1, 2) @ tokens - assignment.sum(dim=1)[..., None] * centres


class NetVlad(nn.Module):
    """Arandjelovic et al. 2016: a learned soft assignment, and each cluster's sum normalised before the whole."""

    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.size = width * clusters
        self.centres = nn.Parameter(functional.normalize(torch.randn(clusters, width)))
        self.assignment = nn.Linear(width, clusters)

    @torch.no_grad()
    def start_from(self, centres: Tensor, sharpness: float = 10.0) -> None:
        """As classic VLAD with these centres would assign."""
        self.centres.copy_(centres)
        self.assignment.weight.copy_(2 * sharpness * centres)
        self.assignment.bias.copy_(-sharpness * centres.square().sum(dim=1))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = functional.normalize(tokens, dim=2)
        summed = _summed_residuals(tokens, self.centres, self.assignment(tokens).softmax(dim=2))
        return functional.normalize(functional.normalize(summed, dim=2).flatten(1))


class DeepTen(nn.Module):
    """Zhang et al. 2017: assignment by the distance to each codeword, with a learned smoothing factor for each."""

    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.size = width * clusters
        self.centres = nn.Parameter(functional.normalize(torch.randn(clusters, width)))
        self.smoothing = nn.Parameter(torch.ones(clusters))

    @torch.no_grad()
    def start_from(self, centres: Tensor, sharpness: float = 10.0) -> None:
        self.centres.copy_(centres)
        self.smoothing.fill_(sharpness)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = functional.normalize(tokens, dim=2)
        squared = 1 - 2 * tokens @ self.centres.T + self.centres.square().sum(dim=1)
        summed = _summed_residuals(tokens, self.centres, (-self.smoothing * squared).softmax(dim=2))
        return functional.normalize(summed.flatten(1))


class MaxPooling(nn.Module):
    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.size = width

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.normalize(tokens.amax(dim=1))


POOLINGS: dict[str, type[NetVlad | DeepTen | MaxPooling]] = {"vlad": NetVlad, "ten": DeepTen, "max": MaxPooling}
