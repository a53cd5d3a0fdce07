"""Trains a finder of the region of interest: a U-Net, or the paper's spatial transformer."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import ROI_MODEL
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Floats, GreyImage, Points, Progress, no_progress
from USQualityGuidanceLib.io.bundle import write_bundle
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.reconstruction.roi import RoiTransformer, sample_region
from USQualityGuidanceLib.networks.roi_network import build_roi_network
from USQualityGuidanceLib.picture.finder import ROI_FILE, ROI_TASK, RoiFinder, transformed_circle
from USQualityGuidanceLib.picture.region import FINDER_SIZE, cut_out, finder_input
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Budget, Schedule, train
from USQualityGuidanceTraining.quality import augment
from USQualityGuidanceTraining.reconstruction.clips import split_by_subject
from USQualityGuidanceTraining.reconstruction.runs import checkpoint_path
from USQualityGuidanceTraining.roi.outlines import Outline

STEPS = 1500
LEAST_OUTLINES = 10
_BATCH = 16
_COMPARED_SIZE = 32
_GRID_WEIGHT = 4.0
_HALF = np.array(FINDER_SIZE) / 2
_TO_PIXELS = np.array([[_HALF[0], 0, _HALF[0] - 0.5], [0, _HALF[1], _HALF[1] - 0.5], [0, 0, 1]])


@dataclass(frozen=True)
class RoiReport:
    bundle: Path
    images: int
    held_out_images: int
    dice: float
    budget: Budget

    def __str__(self) -> str:
        return (
            f"Learned the region from {self.images} images in {self.budget.steps} steps "
            f"({self.budget.minutes:.1f} min), and wrote {self.bundle}. Mean Dice is {self.dice:.3f} on "
            f"{self.held_out_images} images of other subjects."
        )


def fit_roi(
    outlines: Sequence[Outline],
    out: Path,
    kind: str,
    width: float,
    run: Schedule,
    progress: Progress = no_progress,
    *,
    overwrite: bool = False,
) -> RoiReport | None:
    """Writes the bundle `out`. Under `torchrun`, only the first process has a report."""
    origin = {
        "outlines": [(hashlib.sha256(outline.pixels.tobytes()).hexdigest(), outline.theta) for outline in outlines],
        "settings": [kind, width, run.steps, run.minutes, run.seed],
    }
    output = Output(out, ROI_MODEL, origin, overwrite=overwrite)
    present = [outline for outline in outlines if outline.theta is not None]
    learned, held_out = split_by_subject(present, [outline.subject for outline in present], 1, run.seed)
    if len(present) < LEAST_OUTLINES or not held_out:
        raise UsqgError(
            f"too few outlined images: at least {LEAST_OUTLINES} from 2 subjects are needed, and there are "
            f"{len(present)} from {len({outline.subject for outline in present})}"
        )
    unseen = {outline.subject for outline in held_out}
    learned += [outline for outline in outlines if outline.theta is None and outline.subject not in unseen]
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, ROI_FILE)
        budget = train_finder(learned, kind, width, run, out, exported, progress)
        if processes.rank():
            return None
        report = RoiReport(out.resolve(), len(learned), len(held_out), mean_dice(RoiFinder(exported), held_out), budget)
        figures = {"images": report.images, "held_out_images": report.held_out_images, "dice": report.dice}
        about = {"network": kind, "training": {**figures, "seed": run.seed, **asdict(budget)}}
        with (
            output.writing() as folder,
            replacing(write_bundle(folder, ROI_TASK, about, {}).model_path(ROI_FILE)) as path,
        ):
            path.write_bytes(exported.read_bytes())
    return report


def train_finder(
    outlines: Sequence[Outline], kind: str, width: float, run: Schedule, out: Path, exported: Path, progress: Progress
) -> Budget:
    """Writes the network to `exported`, and its checkpoints beside the bundle `out`. `width` scales a transformer."""
    segments = kind == "unet"
    outlines = [outline for outline in outlines if segments or outline.theta is not None]
    steps = run.steps if run.steps or run.minutes else STEPS
    schedule = replace(run, steps=steps, learning_rate=5e-3 if segments else 2e-3)
    torch.manual_seed(schedule.seed)
    network = build_roi_network() if segments else RoiTransformer(FINDER_SIZE, width)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    dice = DiceLoss(sigmoid=True, batch=True)

    def batch_loss(rng: np.random.Generator) -> dict[str, Tensor]:
        images, thetas = zip(
            *(_varied(rng, outlines[row]) for row in rng.integers(len(outlines), size=_BATCH)), strict=True
        )
        frames = torch.as_tensor(np.stack(images))[:, None]
        if not segments:
            return transformer_losses(
                frames, network(frames).float(), torch.as_tensor(np.stack(thetas, dtype=np.float32))
            )
        masks = [
            _inside(None if theta is None else transformed_circle(theta, images[0].shape), images[0])
            for theta in thetas
        ]
        logits, targets = network(frames).float(), torch.as_tensor(np.stack(masks))[:, None].float()
        return {"pixels": functional.binary_cross_entropy_with_logits(logits, targets), "dice": dice(logits, targets)}

    data = (array for outline in outlines for array in (outline.pixels, outline.theta) if array is not None)
    budget = train(network, batch_loss, schedule, checkpoint_path(out, kind, width, schedule, data), progress)
    export_onnx(network, [torch.zeros(1, 1, *FINDER_SIZE[::-1])], ["region"], exported)
    return budget


def transformer_losses(frames: Tensor, theta: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """The paper's difference between the two regions' pixels, and the distance between their sampling grids.

    Pixels alone give no gradient towards a region that the first guess does not overlap.
    """
    found, reference = (sample_region(frames, matrix, _COMPARED_SIZE) for matrix in (theta, wanted))
    return {"pixels": functional.l1_loss(found, reference), "grid": _GRID_WEIGHT * functional.l1_loss(theta, wanted)}


def mean_dice(finder: RoiFinder, outlines: Sequence[Outline]) -> float:
    scores = []
    for outline in outlines:
        if outline.theta is not None:
            regions = (finder(outline.pixels), transformed_circle(outline.theta, outline.pixels.shape))
            found, wanted = (_inside(roi, outline.pixels) for roi in regions)
            scores.append(2 * np.sum(found & wanted) / max(int(found.sum() + wanted.sum()), 1))
    return float(np.mean(scores))


def _inside(roi: Roi | None, image: np.ndarray) -> GreyImage:
    mask = np.zeros(image.shape, np.uint8)
    if roi is not None:
        cv2.fillConvexPoly(mask, (16 * roi.outline(48)).round().astype(np.int32), 1, shift=4)
    return mask


def _varied(rng: np.random.Generator, outline: Outline) -> tuple[Floats, Points | None]:
    move = augment.random_move(rng, FINDER_SIZE, 10, (0.7, 1.25), 0.06)
    to_stored = np.array([[2, 0, 0.5], [0, 2, 0.5]]) @ move
    image = finder_input(augment.vary_scanner(rng, cut_out(outline.pixels, to_stored, FINDER_SIZE)))
    if outline.theta is None:
        return image, None
    theta = np.linalg.solve(move @ _TO_PIXELS, _TO_PIXELS @ np.vstack([outline.theta, [0, 0, 1]]))[:2]
    # Many matrices turn the circle into one ellipse. The symmetric one is unique, and changes smoothly with it.
    axes, radii, _ = np.linalg.svd(theta[:, :2])
    return image, np.column_stack([axes * radii @ axes.T, theta[:, 2]])
