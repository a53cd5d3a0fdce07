"""Builds and exports the network of a set of settings.

ONNX Runtime's fast kernels are for ordinary 2D convolutions alone, so the 3D layers are exported in that form. The
numbers are the same.
"""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.reconstruction.baselines import Mnad, Stae
from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.settings import Settings

Network = Bidirectional | Stae | Mnad


def build_network(settings: Settings) -> Network:
    kinds: dict[str, type[Network]] = {"bidirectional": Bidirectional, "stae": Stae, "mnad": Mnad}
    return kinds[settings.network](settings)


def blank_clip(settings: Settings) -> Tensor:
    return torch.zeros(1, 2 if settings.flow else 1, settings.frames, settings.size, settings.size)


def export_network(network: Network, settings: Settings, path: Path) -> None:
    outputs = ["anomaly", "rebuilt", "gaze"] if settings.gaze_weight else ["anomaly", "rebuilt"]
    export_onnx(
        in_two_dimensions(network) if isinstance(network, Bidirectional) else network,
        [blank_clip(settings)],
        outputs,
        path,
    )


def in_two_dimensions(network: Bidirectional) -> Bidirectional:
    flat, settings = copy.copy(network), network.settings
    flat._modules = dict(network._modules)
    flat.encoder = _FlatStack(network.encoder, settings.frames, settings.size)
    flat.decoder = _FlatStack(network.decoder, 1, 1)
    if network.gaze_decoder is not None:
        flat.gaze_decoder = _FlatStack(network.gaze_decoder, 1, 1)
    return flat


class _FlatStack(nn.Module):
    """An encoder or decoder that keeps its frames in the batch axis."""

    def __init__(self, stack: nn.Module, frames: int, size: int) -> None:
        super().__init__()
        self._frames_in, self._size_in = frames, size
        layers: list[nn.Module] = []
        for layer in stack.modules():
            if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
                flat = _Down(layer, frames, size) if isinstance(layer, nn.Conv3d) else _Up(layer, frames, size)
                frames, size = flat.frames, size * 2 if layer.transposed else size // 2
                layers.append(flat)
            elif isinstance(layer, nn.InstanceNorm3d):
                layers.append(_ClipNorm(frames, layer.num_features, size, layer.eps))
            elif isinstance(layer, nn.LeakyReLU | nn.Tanh):
                layers.append(layer)
        self.layers, self._frames, self._size = nn.Sequential(*layers), frames, size

    def forward(self, clips: Tensor) -> Tensor:
        images = self.layers(clips.transpose(1, 2).reshape(-1, int(clips.shape[1]), self._size_in, self._size_in))
        return images.reshape(-1, self._frames, int(images.shape[1]), self._size, self._size).transpose(1, 2)


class _ClipNorm(nn.Module):
    """Instance norm over all frames of a clip."""

    def __init__(self, frames: int, channels: int, size: int, epsilon: float) -> None:
        super().__init__()
        self._frames, self._channels, self._size, self._epsilon = frames, channels, size, epsilon

    def forward(self, images: Tensor) -> Tensor:
        def clip_mean(values: Tensor) -> Tensor:
            means = functional.adaptive_avg_pool2d(values, 1).reshape(-1, self._frames, self._channels)
            return means.mean(dim=1, keepdim=True).repeat(1, self._frames, 1).reshape(-1, self._channels, 1, 1)

        centred = images - clip_mean(images)
        return centred * (clip_mean(centred * centred) + self._epsilon).rsqrt()


def _with_neighbours(images: Tensor, frames: int, taps: int, stride: int) -> Tensor:
    """Stacks each run of `taps` frames as channels, with one blank frame before the first and after the last."""
    _, channels, size, _ = (int(length) for length in images.shape)
    padded = functional.pad(images.reshape(-1, frames, channels * size * size), (0, 0, 1, 1))
    runs = [padded[:, start : start + taps] for start in range(0, frames + 3 - taps, stride)]
    return torch.stack(runs, dim=1).reshape(-1, taps * channels, size, size)


class _Down(nn.Module):
    def __init__(self, layer: nn.Conv3d, frames: int, size: int) -> None:
        super().__init__()
        assert layer.bias is not None
        self._frames_in, self._taps, self._is_last = frames, layer.kernel_size[0], size == 2
        self.frames = frames // layer.stride[0]
        weight = layer.weight.detach().transpose(1, 2)
        if self._is_last:
            # Of a 2x2x2 input, the outer taps only ever meet padding.
            weight = (weight[:, 1:3] if self._taps > 1 else weight)[..., 1:3, 1:3].flatten(1)
        self.weight = nn.Parameter((weight if self._is_last else weight.flatten(1, 2)).contiguous())
        self.bias = layer.bias

    def forward(self, images: Tensor) -> Tensor:
        if self._is_last:
            return functional.linear(images.reshape(-1, self.weight.shape[1]), self.weight, self.bias)[..., None, None]
        if self._taps > 1:
            images = _with_neighbours(images, self._frames_in, self._taps, 2)
        return functional.conv2d(images, self.weight, self.bias, stride=2, padding=1)


class _Up(nn.Module):
    """A transposed convolution of 4 taps and stride 2 is two ordinary ones of 2 taps, interleaved, along each axis."""

    def __init__(self, layer: nn.ConvTranspose3d, frames: int, size: int) -> None:
        super().__init__()
        assert layer.bias is not None
        self._frames_in, self._in_time, self._is_first = frames, layer.stride[0] == 2, size == 1
        self._size, self._channels, self.frames = size, layer.out_channels, frames * layer.stride[0]
        weight, phases = layer.weight.detach(), layer.stride[0]
        if self._is_first:
            # From a single point, the outer taps only reach what is cropped away.
            weight = (
                (weight[:, :, 1:3] if self._in_time else weight)[..., 1:3, 1:3].permute(2, 1, 3, 4, 0).flatten(0, 3)
            )
        else:
            # Along each axis, tap 2 * (1 - j) + p takes input i - 1 + j to output 2 * i - 1 + p.
            split = weight.reshape(*weight.shape[:2], phases, phases, 2, 2, 2, 2).flip(2, 4, 6)
            weight = split.permute(3, 1, 5, 7, 2, 0, 4, 6).flatten(4, 5).flatten(0, 3)
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = nn.Parameter(layer.bias.detach().repeat_interleave(4).repeat(phases))

    def forward(self, images: Tensor) -> Tensor:
        if self._is_first:
            return functional.linear(images.flatten(1), self.weight, self.bias).reshape(-1, self._channels, 2, 2)
        if self._in_time:
            images = _with_neighbours(images, self._frames_in, 2, 1)
        phases = functional.conv2d(images, self.weight, self.bias, padding=1)
        shape = (4 * self._channels, self._size + 1, self._size + 1)
        if self._in_time:
            phases = phases.reshape(-1, self.frames + 2, *shape)[:, 1:-1].reshape(-1, *shape)
        # A pixel shuffle, one axis at a time: ONNX Runtime's own is several times slower.
        side = self._size + 1
        rows = phases.reshape(-1, 2, side * side).transpose(1, 2).reshape(-1, 2, side, 2 * side)
        return rows.transpose(1, 2).reshape(-1, self._channels, 2 * side, 2 * side)[..., 1:-1, 1:-1]
