"""Cuts good examples into the clips that a model learns from, and measures each."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.scoring import NO_IMAGES, UNTIMED, is_untimed, outside_frames, timed_frames
from USQualityGuidanceLib.pipeline.quality.windows import Window, cut_windows

MOST_CLIPS = 4000
"""An even sample is taken of any more, which bounds the cost of fitting and of each score."""
_MOST_OF_AN_EXAMPLE = 40


@dataclass(frozen=True, eq=False)
class Measured[T]:
    example: GoodExample
    content_hash: str
    """Of the file or, where there is none, of the clip's last frame."""
    frame: int
    """The clip's last."""
    value: T


def measure_examples[T](
    examples: Sequence[GoodExample],
    measure: Callable[[GoodExample, Window], T | State],
    progress: Progress = no_progress,
    most: int = MOST_CLIPS,
) -> tuple[list[Measured[T]], list[str]]:
    """The clips, and each example that gave none, with the cause."""
    clips: dict[tuple[str, int], Measured[T]] = {}
    problems = []
    for number, example in enumerate(examples):
        try:
            for clip in _clips_of(example, measure, partial(progress, number / len(examples), "measuring clips")):
                # A copy under another name would pass for a second subject, and match its twin perfectly.
                clips.setdefault((clip.content_hash, clip.frame), clip)
        except InputError as error:
            problems.append(str(error))
    return _even_sample(list(clips.values()), most), problems


def _clips_of[T](
    example: GoodExample, measure: Callable[[GoodExample, Window], T | State], tick: Callable[[], None]
) -> list[Measured[T]]:
    """A recording with freezes gives the clips that led up to them: what came earlier was the search."""
    source = example.recording.info.source
    if is_untimed(example.recording):
        raise InputError(source, UNTIMED)
    digest = recording_hash(source) if Path(source).is_file() else ""
    clips: dict[bool, list[Measured[T]]] = {True: [], False: []}
    states = set()
    for window in cut_windows(timed_frames(example.recording, example.start, example.stop)):
        tick()
        value = measure(example, window) if window.state is State.OK else window.state
        if isinstance(value, State):
            states.add(value)
            continue
        last = window.samples[-1].frame
        name = digest or hashlib.sha256(last.pixels.tobytes()).hexdigest()
        clips[window.before_freeze].append(Measured(example, name, last.index, value))
    if not any(clips.values()):
        if example.start and not states:
            raise InputError(source, outside_frames(example.recording, example.start))
        raise InputError(source, f"no clip can be scored ({', '.join(sorted(states))})" if states else NO_IMAGES)
    return _even_sample(clips[True] or clips[False], _MOST_OF_AN_EXAMPLE)


def _even_sample[T](clips: list[T], most: int) -> list[T]:
    return [clips[row] for row in np.linspace(0, len(clips) - 1, min(len(clips), most)).round().astype(int)]
