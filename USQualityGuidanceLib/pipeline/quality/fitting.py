"""Fits a `memory` quality model on good clips alone. Needs no torch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.core.errors import InputError, UsqgError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import QUALITY_MODEL
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Floats, Progress, no_progress
from USQualityGuidanceLib.pipeline.quality.examples import write_example_index
from USQualityGuidanceLib.pipeline.quality.good_clips import Measured, measure_examples
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample, describe_examples, gather_examples
from USQualityGuidanceLib.pipeline.quality.windows import Window
from USQualityGuidanceLib.quality.backbone import SCORING_FILES, Backbone, with_roi
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE, calibrate, clips_needed
from USQualityGuidanceLib.quality.clip import measure_clip
from USQualityGuidanceLib.quality.gaze_fit import LEAST_GAZED_CLIPS, GazeLesson, fit_gaze_head, gaze_lesson
from USQualityGuidanceLib.quality.memory import fit_memory
from USQualityGuidanceLib.quality.memory_model import Examples, save_model


@dataclass(frozen=True)
class FitReport:
    bundle: Path
    clips: int
    subjects: int
    calibration_clips: int
    false_flag_rate: float
    notes: tuple[str, ...]
    problems: tuple[str, ...]
    """Each input that was left out, and why."""

    def __str__(self) -> str:
        summary = (
            f"Learned from {self.clips} good clips of {self.subjects} subjects, and wrote {self.bundle}. The threshold "
            f"flags {self.false_flag_rate * 100:g}% of good clips, set on {self.calibration_clips} clips, each scored "
            "with its own subject held out."
        )
        return "\n".join([summary, *self.notes, *(f"Left out {problem}" for problem in self.problems)])


@dataclass(frozen=True, eq=False)
class _GoodClip:
    descriptor: Floats
    cues: Floats
    gaze: GazeLesson


def train_quality(
    good: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    fps: float | None = None,
    roi: AnyPath | None = None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> FitReport:
    """Learns from files, folders or manifests of good clips or stills, and writes the bundle `out`.

    `roi` is a bundle from `usqg train roi`, for anatomy other than a fetal head.
    """
    backbone = None if roi is None else with_roi(roi)
    examples, failed = gather_examples(good, fps)
    return fit_quality(
        examples,
        out,
        false_flag_rate=false_flag_rate,
        progress=progress,
        backbone=backbone,
        failed=failed,
        overwrite=overwrite,
    )


def fit_quality(
    examples: Sequence[GoodExample],
    out: AnyPath,
    *,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
    backbone: Backbone | None = None,
    metadata: Mapping[str, Any] | None = None,
    failed: Sequence[InputError] = (),
    overwrite: bool = False,
) -> FitReport:
    """`backbone` is the shipped one by default. `failed` are inputs already left out, to report with the rest."""
    needed = clips_needed(false_flag_rate)
    backbone = backbone or Backbone()
    origin = {
        "good clips": describe_examples(examples),
        "false-flag rate": false_flag_rate,
        "networks": [content_hash(backbone.bundle.model_path(name)) for name in SCORING_FILES],
    }
    output = Output(out, QUALITY_MODEL, origin, overwrite=overwrite or bool(metadata and metadata.get("shipped")))
    clips, problems = measure_examples(examples, partial(_measure, backbone), progress)
    problems = [*map(str, failed), *problems]
    _, subjects = np.unique([clip.example.subject for clip in clips], return_inverse=True)
    subject_count = len(set(subjects))
    if len(clips) < needed or subject_count < 2:
        raise UsqgError(
            f"too few good clips: a false-flag rate of {false_flag_rate * 100:g}% needs at least {needed} clips or "
            f"stills from at least 2 subjects, and there are {len(clips)} from {subject_count}"
            + "".join(f"\nLeft out {problem}" for problem in problems)
        )
    bases = Counter(clip.example.subject_basis for clip in clips)
    notes = [f"Subjects come from {' and from '.join(basis for basis, _ in bases.most_common())}."]
    # The backbone packs the images it was pretrained on closer than new ones, which would set the threshold too low.
    calibrating = ~np.isin(subjects, subjects[[backbone.was_pretrained_on(clip.content_hash) for clip in clips]])
    if calibrating.sum() < needed:
        notes.append(
            f"The backbone was pretrained on {np.sum(~calibrating)} of these clips, and too few others are left to set "
            f"the threshold alone: expect more flags than asked for, until {needed} clips are new to it."
        )
        calibrating[:] = True
    elif not calibrating.all():
        notes.append(f"{np.sum(~calibrating)} clips that the backbone was pretrained on do not set the threshold.")
    descriptors, cues = (
        np.stack([clip.value.descriptor for clip in clips]),
        np.stack([clip.value.cues for clip in clips]),
    )
    memory, anomalies = fit_memory(descriptors, cues, subjects, calibrating)
    gaze = fit_gaze_head([clip.value.gaze for clip in clips])
    if any(example.gaze for example in examples):
        gazed = sum(clip.value.gaze.heat is not None for clip in clips)
        notes.append(f"{gazed} clips have gaze, and {LEAST_GAZED_CLIPS} are needed. The map is {gaze.label}.")
    calibration = {
        "false_flag_rate": false_flag_rate,
        "clips": len(clips),
        "subjects": subject_count,
        "held_out_clips": int(calibrating.sum()),
        "subjects_from": list(bases),
    }
    simulated = any(clip.example.recording.info.simulated for clip in clips)
    about = {"calibration": calibration, "simulated": simulated, **(metadata or {})}
    with output.writing() as folder:
        save_model(folder, backbone, (memory, calibrate(anomalies, false_flag_rate), _examples(clips), gaze), about)
    bundle = output.folder.resolve()
    if not about.get("shipped"):
        sources = {clip.content_hash: Path(clip.example.recording.info.source) for clip in clips}
        write_example_index(bundle, {key: path.resolve() for key, path in sources.items() if path.is_file()})
    held_out = int(calibrating.sum())
    return FitReport(bundle, len(clips), subject_count, held_out, false_flag_rate, tuple(notes), tuple(problems))


def _measure(backbone: Backbone, example: GoodExample, window: Window) -> _GoodClip | State:
    features = measure_clip(window.samples, window.clock_s, backbone)
    if isinstance(features, State):
        return features
    return _GoodClip(features.descriptor, features.cues, gaze_lesson(features, example.gaze))


def _examples(clips: Sequence[Measured[_GoodClip]]) -> Examples:
    hashes = np.stack([np.frombuffer(bytes.fromhex(clip.content_hash), np.uint8) for clip in clips])
    return Examples(hashes, np.array([clip.frame for clip in clips]))
