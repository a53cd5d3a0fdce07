"""From good clips to a calibrated `reconstruction` bundle."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError, UsageError, UsqgError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import QUALITY_MODEL
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.bundle import open_bundle, write_bundle
from USQualityGuidanceLib.io.fingerprints import file_fingerprint
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.networks.reconstruction.export import Network, export_network
from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.settings import Settings
from USQualityGuidanceLib.picture.finder import ROI_FILE, ROI_TASK, RoiFinder
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample, describe_examples
from USQualityGuidanceLib.quality import backbone
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE, calibrate, clips_needed
from USQualityGuidanceLib.quality.model import TASK
from USQualityGuidanceLib.quality.reconstruction import METHOD, NETWORK_FILE, to_levels
from USQualityGuidanceLib.quality.reconstruction_input import network_input
from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Budget, Schedule
from USQualityGuidanceTraining.reconstruction.clips import Clip, prepare_clips, split_by_subject
from USQualityGuidanceTraining.reconstruction.network_training import paper_schedule, train_network
from USQualityGuidanceTraining.reconstruction.runs import checkpoint_path, work_folder
from USQualityGuidanceTraining.roi.fitting import train_finder
from USQualityGuidanceTraining.roi.outlines import proposed_outlines

_LEAST_TO_LEARN_FROM = 4
_ROI_SHARE = 0.2


@dataclass(frozen=True)
class TrainingReport:
    bundle: Path
    settings: Settings
    clips: int
    held_out_clips: int
    false_flag_rate: float
    budget: Budget
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    def __str__(self) -> str:
        summary = (
            f"Learned from {self.clips} good clips in {self.budget.steps} steps ({self.budget.minutes:.1f} min), and "
            f"wrote {self.bundle}. The threshold flags {self.false_flag_rate * 100:g}% of good clips, set on "
            f"{self.held_out_clips} clips of other subjects.\nCheckpoints and curves: {work_folder(self.bundle)}"
        )
        return "\n".join([summary, *self.notes, *(f"Left out {problem}" for problem in self.problems)])


def shipped_finder() -> Path:
    return open_bundle(backbone.SHIPPED, backbone.TASK).model_path(ROI_FILE)


def fit_reconstruction(
    examples: Sequence[GoodExample],
    out: AnyPath,
    settings: Settings,
    run: Schedule,
    *,
    roi: AnyPath | None = None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
    failed: Sequence[InputError] = (),
    overwrite: bool = False,
) -> TrainingReport:
    """`run` gives the budget, seed and device. `roi` is a bundle from `usqg train roi`."""
    out, needed = Path(out), clips_needed(false_flag_rate)
    processes.choose_device(run.device)
    finder_path = None if settings.roi == "none" else shipped_finder()
    if roi is not None:
        if finder_path is None:
            raise UsageError("a region of interest was given, and the setting roi is none")
        own = open_bundle(roi, ROI_TASK)
        finder_path = own.model_path(ROI_FILE)
        settings = replace(settings, roi="transformer" if own.metadata.get("network") == "transformer" else "finder")
    origin = {
        "good clips": describe_examples(examples),
        "false-flag rate": false_flag_rate,
        "settings": [asdict(settings), run.steps, run.minutes, run.seed],
        "networks": file_fingerprint(finder_path),
    }
    output = Output(out, QUALITY_MODEL, origin, overwrite=overwrite)

    def prepare(path: Path | None) -> tuple[list[Clip], list[Clip], list[str]]:
        clips, problems = prepare_clips(examples, settings, path and RoiFinder(path), progress)
        problems = [*map(str, failed), *problems]
        learned, held_out = split_by_subject(clips, [clip.example.subject for clip in clips], needed, run.seed)
        if len(held_out) < needed or len(learned) < _LEAST_TO_LEARN_FROM:
            raise UsqgError(
                f"too few good clips: a false-flag rate of {false_flag_rate * 100:g}% needs {needed} clips or stills "
                f"to set the threshold, and at least {_LEAST_TO_LEARN_FROM} of other subjects to learn from. There are "
                f"{len(clips)} from {len({clip.example.subject for clip in clips})} subjects"
                + "".join(f"\nLeft out {problem}" for problem in problems)
            )
        return learned, held_out, problems

    learned, held_out, problems = prepare(finder_path)
    bases = Counter(clip.example.subject_basis for clip in learned + held_out)
    notes = [f"Subjects come from {' and from '.join(basis for basis, _ in bases.most_common())}."]
    with tempfile.TemporaryDirectory() as scratch:
        if settings.roi == "transformer" and roi is None:
            outlines = proposed_outlines(list(dict.fromkeys(clip.example for clip in learned)), shipped_finder())
            share = replace(run, minutes=run.minutes and run.minutes * _ROI_SHARE)
            run = replace(run, minutes=run.minutes and run.minutes * (1 - _ROI_SHARE))
            finder_path = Path(scratch, ROI_FILE)
            train_finder(outlines, "transformer", settings.roi_width, share, out, finder_path, progress)
            notes.append("The spatial transformer learned the regions that the shipped head finder gives these clips.")
            learned, held_out, problems = prepare(finder_path)
        report = fit_clips(learned, held_out, output, settings, run, finder_path, false_flag_rate, progress)
    return replace(report, notes=(*notes, *report.notes), problems=tuple(problems))


def fit_clips(
    learned: Sequence[Clip],
    held_out: Sequence[Clip],
    out: Path | Output,
    settings: Settings,
    run: Schedule,
    finder_path: Path | None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
) -> TrainingReport:
    """A plain path for `out` is a recipe's own folder, whose model is replaced."""
    output = out if isinstance(out, Output) else Output(out, QUALITY_MODEL, None, overwrite=True)
    out = output.folder
    settings, notes = _suited_to(learned, settings)
    pictures = [clip.value for clip in learned]
    schedule = paper_schedule(run, settings, len(pictures))
    # The score plays no part in training, so one run serves every choice of it.
    trained_by = replace(settings, score="feature")
    checkpoint = checkpoint_path(out, METHOD, trained_by, schedule, (clip.pixels for clip in pictures))
    network, budget = train_network(pictures, settings, schedule, checkpoint, progress)
    report = TrainingReport(out.resolve(), settings, len(learned), len(held_out), false_flag_rate, budget, tuple(notes))
    if processes.rank() == 0:
        with output.writing() as folder:
            _write(replace(report, bundle=folder), network, schedule, [*learned, *held_out], held_out, finder_path)
    return report


def _suited_to(clips: Sequence[Clip], settings: Settings) -> tuple[Settings, list[str]]:
    notes = []
    if settings.frames > 1 and all(clip.value.still for clip in clips):
        if settings.network != "bidirectional":
            raise UsageError(f"{settings.network} learns from motion, and the good examples are all stills")
        settings = replace(settings, frames=1, flow=False)
        notes.append("The examples are all stills, so the model is image-based: it scores a clip's last frame.")
    if settings.gaze_weight and not any(clip.value.gaze_known.any() for clip in clips):
        settings = replace(settings, gaze_weight=0.0)
        notes.append("No clip has recorded gaze, so the model's map shows its reconstruction error.")
    return settings, notes


def _write(
    report: TrainingReport,
    network: Network,
    schedule: Schedule,
    clips: Sequence[Clip],
    held_out: Sequence[Clip],
    finder_path: Path | None,
) -> None:
    """The threshold is set through the exported file, whose weights are rounded, since that is what will score."""
    settings = report.settings
    network.half().float()  # Both of the bundle's forms of the network then hold the same numbers.
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, NETWORK_FILE)
        export_network(network, settings, exported)
        anomalies, still_offset = _anomalies(OnnxNetwork(exported, torch.get_num_threads()), held_out, settings)
        hashes = sorted({clip.content_hash for clip in clips})
        arrays = {
            **asdict(calibrate(anomalies, report.false_flag_rate)),
            "still_offset": np.array([still_offset], np.float32),
            "hashes": np.stack([np.frombuffer(bytes.fromhex(digest), np.uint8) for digest in hashes]),
            "memory_items": _memory_items(network, settings),
        }
        for name, source in ((NETWORK_FILE, exported), (ROI_FILE, finder_path)):
            if source is not None:
                with replacing(report.bundle / "models" / name) as path:
                    shutil.copyfile(source, path)
    gazes = [clip.example.gaze for clip in clips if clip.example.gaze is not None]
    metadata = {
        "method": METHOD,
        "settings": asdict(settings),
        "simulated": any(clip.example.recording.info.simulated for clip in clips),
        "gaze_simulated": any(gaze.samples.simulated for gaze in gazes),
        "calibration": {"false_flag_rate": report.false_flag_rate, "held_out_clips": report.held_out_clips},
        "training": {
            "clips": report.clips,
            "weights": sum(weight.numel() for weight in network.parameters()),
            "seed": schedule.seed,
            "processes": processes.process_count(),
            **asdict(report.budget),
        },
    }
    weights = {name: (w.half() if w.is_floating_point() else w).numpy() for name, w in network.state_dict().items()}
    write_bundle(report.bundle, TASK, metadata, {METHOD: arrays, "weights": weights})


def _anomalies(network: OnnxNetwork, clips: Sequence[Clip], settings: Settings) -> tuple[list[float], float]:
    """Each clip's, and what puts a still's on the same scale: it lacks the motion that the network expects."""

    def anomaly(pixels: NDArray[np.uint8]) -> float:
        return float(network(network_input(pixels, settings))[0][0])

    values, gaps = [anomaly(clip.value.pixels) for clip in clips], []
    for clip, value in zip(clips, values, strict=True):
        if settings.frames > 1 and not clip.value.still:
            still = np.zeros_like(clip.value.pixels)
            still[0] = clip.value.pixels[0, -1]
            gaps.append(value - anomaly(still))
    offset = float(np.median(gaps)) if gaps else 0.0
    return [value + offset * clip.value.still for clip, value in zip(clips, values, strict=True)], offset


def _memory_items(network: Network, settings: Settings) -> NDArray[np.uint8]:
    if not isinstance(network, Bidirectional) or network.memory is None:
        return np.zeros((0, settings.size, settings.size), np.uint8)
    with torch.no_grad():
        return to_levels(network.memory_items()[:, 0, -1].numpy())
