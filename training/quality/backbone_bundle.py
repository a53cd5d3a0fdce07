"""Turns a pretrained backbone into the bundle that scoring runs."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.io.bundle import Bundle, write_bundle
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.quality_backbone import VIEWS, QualityBackbone
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import CROP_SIZE, FINDER_SIZE, backbone_input, crop_to_image, cut_out
from USQualityGuidanceLib.quality.backbone import TASK
from USQualityGuidanceTraining.quality.stills import Still

OUTPUTS = ("descriptor", "shadow", "transventricular", "structures", "features")

_RANGE_FROM_EVERY = 8
_COMPONENTS = 64
_WHITENING = 0.3
_WEIGHTS = (1.0, 0.45, 0.45)
"""Of the descriptor's three parts."""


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
    """The descriptor joins the likelihood of each pretrained view, late features, and mid-level features by depth.

    The first part tells the known planes apart best. The other two tell apart what pretraining never saw.
    """

    def __init__(self, backbone: QualityBackbone, crops: Tensor) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        with torch.no_grad():
            pooled = [_pooled(*backbone.trunk(batch)) for batch in crops.split(16)]
        self.late, self.middle = (_Whitened(torch.cat(column)) for column in zip(*pooled, strict=True))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        output = self.backbone(crops)
        late, middle = _pooled(output.fine, output.coarse)
        views = output.views.softmax(dim=1)
        parts = (views.sqrt(), self.late(late), self.middle(middle))
        return (
            torch.cat([weight * part for weight, part in zip(_WEIGHTS, parts, strict=True)], dim=1),
            output.shadow.sigmoid().mean(dim=(1, 2, 3)),
            views[:, VIEWS.index("transventricular")],
            output.structures.flatten(2).softmax(dim=2).mean(dim=1).unflatten(1, (CROP_SIZE[1] // 8, -1)),
            output.coarse - self.late.mean[:, None, None],
        )


def _pooled(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    return coarse.mean(dim=(2, 3)), fine.mean(dim=3).unflatten(2, (4, -1)).mean(dim=3).flatten(1)


def write_backbone(
    folder: Path, backbone: QualityBackbone, roi_path: Path, stills: Sequence[Still], metadata: Mapping[str, Any]
) -> Bundle:
    """`stills` are those that it was pretrained on."""
    finder = RoiFinder(roi_path)
    regions = [(still.pixels, roi) for still in stills if (roi := finder(still.pixels))]
    crops = np.stack([backbone_input(cut_out(pixels, crop_to_image(roi)), roi.shape) for pixels, roi in regions])
    network = DescribingBackbone(backbone, torch.from_numpy(crops)[:, None])
    weights = {
        name: (values.half() if values.is_floating_point() else values).numpy()
        for name, values in network.state_dict().items()
    }
    hashes = np.stack([np.frombuffer(bytes.fromhex(recording_hash(still.path)), np.uint8) for still in stills])
    about = {"preprocessing": {"finder_size": FINDER_SIZE, "crop_size": CROP_SIZE}, **metadata}
    bundle = write_bundle(folder, TASK, about, {"model": weights, "pretraining": {"hashes": hashes}})
    export_onnx(network, [torch.zeros(1, 1, *CROP_SIZE[::-1])], OUTPUTS, bundle.model_path("backbone.onnx"))
    quantise(bundle.model_path("backbone.onnx"), "trunk", crops[::_RANGE_FROM_EVERY, None])
    with replacing(bundle.model_path("roi.onnx")) as path:
        shutil.copyfile(roi_path, path)
    return bundle
