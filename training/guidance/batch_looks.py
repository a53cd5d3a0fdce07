"""Changes of look for whole batches, (n, 1, rows, columns) in 0-1, on torch's default device.

Nothing here reads a number back or copies one to the device, either of which would stall a GPU.
"""

import torch
from torch import Tensor
from torch.nn import functional


def uniform(count: int, low: float, high: float) -> Tensor:
    """One number for each image, shaped to multiply a batch by."""
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def normal(count: int, deviation: float) -> Tensor:
    return deviation * torch.randn(count, 1, 1, 1)


def chance(count: int, share: float) -> Tensor:
    """1 for about this share of the images, and 0 for the rest."""
    return (torch.rand(count, 1, 1, 1) < share).float()


def smooth_noise(count: int, shape: tuple[int, ...], knots: int | tuple[int, int], channels: int = 1) -> Tensor:
    """About unit variance, with `knots` independent values down and across the image."""
    coarse = torch.randn(count, channels, *((knots, knots) if isinstance(knots, int) else knots))
    return 1.3 * functional.interpolate(coarse, tuple(shape), mode="bilinear", align_corners=True)


def unit_grid(shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Each pixel's column (1, columns) and row (rows, 1), where the image's edges are -1 and 1."""
    row, column = ((torch.arange(count) + 0.5) * (2 / count) - 1 for count in shape)
    return column[None], row[:, None]


def points_of(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(n, coordinate, rows, columns) from (n, 3, coordinate): a centre, and the steps to the right and bottom edge."""
    (column, row), (centre, across, down) = unit_grid(shape), planes[..., None, None].unbind(dim=1)
    return centre + across * column + down * row


def blurred(images: Tensor, size: int = 3) -> Tensor:
    return functional.avg_pool2d(images, size, 1, size // 2, count_include_pad=False)


def filler(count: int, shape: tuple[int, ...]) -> Tensor:
    """Texture that shows nothing, or now and then black."""
    patches = uniform(count, 0, 0.6) * smooth_noise(count, shape, 7)
    grain = uniform(count, 0.03, 0.35) * smooth_noise(count, shape, (70, 60))
    return (patches + grain).exp() * uniform(count, 0.04, 0.45) * chance(count, 0.88)


def with_speckle_of(images: Tensor, stills: Tensor) -> Tensor:
    """The images, smoothed, with the fine grain of real stills in place of their own."""
    count = len(images)
    grain = ((stills + 0.03) / (blurred(stills, 5) + 0.03)).clamp(0.55, 1.6)
    return torch.lerp(images, blurred(images), uniform(count, 0.3, 1)) * grain ** uniform(count, 0.4, 1.3)


def with_greys_of(images: Tensor, stills: Tensor) -> Tensor:
    """Each image's grey levels mapped so that its middle has the histogram of one still's."""
    shares = torch.linspace(0, 1, 9).sqrt() * 0.99

    def knots(batch: Tensor) -> Tensor:
        rows, columns = batch.shape[2:]
        ordered = batch[:, 0, rows // 6 : -rows // 6 : 3, columns // 8 : -columns // 8 : 3].flatten(1).sort().values
        return ordered[:, (shares * ordered.shape[1]).long(), None, None]

    own, wanted = knots(images), knots(stills)
    passed = ((images - own[:, :-1]) / (own.diff(dim=1) + 1e-3)).clamp(0, 1)
    return wanted[:, :1] + (passed * wanted.diff(dim=1)).sum(dim=1, keepdim=True) + (images - own[:, -1:]).clamp(min=0)


def restyled(images: Tensor, strength: Tensor | float = 1.0) -> Tensor:
    """As another scanner, gain and contact might show them."""
    count, shape = len(images), images.shape[2:]
    column, row = unit_grid(shape)
    images = images + (blurred(images) - images) * strength * uniform(count, -1, 1) * chance(count, 0.6)
    gain = normal(count, 0.2) + normal(count, 0.25) * row + uniform(count, 0, 0.25) * smooth_noise(count, shape, 5)
    gain += uniform(count, -0.1, 0.2).clamp(min=0) * smooth_noise(count, shape, (shape[0], 2 * shape[1] // 3))
    beam = (column - uniform(count, -1, 1) * (1 + 0.3 * row)) / uniform(count, 0.05, 0.25)
    shadow = (-beam * beam).exp() * (4 * (row - uniform(count, -1.3, 0.3))).clamp(0, 1)
    gain -= chance(count, 0.3) * uniform(count, 0.5, 2) * shadow
    images = images.clamp(min=1e-4) ** (strength * normal(count, 0.25)).exp() * (strength * gain).exp()
    noise = normal(count, 0.02) + torch.randn_like(images) * uniform(count, -0.03, 0.03).clamp(min=0)
    return (images + strength * noise).clamp(0, 1)


def fan(column: Tensor, row: Tensor) -> Tensor:
    """1 where a probe images, at points of a picture whose edges are -1 and 1. Some probes fill the picture."""
    count = len(column)
    apex, across = uniform(count, 0.1, 1.8), column * uniform(count, 1.1, 1.45)
    down = row + 1 + apex
    beyond_apex = torch.hypot(across, down) - apex
    sector = across.abs() < down * uniform(count, 1.0, 2.2) / (1.5 + apex)
    sector &= (beyond_apex > uniform(count, 0, 0.25)) & (beyond_apex < uniform(count, 1.9, 2.3))
    return (sector | (chance(count, 0.4) > 0)) & (column.abs() < 1) & (row.abs() < 1)


def whole_fans(count: int, shape: tuple[int, ...]) -> Tensor:
    """`fan`, for images that show the whole picture."""
    return fan(*(axis.expand(count, 1, *shape) for axis in unit_grid(shape)))
