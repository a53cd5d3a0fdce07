"""Good clips as the network sees them: their split by subject, and their augmentation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Progress
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.picture import heat_in_picture, layout_of
from USQualityGuidanceLib.pipeline.quality.good_clips import Measured, measure_examples
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.windows import Window
from USQualityGuidanceLib.quality.clip import HOP_S
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE
from USQualityGuidanceLib.quality.reconstruction_input import InputModule
from USQualityGuidanceTraining.reconstruction.losses import Batch

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Pictures:
    pixels: NDArray[np.uint8]
    """(3, frames, size, size): video, flow and recorded gaze."""
    gaze_known: NDArray[np.bool_]
    still: bool


Clip = Measured[Pictures]


def prepare_clips(
    examples: Sequence[GoodExample], settings: Settings, finder: RoiFinder | None, progress: Progress
) -> tuple[list[Clip], list[str]]:
    """The clips, and each example that gave none, with the cause."""
    inputs = InputModule(settings, finder)

    def measure(example: GoodExample, window: Window) -> Pictures | State:
        clip = inputs(window.samples, window.clock_s)
        if clip is None:
            return State.BLANK
        gaze, known = np.zeros_like(clip.pixels[:1]), np.zeros(settings.frames, bool)
        for place, (frame, crop) in enumerate(zip(clip.frames, clip.crops, strict=True)):
            heat = example.gaze.heat_at(frame.time_s, HEAT_SIZE, within_s=HOP_S / 4) if example.gaze else None
            if heat is not None:
                heat = heat_in_picture(heat, layout_of(frame))
                scale = (np.array(HEAT_SIZE) / frame.pixels.shape[::-1])[:, None]
                to_heat = crop.to_image * scale + [0, 0, 0.5] * (scale - 1)
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                gaze[0, place], known[place] = cv2.warpAffine(heat, to_heat, crop.pixels.shape, flags=flags), True
        return Pictures(np.concatenate([clip.pixels, gaze]), known, still=len(window.samples) == 1)

    return measure_examples(examples, measure, progress)


def split_by_subject[T](items: Sequence[T], subjects: Sequence[str], least: int, seed: int) -> tuple[list[T], list[T]]:
    """Items to learn from, and those held out: whole subjects, with a fifth of the items and at least `least`."""
    groups: dict[str, list[T]] = defaultdict(list)
    for item, subject in zip(items, subjects, strict=True):
        groups[subject].append(item)
    ordered = list(groups.values())
    waiting = [ordered[place] for place in np.random.default_rng(seed).permutation(len(ordered))]
    held_out: list[T] = []
    wanted = max(least, round(HELD_OUT_SHARE * len(items)))
    # The subject with the most items comes last, so that holding out never leaves only scraps to learn from.
    if waiting:
        waiting.append(waiting.pop(int(np.argmax([len(group) for group in waiting]))))
    while len(held_out) < wanted and len(waiting) > 1:
        held_out += waiting.pop(0)
    return [item for group in waiting for item in group], held_out


def draw_batch(clips: Sequence[Pictures], settings: Settings, rng: np.random.Generator) -> Batch:
    """On torch's default device."""
    rows = rng.choice(len(clips), settings.batch, replace=len(clips) < settings.batch).tolist()
    frames, device = slice(-settings.frames, None), torch.get_default_device()
    pixels = torch.from_numpy(np.stack([clips[row].pixels[:, frames] for row in rows]))
    known = torch.from_numpy(np.stack([clips[row].gaze_known[frames] for row in rows]))
    return augmented(pixels.to(device, non_blocking=True), known.to(device, non_blocking=True), settings)


def augmented(pixels: Tensor, gaze_known: Tensor, settings: Settings) -> Batch:
    """Each clip is flipped and moved as a whole, with its flow and gaze, and its video gets its own contrast."""

    def spread(*shape: int) -> Tensor:
        return 2 * torch.rand(len(pixels), *shape, device=pixels.device) - 1

    pictures = pixels / 255
    if settings.flip:
        pictures = torch.where(spread(1, 1, 1, 1) < 0, pictures.flip(4), pictures)
    if settings.jitter:
        with torch.autocast(pixels.device.type, enabled=False):
            theta = torch.eye(2, 3, device=pixels.device) + settings.jitter * spread(2, 3)
            stacked = pictures.flatten(1, 2)
            grid = functional.affine_grid(theta, list(stacked.shape), align_corners=False)
            pictures = functional.grid_sample(stacked, grid, align_corners=False).reshape(pictures.shape)
    video, flow, gaze = pictures.split(1, dim=1)
    gamma = torch.exp(settings.contrast * spread(1, 1, 1, 1))
    return Batch(2 * video**gamma - 1, 2 * flow - 1, 2 * gaze - 1, gaze_known.float())
