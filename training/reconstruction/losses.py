"""The objective of Zhao et al. (2023), equations 4 to 12. Each norm is a mean over its elements."""

from typing import NamedTuple

import torch
from torch import Tensor

from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.parts import Discriminators


class Batch(NamedTuple):
    """Pictures are (n, channels, frames, size, size), between -1 and 1."""

    video: Tensor
    flow: Tensor
    gaze: Tensor
    gaze_known: Tensor
    """(n, frames): 1 where gaze was recorded."""


class Contest(NamedTuple):
    """What the discriminators are to tell apart."""

    real_video: Tensor
    generated_video: Tensor
    sampled_features: Tensor
    encoded_features: Tensor


def discriminator_loss(on_generated: Tensor, on_real: Tensor) -> Tensor:
    """Equations 5 and 6."""
    return on_generated.square().mean() / 2 + (on_real - 1).square().mean() / 2


def adversarial_loss(on_encoded_features: Tensor, on_generated_video: Tensor) -> Tensor:
    """Equation 7. As printed, only its first term is halved."""
    return (on_encoded_features - 1).square().mean() / 2 + (on_generated_video - 1).square().mean()


def gaze_loss(predicted: Tensor, recorded: Tensor, known: Tensor, norm: str = "l1") -> Tensor:
    """Equation 12, over the frames whose gaze is known."""
    difference = predicted - recorded
    by_frame = (difference.abs() if norm == "l1" else difference.square()).mean(dim=(1, 3, 4))
    return (by_frame * known).sum() / known.sum().clamp(min=1)


def generator_losses(
    network: Bidirectional, discriminators: Discriminators, batch: Batch, sampled: Tensor
) -> tuple[dict[str, Tensor], Contest]:
    """The weighted terms of equation 4, for features `sampled` from a unit Gaussian."""
    settings = network.settings
    features = network.encode(batch.video, batch.flow)
    generated = rebuilt = network.decode(features)
    terms = {"video": settings.reconstruction_weight * network.video_error(batch.video, rebuilt).mean()}
    if settings.bidirectional:
        generated = network.decode(sampled)
        again = network.encode(generated, batch.flow)
        terms["feature"] = settings.reconstruction_weight * network.feature_error(sampled, again).mean()
    judged = adversarial_loss(discriminators.feature(features), discriminators.video(generated))
    terms["adversarial"] = settings.adversarial_weight * judged
    if settings.gaze_weight:
        missed = gaze_loss(network.gaze(features), batch.gaze, batch.gaze_known, settings.gaze_loss)
        terms["gaze"] = settings.gaze_weight * missed
    return terms, Contest(batch.video, generated.detach(), sampled, features.detach())


def discriminator_losses(discriminators: Discriminators, contest: Contest) -> dict[str, Tensor]:
    videos = discriminators.video(torch.cat([contest.generated_video, contest.real_video]))
    features = discriminators.feature(torch.cat([contest.encoded_features, contest.sampled_features]))
    return {
        "video discriminator": discriminator_loss(*videos.chunk(2)),
        "feature discriminator": discriminator_loss(*features.chunk(2)),
    }
