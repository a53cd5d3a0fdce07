"""Trains the survey network on screens that other processes generate while it learns."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.data import DataLoader, Dataset

from USQualityGuidanceLib.core.types import Floats, GreyImage, Progress
from USQualityGuidanceLib.networks.survey_network import SurveyNetwork
from USQualityGuidanceLib.picture.survey import SURVEY_SIZE, Content, ProbeSide
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Budget, Schedule, train
from USQualityGuidanceTraining.picture.examples import example
from USQualityGuidanceTraining.picture.screens import ScreenMaker

_USES_OF_A_SCREEN = 16
_STEPS_IN_POOL = 4000
_MIRRORED_SIDES = (ProbeSide.TOP, ProbeSide.BOTTOM, ProbeSide.RIGHT, ProbeSide.LEFT)


class _Examples(Dataset[tuple[GreyImage, Floats]]):
    def __init__(self, maker: ScreenMaker, seed: int) -> None:
        self._maker, self._seed = maker, seed

    def __getitem__(self, number: int) -> tuple[GreyImage, Floats]:
        rng = np.random.default_rng([self._seed, number])
        return example(rng, self._maker.any(rng))


class _Pool:
    """The latest examples, on the device. Drawing a screen costs more than learning from it, so each is used often."""

    def __init__(self, fresh: Iterator[list[Tensor]], size: int, device: torch.device) -> None:
        self._fresh, self._added = fresh, 0
        self._planes = torch.empty((size, 4, *SURVEY_SIZE[::-1]), dtype=torch.uint8, device=device)
        self._answers = torch.empty((size, 7), device=device)

    def refresh(self) -> None:
        with torch.device("cpu"):
            planes, answers = next(self._fresh)
        start = self._added % len(self._planes)
        self._planes[start : start + len(planes)] = planes
        self._answers[start : start + len(planes)] = answers
        self._added += len(planes)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Half of them mirrored."""
        chosen = torch.randint(min(self._added, len(self._planes)), (count,))
        planes, answers = self._planes[chosen].float(), self._answers[chosen]
        half = count // 2
        planes[:half] = planes[:half].flip(-1)
        left, top, right, bottom, content, side, flow = answers[:half].unbind(1)
        side = torch.tensor(_MIRRORED_SIDES)[side.long()]
        answers[:half] = torch.stack([1 - right, top, 1 - left, bottom, content, side, flow], dim=1)
        return planes.contiguous(memory_format=torch.channels_last), answers


def train_survey(
    maker: ScreenMaker, schedule: Schedule, batch: int, workers: int, checkpoint: Path, progress: Progress
) -> tuple[SurveyNetwork, Budget]:
    cv2.setNumThreads(0)
    torch.manual_seed(schedule.seed)
    network = SurveyNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    fresh_count = max(batch // _USES_OF_A_SCREEN, 1)
    loader = DataLoader(
        _Examples(maker, schedule.seed),
        fresh_count,
        sampler=itertools.count(),
        num_workers=workers,
        prefetch_factor=16 if workers else None,
    )
    pool = _Pool(iter(loader), fresh_count * _STEPS_IN_POOL, processes.choose_device(schedule.device))
    for _ in range(4 * _USES_OF_A_SCREEN):
        pool.refresh()

    def batch_loss(rng: np.random.Generator) -> dict[str, Tensor]:
        pool.refresh()
        planes, answers = pool.draw(batch)
        area, content, side, flow = (output.float() for output in network(planes))
        return _losses(area, content, side, flow, answers)

    return network, train(network, batch_loss, schedule, checkpoint, progress)


def _losses(area: Tensor, content: Tensor, side: Tensor, flow: Tensor, answers: Tensor) -> dict[str, Tensor]:
    is_scan = (answers[:, 4] == Content.SCAN).float()
    area_loss = binary_cross_entropy_with_logits(area[:, 0], _covered(answers[:, :4], area.shape), reduction="none")
    side_loss = cross_entropy(side, answers[:, 5].long(), reduction="none")
    flow_loss = binary_cross_entropy_with_logits(flow[:, 0], answers[:, 6], reduction="none")
    return {
        "area": 4 * (area_loss.mean(dim=(1, 2)) * is_scan).mean(),
        "content": cross_entropy(content, answers[:, 4].long(), label_smoothing=0.002),
        "side": (side_loss * is_scan).mean(),
        "flow": (flow_loss * is_scan).mean(),
    }


def _covered(edges: Tensor, shape: torch.Size) -> Tensor:
    """The share of each cell of the map that lies within each rectangle."""

    def along(start: Tensor, end: Tensor, cells: int) -> Tensor:
        cell = torch.arange(cells)
        return (torch.minimum(end[:, None] * cells, cell + 1) - torch.maximum(start[:, None] * cells, cell)).clamp(0, 1)

    left, top, right, bottom = edges.unbind(1)
    return along(top, bottom, shape[-2])[:, :, None] * along(left, right, shape[-1])[:, None, :]
