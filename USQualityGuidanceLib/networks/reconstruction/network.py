"""The memory-based bi-directional reconstruction network of Zhao et al. (2023)."""

import torch
from torch import Tensor, nn

from USQualityGuidanceLib.networks.reconstruction.parts import Decoder, Encoder, KeyQueryMemory, initialise, ssim
from USQualityGuidanceLib.networks.reconstruction.settings import Settings


class Bidirectional(nn.Module):
    """A clip is (n, 1 or 2, frames, size, size) between -1 and 1: the video and, if it is used, its flow."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        code = settings.code
        self.encoder: nn.Module = Encoder(settings)
        self.decoder: nn.Module = Decoder(2 * code if settings.memory_size else code, settings)
        self.gaze_decoder: nn.Module | None = Decoder(code, settings) if settings.gaze_weight else None
        self.memory = (
            KeyQueryMemory(settings.memory_size, code, settings.memory_scale) if settings.memory_size else None
        )
        initialise([self])

    def encode(self, video: Tensor, flow: Tensor) -> Tensor:
        """(n, C). `flow` has no channels where it is not used."""
        return self.encoder(torch.cat([video, flow], dim=1) if self.settings.flow else video).flatten(1)

    def decode(self, features: Tensor) -> Tensor:
        """G_d([f, M(f)])."""
        joined = features if self.memory is None else torch.cat([features, self.memory(features)], dim=1)
        return self.decoder(joined[..., None, None, None])

    def gaze(self, features: Tensor) -> Tensor:
        assert self.gaze_decoder is not None
        return self.gaze_decoder(features[..., None, None, None])

    def video_error(self, video: Tensor, rebuilt: Tensor) -> Tensor:
        """Equation 9, for each clip."""
        return 1 - ssim(video, rebuilt, self.settings.ssim_window, self.settings.ssim_c1, self.settings.ssim_c2)

    def feature_error(self, features: Tensor, again: Tensor, with_memory: bool = True) -> Tensor:
        """Equation 10, for each clip."""
        error = (again - features).abs().mean(dim=1)
        if with_memory and self.memory is not None:
            error = error + (self.memory(again) - self.memory(features)).abs().mean(dim=1)
        return error

    def memory_items(self) -> Tensor:
        """(M, 1, frames, size, size): each stored value decoded with no input of its own, as in the paper's Fig. 6."""
        assert self.memory is not None
        joined = torch.cat([torch.zeros_like(self.memory.values), self.memory.values], dim=1)
        return self.decoder(joined[..., None, None, None])

    def forward(self, clip: Tensor) -> tuple[Tensor, ...]:
        """The anomaly, the rebuilt video and, where it was learned, the gaze."""
        video, flow = clip[:, :1], clip[:, 1:]
        features = self.encode(video, flow)
        rebuilt = self.decode(features)
        if self.settings.score == "video":
            anomaly = self.video_error(video, rebuilt)
        else:
            anomaly = self.feature_error(features, self.encode(rebuilt, flow), self.settings.score == "feature+memory")
        return (anomaly, rebuilt) if self.gaze_decoder is None else (anomaly, rebuilt, self.gaze(features))
