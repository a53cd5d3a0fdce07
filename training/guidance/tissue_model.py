"""Adds ImageNet's features to the shipped `compact` model, as its tissue network.

python -m USQualityGuidanceTraining.guidance.tissue_model DATA
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.descriptor import CALIBRATIONS, DEFAULT_MODEL, TISSUE_FILE, Reads
from USQualityGuidanceLib.guidance.head.reader import cut_out, whole_view
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.imagenet_features import ImageNetFeatures
from USQualityGuidanceLib.networks.quantising import quantise
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining import pretrained
from USQualityGuidanceTraining.guidance.bundles import add_facts
from USQualityGuidanceTraining.guidance.scans import volume_path
from USQualityGuidanceTraining.quality.stills import all_stills

START = Calibration((-1.57, 7.03, -0.76, 0.0, 0.0), least_similarity=0.08)
"""What a set's own calibration starts from: a logistic fit on `drawn_out_scan`s and `limb_scans`."""


def typical_inputs(data: Path) -> Floats:
    """(n, 1, rows, columns), from which the 8-bit trunks take their ranges: stills and slices, whole and zoomed."""
    rng, volume, shape = np.random.default_rng(0), Volume.load(volume_path(data, "21w")), (96, 128)
    pictures = [still.pixels for still in all_stills(data)[::40] if still.part == "train"]
    poses = random_poses(volume.central_plane(shape), shape, 30, rng)
    pictures += [volume.render(pose, shape, random_look(rng), rng) for pose in poses]
    zooms = (np.array([[1], [zoom], [zoom]]) for zoom in rng.uniform(0.7, 1.05, len(pictures)))
    cuts = [cut_out(pixels, whole_view(pixels.shape) * zoom) for pixels, zoom in zip(pictures, zooms, strict=True)]
    return np.array(cuts)[:, None] * np.float32(1 / 255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    examples, shipped = typical_inputs(parser.parse_args().data), resource_path("Models", DEFAULT_MODEL)
    network, path = ImageNetFeatures(), shipped / "models" / TISSUE_FILE
    network.trunk.load_imagenet(pretrained.imagenet_weights(pretrained.RESNET18))
    export_onnx(network, [torch.from_numpy(examples[:1])], network.OUTPUTS, path)
    quantise(path, "trunk", examples)
    add_facts(shipped, {CALIBRATIONS[Reads.TISSUE]: asdict(START)})


if __name__ == "__main__":
    main()
