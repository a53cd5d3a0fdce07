"""Fits two small heads on the backbone's frozen features: one names the part of the body, one finds its structures."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.planes import STRUCTURES
from USQualityGuidanceLib.core.types import Floats, GreyImage, Points
from USQualityGuidanceLib.networks.quality_backbone import BODY_PARTS, AnatomyHeads
from USQualityGuidanceLib.networks.resnet import WIDTHS, ResNetTrunk
from USQualityGuidanceLib.picture.region import CROP_SIZE, backbone_input, crop_to_image, cut_out
from USQualityGuidanceTraining.loop import Schedule, train
from USQualityGuidanceTraining.quality import augment
from USQualityGuidanceTraining.quality.sources import ANY_HEAD, CANVAS_SIZE, Source

_CELL = 16
_BATCH = 64
_LOOKS = {"africa": 10, "fetal_planes other": 16, "fetal_planes": 4, "four_chamber": 3, "profiles": 4}
"""At each source of a pool, or of a data set, unless it is a head. One for any other."""


class Lessons(NamedTuple):
    features: Tensor
    """(n, 256, h/16, w/16), in half precision."""
    allowed: Tensor
    """(n, len(BODY_PARTS)): those that it may be."""
    structures: Tensor
    """(n, len(STRUCTURES), h/16, w/16), NaN where unknown."""
    sources: Tensor
    """The row of each one's source."""


def gather_lessons(sources: Sequence[Source], trunk: ResNetTrunk) -> Lessons:
    rng = np.random.default_rng(0)
    looks = [(row, look) for row, source in enumerate(sources) for look in range(_look_count(source))]
    features = torch.empty(len(looks), WIDTHS[-1], CROP_SIZE[1] // _CELL, CROP_SIZE[0] // _CELL, dtype=torch.half)
    structures = torch.empty(len(looks), len(STRUCTURES), *features.shape[2:])
    for start in range(0, len(looks), 16):
        batch = slice(start, start + 16)
        crops, maps = zip(*(_look(sources[row], rng, look > 0) for row, look in looks[batch]), strict=True)
        with torch.no_grad():
            features[batch] = trunk(torch.from_numpy(np.stack(crops))[:, None])[1]
        structures[batch] = torch.from_numpy(np.stack(maps))
    rows = [row for row, _ in looks]
    allowed = [[part in map(_body_part, sources[row].views) for part in BODY_PARTS] for row in rows]
    return Lessons(features, torch.tensor(allowed), structures, torch.tensor(rows))


def fit_heads(lessons: Lessons, steps: int = 1000) -> AnatomyHeads:
    """Each part of the body is drawn as often as any other."""
    torch.manual_seed(0)
    heads = AnatomyHeads()
    shares = lessons.allowed / lessons.allowed.sum(dim=1, keepdim=True)
    chances = (shares / shares.sum(dim=0)).sum(dim=1).double().numpy()

    def batch_loss(rng: Generator) -> dict[str, Tensor]:
        rows = torch.from_numpy(rng.choice(len(chances), _BATCH, p=chances / chances.sum()))
        parts, maps = heads(lessons.features[rows].float())
        labels = parts.detach().masked_fill(~lessons.allowed[rows], -1e4).softmax(dim=1)
        targets = lessons.structures[rows]
        weights = ~targets.isnan() * (1 + 5 * targets.nan_to_num())
        return {
            "parts": functional.cross_entropy(parts, labels, label_smoothing=0.03),
            "structures": 10 * functional.binary_cross_entropy_with_logits(maps, targets.nan_to_num(), weights),
        }

    train(heads, batch_loss, Schedule(steps, learning_rate=3e-3, weight_decay=0.1))
    return heads


def _body_part(view: str) -> str:
    return BODY_PARTS[0] if view in ANY_HEAD else view


def _look_count(source: Source) -> int:
    if set(source.views) <= set(ANY_HEAD):
        return 2 if source.pool.startswith(("africa", "fetal_planes")) else 1
    return _LOOKS.get(source.pool, _LOOKS.get(source.pool.partition(" ")[0], 1))


def _look(source: Source, rng: Generator, varied: bool) -> tuple[Floats, Floats]:
    """A crop of the region that the finder gave, and its structures. A head is now and then missed by the finder."""
    roi = source.sector if varied and rng.random() < 0.15 else source.found
    to_image = crop_to_image(roi)
    if varied and roi.shape == "ellipse":
        to_image = to_image @ augment.random_move(rng, CROP_SIZE, 7, (0.92, 1.12), 0.025)
    elif varied:
        # Barcelona's stills are zoomed in, and the African ones are not.
        zoom = (0.85, 1.7) if source.pool.startswith("africa") else (0.55, 1.25)
        to_image = to_image @ augment.random_move(rng, CROP_SIZE, 10, zoom, 0.05)
    crop: GreyImage = cut_out(source.canvas, to_image * (np.array(CANVAS_SIZE) / source.size)[:, None])
    if varied:
        crop = augment.vary_scanner(rng, crop)
    return backbone_input(crop, roi.shape), np.stack([_structure_map(source, name, to_image) for name in STRUCTURES])


def _structure_map(source: Source, name: str, to_image: Points) -> Floats:
    """1 in the cell that holds most of the structure."""
    mask = np.zeros(CROP_SIZE[::-1], np.float32)
    if name in source.outlines:
        to_crop = cv2.invertAffineTransform(to_image)
        outline = source.outlines[name].outline(24) @ to_crop[:, :2].T + to_crop[:, 2]
        cv2.fillConvexPoly(mask, outline.round().astype(np.int32), 1.0)
    cells = cv2.resize(mask, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
    return np.asarray(cells / max(cells.max(), 0.1) * (np.nan if name in source.unknown else 1), np.float32)
