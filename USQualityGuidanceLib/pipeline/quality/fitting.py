"""Fits a `memory` quality model on good clips alone. Needs no torch."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError, UsageError, UsqgError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import QUALITY_MODEL
from USQualityGuidanceLib.core.planes import OTHER
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.protocol import plane_name
from USQualityGuidanceLib.pipeline.quality.examples import write_example_index
from USQualityGuidanceLib.pipeline.quality.good_clips import Measured, measure_examples
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample, describe_examples, gather_examples
from USQualityGuidanceLib.pipeline.quality.windows import Window
from USQualityGuidanceLib.quality.backbone import SCORING_FILES, Backbone, shipped_backbone, with_roi
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE, clips_needed
from USQualityGuidanceLib.quality.clip import measure_clip
from USQualityGuidanceLib.quality.gaze_fit import LEAST_GAZED_CLIPS
from USQualityGuidanceLib.quality.learning import GoodClip, learn
from USQualityGuidanceLib.quality.memory_model import Examples, save_model
from USQualityGuidanceLib.quality.strays import common_plane, find_strays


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
    strays: tuple[str, ...] = ()
    """Each input with clips that were left out for not belonging with the others, and why."""

    def __str__(self) -> str:
        summary = (
            f"Learned from {self.clips} good clips of {self.subjects} subjects, and wrote {self.bundle}. The threshold "
            f"flags {self.false_flag_rate * 100:g}% of good clips, set on {self.calibration_clips} clips, each scored "
            "with its own subject held out."
        )
        return "\n".join([summary, *self.notes, *(f"Left out {line}" for line in (*self.strays, *self.problems))])


def train_quality(
    good: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    fps: float | None = None,
    roi: AnyPath | None = None,
    plane: str | None = None,
    keep_strays: bool = False,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> FitReport:
    """Learns from files, folders or manifests of good clips or stills, and writes the bundle `out`.

    `roi` is a bundle from `usqg train roi`, for anatomy that the shipped finder does not know. `plane` names what
    the clips show; without it, the model takes the name of the standard plane that most of them are, if any.
    """
    backbone = None if roi is None else with_roi(roi)
    examples, failed = gather_examples(good, fps)
    return fit_quality(
        examples,
        out,
        plane=plane,
        keep_strays=keep_strays,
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
    plane: str | None = None,
    keep_strays: bool = False,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
    backbone: Backbone | None = None,
    metadata: Mapping[str, Any] | None = None,
    failed: Sequence[InputError] = (),
    overwrite: bool = False,
) -> FitReport:
    """`backbone` is the shipped one by default. `failed` are inputs already left out, to report with the rest."""
    needed = clips_needed(false_flag_rate)
    if plane is not None and plane_name(plane) is None:
        raise UsageError(f'"{plane[:60]}" cannot name a plane: use letters and digits, and not "{OTHER}"')
    backbone = backbone or shipped_backbone()
    origin = {
        "good clips": describe_examples(examples),
        "false-flag rate": false_flag_rate,
        "plane": plane,
        "strays kept": keep_strays,
        "networks": [content_hash(backbone.bundle.model_path(name)) for name in SCORING_FILES],
    }
    output = Output(out, QUALITY_MODEL, origin, overwrite=overwrite or bool(metadata and metadata.get("shipped")))
    clips, problems = measure_examples(examples, partial(_measure, backbone), progress)
    problems = [*map(str, failed), *problems]
    clips, strays = (clips, []) if keep_strays or not clips else _without_strays(clips)
    _, subjects = np.unique([clip.example.subject for clip in clips], return_inverse=True)
    subject_count = len(set(subjects))
    if len(clips) < needed or subject_count < 2:
        raise UsqgError(
            f"too few good clips: a false-flag rate of {false_flag_rate * 100:g}% needs at least {needed} clips or "
            f"stills from at least 2 subjects, and there are {len(clips)} from {subject_count}"
            + "".join(f"\nLeft out {line}" for line in (*strays, *problems))
        )
    bases = Counter(clip.example.subject_basis for clip in clips)
    notes = [f"Subjects come from {' and from '.join(basis for basis, _ in bases.most_common())}."]
    calibrating = _choose_calibrating(clips, subjects, backbone, needed, notes)
    learned = learn([clip.value for clip in clips], _examples(clips), subjects, calibrating, false_flag_rate)
    named = plane_name(plane or common_plane(np.stack([clip.value.views for clip in clips]))) or ""
    if named and plane is None:
        notes.append(f"The clips look like the {named} plane, and the model's scores will say so.")
    if any(example.gaze for example in examples):
        gazed = sum(clip.value.gaze.heat is not None for clip in clips)
        notes.append(f"{gazed} clips have gaze, and {LEAST_GAZED_CLIPS} are needed. The map is {learned.gaze.label}.")
    calibration = {
        "false_flag_rate": false_flag_rate,
        "clips": len(clips),
        "subjects": subject_count,
        "held_out_clips": int(calibrating.sum()),
        "subjects_from": list(bases),
    }
    simulated = any(clip.example.recording.info.simulated for clip in clips)
    about = {"plane": named, "calibration": calibration, "simulated": simulated, **(metadata or {})}
    with output.writing() as folder:
        save_model(folder, backbone, learned, about)
    bundle = output.folder.resolve()
    if not about.get("shipped"):
        sources = {clip.content_hash: Path(clip.example.recording.info.source) for clip in clips}
        write_example_index(bundle, {key: path.resolve() for key, path in sources.items() if path.is_file()})
    held_out = int(calibrating.sum())
    return FitReport(
        bundle, len(clips), subject_count, held_out, false_flag_rate, tuple(notes), tuple(problems), tuple(strays)
    )


def _measure(backbone: Backbone, example: GoodExample, window: Window) -> GoodClip | State:
    features = measure_clip(window.samples, window.clock_s, backbone)
    return features if isinstance(features, State) else GoodClip.of(features, example.gaze)


def _without_strays(clips: list[Measured[GoodClip]]) -> tuple[list[Measured[GoodClip]], list[str]]:
    """The clips that belong, and a line for each input that has others."""
    views, descriptors = np.stack([c.value.views for c in clips]), np.stack([c.value.descriptor for c in clips])
    strays = find_strays(views, descriptors)
    frames: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row, cause in strays.items():
        info = clips[row].example.recording.info
        frames[info.source, cause] += [str(clips[row].frame)] if info.frames > 1 else []
    lines = [
        f"{source}, the clips that end at frame {', '.join(ends)}: {cause}" if ends else f"{source}: {cause}"
        for (source, cause), ends in frames.items()
    ]
    return [clip for row, clip in enumerate(clips) if row not in strays], lines


def _choose_calibrating(
    clips: Sequence[Measured[GoodClip]], subjects: NDArray[np.intp], backbone: Backbone, needed: int, notes: list[str]
) -> NDArray[np.bool_]:
    """The backbone packs the images it was pretrained on closer than new ones, and would set the threshold low."""
    calibrating = ~np.isin(subjects, subjects[[backbone.was_pretrained_on(clip.content_hash) for clip in clips]])
    if calibrating.sum() < needed:
        notes.append(
            f"The backbone was pretrained on {np.sum(~calibrating)} of these clips, and too few others are left to set "
            f"the threshold alone: expect more flags than asked for, until {needed} clips are new to it."
        )
        return np.ones_like(calibrating)
    if not calibrating.all():
        notes.append(f"{np.sum(~calibrating)} clips that the backbone was pretrained on do not set the threshold.")
    return calibrating


def _examples(clips: Sequence[Measured[GoodClip]]) -> Examples:
    hashes = np.stack([np.frombuffer(bytes.fromhex(clip.content_hash), np.uint8) for clip in clips])
    return Examples(hashes, np.array([clip.frame for clip in clips]))
