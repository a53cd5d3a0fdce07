"""What the `memory` method learns from measured good clips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.io.gaze import RecordedGaze
from USQualityGuidanceLib.quality.calibration import calibrate
from USQualityGuidanceLib.quality.clip import ClipFeatures
from USQualityGuidanceLib.quality.criteria import Readings, fit_criteria
from USQualityGuidanceLib.quality.gaze_fit import GazeLesson, fit_gaze_head, gaze_lesson
from USQualityGuidanceLib.quality.memory import fit_memory
from USQualityGuidanceLib.quality.memory_model import Examples, Learned

_SHARE_OF_EACH_LIMIT = 0.1
_LEAST_SHARE_OF_APPEARANCE = 0.3
"""Both are of the false-flag rate. The threshold on appearance takes what the criteria leave of it."""


@dataclass(frozen=True, eq=False)
class GoodClip:
    """What is kept of a good clip until the fit: no pixels."""

    descriptor: Floats
    cues: Floats
    views: Floats
    readings: Readings
    gaze: GazeLesson

    @classmethod
    def of(cls, features: ClipFeatures, gaze: RecordedGaze | None = None) -> "GoodClip":
        return cls(features.descriptor, features.cues, features.views, features.readings, gaze_lesson(features, gaze))


def learn(
    clips: Sequence[GoodClip],
    examples: Examples,
    subjects: NDArray[np.intp],
    calibrating: NDArray[np.bool_],
    false_flag_rate: float,
) -> Learned:
    """`calibrating` marks the clips that are new to the backbone, and so show how new clips will fare."""
    descriptors, cues = np.stack([clip.descriptor for clip in clips]), np.stack([clip.cues for clip in clips])
    memory, anomalies = fit_memory(descriptors, cues, subjects, calibrating)
    readings = [clip.readings for clip in clips]
    criteria = fit_criteria(readings, calibrating, _SHARE_OF_EACH_LIMIT * false_flag_rate)
    spent = float(np.mean([any(criteria.misses(clip)) for clip in readings]))
    rate = max(false_flag_rate - spent, _LEAST_SHARE_OF_APPEARANCE * false_flag_rate, 1 / (len(anomalies) + 1))
    gaze = fit_gaze_head([clip.gaze for clip in clips], criteria.structures)
    return Learned(memory, calibrate(anomalies, rate), criteria, examples, gaze)
