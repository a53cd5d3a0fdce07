"""Helpers for whole batches of images, (n, 1, rows, columns), on torch's default device.

Nothing here reads a number back or copies one to the device, either of which would stall a GPU.
"""

import torch
from torch import Tensor


def uniform(count: int, low: float, high: float) -> Tensor:
    """One number for each image, shaped to multiply a batch by."""
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def unit_grid(shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Each pixel's column (1, columns) and row (rows, 1), where the image's edges are -1 and 1."""
    row, column = ((torch.arange(count) + 0.5) * (2 / count) - 1 for count in shape)
    return column[None], row[:, None]


def points_of(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(n, coordinate, rows, columns) from (n, 3, coordinate): a centre, and the steps to the right and bottom edge."""
    (column, row), (centre, across, down) = unit_grid(shape), planes[..., None, None].unbind(dim=1)
    return centre + across * column + down * row
