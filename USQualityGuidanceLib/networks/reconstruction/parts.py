"""The encoder, decoders, memory and discriminators of Zhao et al. (2023). Clips are (n, channels, frames, h, w)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from monai.networks.blocks import Convolution
from monai.networks.nets import FullyConnectedNet
from torch import Tensor, nn
from torch.nn import functional

from USQualityGuidanceLib.networks.reconstruction.settings import Settings

LEAKY = ("leakyrelu", {"negative_slope": 0.2})


def _halving(before: int, after: int, place: int, settings: Settings, transposed: bool) -> Convolution:
    """Layer `place` of the encoder, or its mirror. The last log2(frames) layers halve time as well as space."""
    last = len(settings.widths)
    in_time = last - place < settings.frames.bit_length() - 1
    is_output = place == (0 if transposed else last)
    return Convolution(
        3,
        before,
        after,
        strides=(2 if in_time else 1, 2, 2),
        kernel_size=(4 if in_time else 1, 4, 4),
        padding=(1 if in_time else 0, 1, 1),
        output_padding=0,
        is_transposed=transposed,
        norm=None if place in (0, last) else "instance",
        act=LEAKY,
        conv_only=is_output,
    )


class Encoder(nn.Sequential):
    """G_e: video, and flow if it is used, to (n, C, 1, 1, 1)."""

    def __init__(self, settings: Settings) -> None:
        widths = pairwise((2 if settings.flow else 1, *settings.widths, settings.code))
        super().__init__(*(_halving(a, b, place, settings, False) for place, (a, b) in enumerate(widths)))


class Decoder(nn.Sequential):
    """G_d and G_d': (n, `length`, 1, 1, 1) to one channel between -1 and 1."""

    def __init__(self, length: int, settings: Settings) -> None:
        widths = reversed(list(enumerate(pairwise((1, *settings.widths, length)))))
        super().__init__(*(_halving(b, a, place, settings, True) for place, (a, b) in widths), nn.Tanh())


class KeyQueryMemory(nn.Module):
    def __init__(self, size: int, length: int, scale: float = 0.0) -> None:
        super().__init__()
        self.keys, self.values = (nn.Parameter(torch.randn(size, length) / length**0.5) for _ in range(2))
        self.scale = scale or length**-0.5

    def weights(self, queries: Tensor) -> Tensor:
        """Equations 2 and 3: (n, C) to (n, M)."""
        cosines = functional.normalize(queries, dim=1) @ functional.normalize(self.keys, dim=1).T
        return (self.scale * cosines).softmax(dim=1)

    def forward(self, queries: Tensor) -> Tensor:
        """Equation 1."""
        return self.weights(queries) @ self.values


class Discriminators(nn.Module):
    """D_V scores patches of a video, and D_F a feature vector. Both are 1 for real and 0 for generated."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        first, *others = settings.video_discriminator
        flat = {"kernel_size": (1, 3, 3), "padding": (0, 1, 1)}
        self.video = nn.Sequential(
            Convolution(3, 1, first, strides=(1, 2, 2), norm=None, act=LEAKY, **flat),
            *(Convolution(3, a, b, strides=2, norm="instance", act=LEAKY) for a, b in pairwise((first, *others))),
            Convolution(3, others[-1], 1, conv_only=True, **flat),
        )
        self.feature = FullyConnectedNet(settings.code, 1, settings.feature_discriminator, act=LEAKY, adn_ordering="A")
        initialise([self.video])


def initialise(networks: Sequence[nn.Module]) -> None:
    for layer in (layer for network in networks for layer in network.modules()):
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d) and layer.bias is not None:
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)


def ssim(first: Tensor, second: Tensor, window: int, c1: float, c2: float) -> Tensor:
    """Equation 8 for each clip, over Gaussian windows, or whole frames if `window` is 0. Pixels are -1 to 1.

    Two products with a banded matrix do the smoothing, many times faster on a CPU than MONAI's `SSIMLoss`.
    """
    size = int(first.shape[-1])
    band = torch.full((1, size), 1 / size, device=first.device)
    if window:
        columns = torch.arange(size, device=first.device)
        offsets = columns - columns[: size - window + 1, None] - (window - 1) / 2
        band = torch.exp(-0.5 * (offsets / 1.5) ** 2) * (offsets.abs() < window / 2)
        band = band / band.sum(dim=1, keepdim=True)
    # A variance is a difference of near-equal numbers, which half precision loses.
    with torch.autocast(first.device.type, enabled=False):
        x, y = (first.float() + 1) / 2, (second.float() + 1) / 2
        mean_x, mean_y, squares, product = (band @ image @ band.T for image in (x, y, x * x + y * y, x * y))
        means, squared_means = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
        similarity = (2 * means + c1) * (2 * (product - means) + c2)
        return (similarity / ((squared_means + c1) * (squares - squared_means + c2))).flatten(1).mean(dim=1)
