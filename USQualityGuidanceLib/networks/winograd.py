"""VGG's convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), for export. The numbers are the same.

It takes a quarter of the multiplications, and ONNX Runtime has no such kernel of its own. Feature maps are lists of
pixels, (n, pixel, channel), in whatever order the last layer left them: each layer gathers the ones that it needs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_TILE = 4
_FEWEST_CHANNELS = 128
"""With fewer, moving the tiles about costs more than the multiplications save."""

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_IN_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def _both_axes(rows: list[list[int]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


class _Convolution(nn.Module):
    """`places` says where each pixel of the map stands in the list, before this layer and then after it."""

    def __init__(self, layer: nn.Conv2d, places: Tensor, listed: int) -> None:
        super().__init__()
        rows, columns = places.shape
        padded = functional.pad(places, (1, 1 + -columns % _TILE, 1, 1 + -rows % _TILE), value=listed)
        tiles = padded.unfold(0, _TILE + 2, _TILE).unfold(1, _TILE + 2, _TILE)
        down, across = tiles.shape[:2]
        self._gathered, self._tiles = tiles.permute(2, 3, 0, 1).flatten(), down * across
        self.listed = _TILE**2 * self._tiles
        order = torch.arange(self.listed).reshape(_TILE, _TILE, down, across).permute(2, 0, 3, 1)
        self.places = order.reshape(down * _TILE, across * _TILE)[:rows, :columns]
        assert layer.bias is not None
        self.taps, self.bias = nn.Parameter(layer.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)), layer.bias
        self._before, self._after = layer.in_channels, layer.out_channels
        self._matrices = _both_axes(_INPUT), _both_axes(_KERNEL_IN_24THS) / 24**2, _both_axes(_OUTPUT)

    def forward(self, pixels: Tensor) -> Tensor:
        to_tiles, to_kernels, from_tiles = self._matrices
        tiles = functional.pad(pixels, (0, 0, 0, 1)).index_select(1, self._gathered)
        tiles = to_tiles @ tiles.reshape(-1, 36, self._tiles * self._before)
        # The engine works this out once, as it loads. Stored in half precision, it would be too coarse.
        kernels = (to_kernels @ self.taps).reshape(36, self._before, self._after)
        products = tiles.reshape(-1, 36, self._tiles, self._before) @ kernels
        summed = from_tiles @ products.reshape(-1, 36, self._tiles * self._after)
        return summed.reshape(-1, self.listed, self._after) + self.bias


class _Pooling(nn.Module):
    def __init__(self, places: Tensor) -> None:
        super().__init__()
        blocks = places.unfold(0, 2, 2).unfold(1, 2, 2)
        self._corners = list(blocks.flatten(2).flatten(0, 1).T.contiguous())
        self.listed = len(self._corners[0])
        self.places = torch.arange(self.listed).reshape(blocks.shape[:2])

    def forward(self, pixels: Tensor) -> Tensor:
        a, b, c, d = (pixels.index_select(1, corner) for corner in self._corners)
        return torch.maximum(torch.maximum(a, b), torch.maximum(c, d))


class WinogradStack(nn.Module):
    """3x3 convolutions, ReLUs and 2x2 max-pools, ending in one: grey images of one shape to (n, pixel, channel)."""

    def __init__(self, stack: nn.Sequential, shape: tuple[int, int]) -> None:
        super().__init__()
        layers = list(stack)
        first = next(n for n, layer in enumerate(layers) if getattr(layer, "in_channels", 0) >= _FEWEST_CHANNELS)
        self.direct, self.tiled = stack[:first], nn.Sequential()
        rows, columns = (side >> sum(isinstance(layer, nn.MaxPool2d) for layer in layers[:first]) for side in shape)
        places, listed = torch.arange(rows * columns).reshape(rows, columns), rows * columns
        for layer in layers[first:]:
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
                layer = _Convolution(layer, places, listed) if isinstance(layer, nn.Conv2d) else _Pooling(places)
                places, listed = layer.places, layer.listed
            self.tiled.append(layer)

    def forward(self, images: Tensor) -> Tensor:
        return self.tiled(self.direct(torch.cat([images] * 3, dim=1)).flatten(2).transpose(1, 2))
