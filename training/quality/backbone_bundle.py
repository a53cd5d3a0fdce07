"""Turns a pretrained backbone into the bundle that scoring runs."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.planes import OFF_PLANE, STRUCTURES, VIEWS
from USQualityGuidanceLib.io.bundle import Bundle, write_bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.quality_backbone import AnatomyHeads, QualityBackbone
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import CROP_SIZE, FINDER_SIZE, backbone_input, crop_to_image, cut_out
from USQualityGuidanceLib.quality.backbone import TASK
from USQualityGuidanceTraining.quality.stills import Still

OUTPUTS = ("descriptor", "shadow", "views", "structures", "features")

_RANGE_FROM_EVERY = 8
_COMPONENTS = 64
_WHITENING = 0.3
_WEIGHTS = (0.45, 0.45)
"""Of the descriptor's two parts, beside the root of each view's chance, which has weight 1."""
_HEAD_VIEWS = VIEWS.index(OFF_PLANE) + 1
_MOST_CROPS = 600


class _Whitened(nn.Module):
    """Principal components, with the weak ones raised part of the way, at unit length."""

    mean: Tensor
    projection: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        variances, axes = torch.linalg.eigh(torch.cov(rows.T))
        self.register_buffer("mean", rows.mean(dim=0))
        self.register_buffer("projection", axes[:, -_COMPONENTS:] / variances[-_COMPONENTS:] ** _WHITENING)

    def forward(self, rows: Tensor) -> Tensor:
        return normalize((rows - self.mean) @ self.projection)


class DescribingBackbone(nn.Module):
    """The descriptor joins late features with mid-level ones by depth. They tell apart what pretraining never saw."""

    def __init__(self, backbone: QualityBackbone, heads: AnatomyHeads, crops: Tensor) -> None:
        super().__init__()
        self.backbone, self.heads = backbone.eval(), heads.eval()
        with torch.no_grad():
            pooled = [_pooled(*backbone.trunk(batch)) for batch in crops.split(16)]
        self.late, self.middle = (_Whitened(torch.cat(column)) for column in zip(*pooled, strict=True))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        output = self.backbone(crops)
        late, middle = _pooled(output.fine, output.coarse)
        part_logits, map_logits = self.heads(output.coarse)
        parts = part_logits.softmax(dim=1)
        # The heads name the part of the body, and the backbone a head's plane.
        views = torch.cat([parts[:, :1] * output.views[:, :_HEAD_VIEWS].softmax(dim=1), parts[:, 1:]], dim=1)
        maps = interpolate(map_logits.sigmoid(), scale_factor=2.0, mode="bilinear")
        # The backbone places the cavum and the ventricle more finely, but cannot say whether they show.
        placed = (0.5 * (output.structures - output.structures.amax(dim=(2, 3), keepdim=True))).exp()
        shown = maps[:, :2].amax(dim=(2, 3), keepdim=True)
        return (
            torch.cat([_WEIGHTS[0] * self.late(late), _WEIGHTS[1] * self.middle(middle)], dim=1),
            output.shadow.sigmoid().mean(dim=(1, 2, 3)),
            views,
            torch.cat([placed * shown, maps[:, 2:]], dim=1),
            output.coarse - self.late.mean[:, None, None],
        )


def _pooled(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    return coarse.mean(dim=(2, 3)), fine.mean(dim=3).unflatten(2, (4, -1)).mean(dim=3).flatten(1)


def write_backbone(
    folder: Path,
    backbone: QualityBackbone,
    heads: AnatomyHeads,
    roi_path: Path,
    stills: Sequence[Still],
    metadata: Mapping[str, Any],
) -> Bundle:
    """`stills` are those that the backbone or its heads learned from."""
    finder = RoiFinder(roi_path)
    regions = [
        (still.pixels, roi) for still in stills[:: len(stills) // _MOST_CROPS + 1] if (roi := finder(still.pixels))
    ]
    crops = np.stack([backbone_input(cut_out(pixels, crop_to_image(roi)), roi.shape) for pixels, roi in regions])
    network = DescribingBackbone(backbone, heads, torch.from_numpy(crops)[:, None])
    weights = {
        name: (values.half() if values.is_floating_point() else values).numpy()
        for name, values in network.state_dict().items()
    }
    hashes = np.stack([np.frombuffer(bytes.fromhex(recording_hash(still.path)), np.uint8) for still in stills])
    about = {
        "preprocessing": {"finder_size": FINDER_SIZE, "crop_size": CROP_SIZE},
        "views": VIEWS,
        "structures": STRUCTURES,
        **metadata,
    }
    bundle = write_bundle(folder, TASK, about, {"model": weights, "pretraining": {"hashes": hashes}})
    export_onnx(network, [torch.zeros(1, 1, *CROP_SIZE[::-1])], OUTPUTS, bundle.model_path("backbone.onnx"))
    quantise(bundle.model_path("backbone.onnx"), "trunk", crops[::_RANGE_FROM_EVERY, None])
    with replacing(bundle.model_path("roi.onnx")) as path:
        shutil.copyfile(roi_path, path)
    return bundle
