"""Fits a `memory` quality model on good clips alone. Needs no torch."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from USQualityGuidanceLib.core.errors import InputError, UsageError, UsqgError
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Floats, Progress, no_progress
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.pipeline.examples import write_example_index
from USQualityGuidanceLib.pipeline.good_examples import GoodExample, gather_examples
from USQualityGuidanceLib.pipeline.scoring import NO_IMAGES, UNTIMED, is_untimed, timed_frames
from USQualityGuidanceLib.pipeline.windows import cut_windows
from USQualityGuidanceLib.quality.backbone import Backbone
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE, calibrate, clips_needed
from USQualityGuidanceLib.quality.clip import measure_clip
from USQualityGuidanceLib.quality.gaze import GazeHead
from USQualityGuidanceLib.quality.memory import fit_memory
from USQualityGuidanceLib.quality.memory_model import Examples, save_model

MOST_CLIPS = 4000
"""A memory holds an even sample of any more, which bounds the cost of fitting and of each score."""
_MOST_CLIPS_OF_A_RECORDING = 40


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
    example: GoodExample
    content_hash: str
    frame: int
    descriptor: Floats
    cues: Floats
    mean_features: Floats
    transventricular: float


def train_quality(
    good: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    fps: float | None = None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
) -> FitReport:
    """Learns from files, folders or manifests of good clips or stills, and writes the bundle `out`."""
    examples, failed = gather_examples(good, fps)
    return fit_quality(examples, out, false_flag_rate=false_flag_rate, progress=progress, failed=failed)


def fit_quality(
    examples: Sequence[GoodExample],
    out: AnyPath,
    *,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
    backbone: Backbone | None = None,
    metadata: Mapping[str, Any] | None = None,
    failed: Sequence[InputError] = (),
) -> FitReport:
    """`backbone` is the shipped one by default. `failed` are inputs already left out, to report with the rest."""
    needed = clips_needed(false_flag_rate)
    if Path(out).is_file():
        raise UsageError(f"{out}: is a file, and a bundle is a folder")
    backbone = backbone or Backbone()
    clips, problems = _measure_all(examples, backbone, progress)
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
    if not calibrating.all():
        notes.append(f"{np.sum(~calibrating)} clips that the backbone was pretrained on do not set the threshold.")
    descriptors, cues = np.stack([clip.descriptor for clip in clips]), np.stack([clip.cues for clip in clips])
    memory, anomalies = fit_memory(descriptors, cues, subjects, calibrating)
    calibration = {
        "false_flag_rate": false_flag_rate,
        "clips": len(clips),
        "subjects": subject_count,
        "held_out_clips": int(calibrating.sum()),
        "subjects_from": list(bases),
    }
    simulated = any(clip.example.recording.info.simulated for clip in clips)
    about = {"calibration": calibration, "simulated": simulated, **(metadata or {})}
    bundle = save_model(
        out, backbone, (memory, calibrate(anomalies, false_flag_rate), _examples(clips), _gaze(clips)), about
    )
    if not about.get("shipped"):
        sources = {clip.content_hash: Path(clip.example.recording.info.source) for clip in clips}
        write_example_index(bundle, {key: path.resolve() for key, path in sources.items() if path.is_file()})
    held_out = int(calibrating.sum())
    return FitReport(bundle.folder, len(clips), subject_count, held_out, false_flag_rate, tuple(notes), tuple(problems))


def _measure_all(
    examples: Sequence[GoodExample], backbone: Backbone, progress: Progress
) -> tuple[list[_GoodClip], list[str]]:
    clips: dict[tuple[str, int], _GoodClip] = {}
    problems = []
    for number, example in enumerate(examples):
        try:
            for clip in _measure(example, backbone, partial(progress, number / len(examples), "measuring good clips")):
                # A copy under another name would pass for a second subject, and match its twin perfectly.
                clips.setdefault((clip.content_hash, clip.frame), clip)
        except InputError as error:
            problems.append(str(error))
    return _even_sample(list(clips.values()), MOST_CLIPS), problems


def _measure(example: GoodExample, backbone: Backbone, tick: Callable[[], None]) -> list[_GoodClip]:
    """A recording with freezes gives the clips that led up to them: what came earlier was the search."""
    source = example.recording.info.source
    if is_untimed(example.recording):
        raise InputError(source, UNTIMED)
    digest = recording_hash(source) if Path(source).is_file() else ""
    clips: dict[bool, list[_GoodClip]] = {True: [], False: []}
    states = set()
    for window in cut_windows(timed_frames(example.recording, example.start, example.stop)):
        tick()
        features = measure_clip(window.samples, window.clock_s, backbone) if window.state is State.OK else window.state
        if isinstance(features, State):
            states.add(features)
            continue
        frame, looks = features.looks[-1][0], [look for _, look in features.looks]
        clips[window.before_freeze].append(
            _GoodClip(
                example,
                digest or hashlib.sha256(frame.pixels.tobytes()).hexdigest(),
                frame.index,
                features.descriptor,
                features.cues,
                np.mean([look.features.mean(axis=(1, 2)) for look in looks], axis=0),
                float(np.mean([look.transventricular for look in looks])),
            )
        )
    if not any(clips.values()):
        raise InputError(source, f"no clip can be scored ({', '.join(sorted(states))})" if states else NO_IMAGES)
    return _even_sample(clips[True] or clips[False], _MOST_CLIPS_OF_A_RECORDING)


def _even_sample(clips: list[_GoodClip], most: int) -> list[_GoodClip]:
    return [clips[row] for row in np.linspace(0, len(clips) - 1, min(len(clips), most)).round().astype(int)]


def _examples(clips: Sequence[_GoodClip]) -> Examples:
    hashes = np.stack([np.frombuffer(bytes.fromhex(clip.content_hash), np.uint8) for clip in clips])
    return Examples(hashes, np.array([clip.frame for clip in clips]))


def _gaze(clips: Sequence[_GoodClip]) -> GazeHead:
    evidence = np.mean([clip.mean_features for clip in clips], axis=0)
    anatomy_known = np.mean([clip.transventricular for clip in clips]) > 0.5
    return GazeHead(evidence[:0] if anatomy_known else evidence, np.array([0]))
