"""Scores labelled clips with any quality models, and measures each. A bad clip is a positive, as in the paper."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.results import GazeMap
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.gaze import RecordedGaze
from USQualityGuidanceLib.io.manifest import is_manifest
from USQualityGuidanceLib.picture.picture import gaze_in_frame, layout_of
from USQualityGuidanceLib.picture.reader import read_picture
from USQualityGuidanceLib.pipeline.quality.good_clips import Measured, measure_examples
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample, gather_examples
from USQualityGuidanceLib.pipeline.quality.subjects import FOLDER
from USQualityGuidanceLib.pipeline.quality.windows import Window
from USQualityGuidanceLib.quality.clip import HOP_S, Sample, samples_at
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.reconstruction import ReconstructionModel
from USQualityGuidanceTraining.evaluation.metrics import Estimate, auc_with_interval, interval, share

CENTRE_BIAS = "centre bias"
RATES = ("F1", "accuracy", "sensitivity", "specificity")
_SHOWN_PER_CLASS = 4
_CENTRE_SIGMA = 0.2


@dataclass(frozen=True, eq=False)
class Labelled:
    """The examples of one class."""

    name: str
    bad: bool
    examples: Sequence[GoodExample]


@dataclass(frozen=True, eq=False)
class Scored:
    anomalies: dict[str, float]
    gaze: dict[str, tuple[float, float]]
    """Each map's normalised scanpath saliency and AUC at the recorded gaze, where there is any."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    models: Mapping[str, QualityModel]
    clips: Sequence[Measured[Scored]]
    classes: NDArray[np.str_]
    bad: NDArray[np.bool_]
    rebuilt: Mapping[str, Mapping[str, list[NDArray[np.uint8]]]]
    """By model and class, a few pairs of a clip's last frame and its reconstruction."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def subjects(self) -> NDArray[np.str_]:
        return np.array([clip.example.subject for clip in self.clips])

    def anomalies(self, model: str) -> NDArray[np.float64]:
        return np.array([clip.value.anomalies[model] for clip in self.clips])

    def auc(self, model: str, against: str | None = None) -> Estimate:
        """Of the good clips against every bad one, or against one class."""
        rows = ~self.bad | (True if against is None else self.classes == against)
        return auc_with_interval(self.bad[rows], self.anomalies(model)[rows], self.subjects[rows])

    def rates(self, model: str, best_f1: bool = False) -> dict[str, Estimate]:
        """At the model's own threshold or, as the paper has it, at the one that suits these very clips best."""
        anomalies = self.anomalies(model)
        threshold = best_f1_threshold(self.bad, anomalies) if best_f1 else self.models[model].calibration.threshold[0]
        return {name: rate_with_interval(name, self.bad, anomalies > threshold, self.subjects) for name in RATES}

    def gaze(self, name: str) -> tuple[int, Estimate, Estimate] | None:
        """The number of good clips with recorded gaze, and the mean NSS and AUC of a model or of `CENTRE_BIAS`."""
        rows = np.array([name in clip.value.gaze for clip in self.clips]) & ~self.bad
        if not rows.any():
            return None
        values = np.array([self.clips[row].value.gaze[name] for row in np.flatnonzero(rows).tolist()])
        nss, area = (interval(partial(_mean_of, column), self.subjects[rows]) for column in values.T)
        return len(values), nss, area


def _mean_of(values: NDArray[np.float64], rows: NDArray[np.intp]) -> float:
    return float(values[rows].mean())


def rate(name: str, threshold: float, bad: NDArray[np.bool_], anomalies: NDArray[np.float64]) -> float:
    flagged = anomalies > threshold
    right = (flagged == bad)[_counted(name, bad, flagged)]
    return _from_share(name, float(right.mean())) if len(right) else float("nan")


def rate_with_interval(
    name: str, bad: NDArray[np.bool_], flagged: NDArray[np.bool_], subjects: NDArray[np.str_]
) -> Estimate:
    rows = _counted(name, bad, flagged)
    return Estimate(*(_from_share(name, end) for end in astuple(share((flagged == bad)[rows], subjects[rows]))))


def _counted(name: str, bad: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each of `RATES` follows from the share of these clips that are judged rightly."""
    return {"F1": bad | flagged, "accuracy": np.ones_like(bad), "sensitivity": bad, "specificity": ~bad}[name]


def _from_share(name: str, right: float) -> float:
    return 2 * right / (1 + right) if name == "F1" else right


def roc(bad: NDArray[np.bool_], anomalies: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Falling thresholds, with the number of good and of bad clips above each."""
    thresholds = np.append(np.unique(anomalies)[::-1], -np.inf)
    good_above, bad_above = (
        rows.sum() - np.searchsorted(np.sort(anomalies[rows]), thresholds, side="right") for rows in (~bad, bad)
    )
    return thresholds, good_above.astype(float), bad_above.astype(float)


def best_f1_threshold(bad: NDArray[np.bool_], anomalies: NDArray[np.float64]) -> float:
    thresholds, false_flags, caught = roc(bad, anomalies)
    return float(thresholds[np.argmax(caught / (caught + false_flags + bad.sum()))])


def gaze_accuracy(heat: NDArray, points: NDArray[np.float64], size: tuple[int, int]) -> tuple[float, float]:
    """Of a map stretched over a frame of `size`, at (column, row) points: its NSS, and its AUC against all pixels."""
    cells = np.array(heat.shape[::-1])
    columns, rows = np.minimum(((points + 0.5) / size * cells).astype(int), cells - 1).T
    values, ordered = heat[rows, columns], np.sort(heat, axis=None)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    return float((values.mean() - heat.mean()) / max(heat.std(), 1e-9)), float(ranks.mean() / (2 * heat.size))


def gather_classes(
    good: Sequence[AnyPath], bad: Sequence[AnyPath], fps: float | None = None
) -> tuple[list[Labelled], list[str]]:
    """Each folder or manifest is a class of its name, and single files are the classes "good" and "bad"."""
    classes: list[Labelled] = []
    problems: list[str] = []
    for paths, is_bad in ((good, False), (bad, True)):
        groups: dict[str, list[Path]] = {}
        for path in map(Path, paths):
            named = path.is_dir() or is_manifest(path)
            groups.setdefault(path.resolve().stem if named else "bad" if is_bad else "good", []).append(path)
        for name, group in groups.items():
            examples, failed = gather_examples(group, fps)
            # One patient's clips lie in a sub-folder of the same name in each class.
            examples = [replace(e, subject=Path(e.subject).name) if e.subject_basis == FOLDER else e for e in examples]
            taken = any(other.name == name for other in classes)
            classes.append(Labelled(f"{name} (bad)" if taken else name, is_bad, examples))
            problems += map(str, failed)
    return classes, problems


def evaluate(
    models: Mapping[str, QualityModel],
    classes: Sequence[Labelled],
    progress: Progress = no_progress,
    unopened: Sequence[str] = (),
) -> Evaluation:
    """Every model scores the same clips. A subject that any model has seen is left out."""
    label = {example: group for group in classes for example in group.examples}
    files = [example for example in label if Path(example.recording.info.source).is_file()]
    seen = {e.subject for e in files if any(model.has_seen(e.recording.info.source) for model in models.values())}
    rebuilt: dict[str, dict[str, list[NDArray[np.uint8]]]] = {name: {} for name in models}
    # A sample keeps what one model worked out about it, so each model has its own.
    own_samples: WeakKeyDictionary[Sample, dict[str, Sample]] = WeakKeyDictionary()
    shown: set[GoodExample] = set()

    def measure(example: GoodExample, window: Window) -> Scored | State:
        scored = Scored({}, {})
        for name, model in models.items():
            samples = [own_samples.setdefault(s, {}).setdefault(name, _sample_for(model, s)) for s in window.samples]
            result = model.assess(samples, window.clock_s)
            if isinstance(result, State):
                return result
            scored.anomalies[name] = result.anomaly
            maps = [gaze_in_frame(gaze, layout_of(samples[-1].frame)) for gaze in result.gaze]
            _add_gaze(scored, name, example.gaze, window, maps)
            if isinstance(model, ReconstructionModel) and example not in shown:
                pairs = rebuilt[name].setdefault(label[example].name, [])
                if len(pairs) < _SHOWN_PER_CLASS and (pair := model.rebuild(samples, window.clock_s)) is not None:
                    pairs.append(pair[:, -1])
        shown.add(example)
        _add_gaze(scored, CENTRE_BIAS, example.gaze, window, None)
        return scored

    unseen = [example for example in label if example.subject not in seen]
    _refuse_both_labels(unseen, label)
    clips, problems = measure_examples(unseen, measure, progress, most=sys.maxsize)
    problems = [*unopened, *problems]
    notes = (
        [f"Left out {len(label) - len(unseen)} files of {len(seen)} subjects that a model has seen."] if seen else []
    )
    bad = np.array([label[clip.example].bad for clip in clips], bool)
    if bad.all() or not bad.any():
        cause = f"both good and bad clips are needed, and there are {np.sum(~bad)} good and {bad.sum()} bad"
        raise UsqgError("\n".join([cause, *notes, *(f"Left out {problem}" for problem in problems)]))
    if any(clip.example.recording.info.simulated for clip in clips):
        notes.append("These figures come from simulated clips.")
    names = np.array([label[clip.example].name for clip in clips])
    return Evaluation(models, clips, names, bad, rebuilt, notes, problems)


def _sample_for(model: QualityModel, sample: Sample) -> Sample:
    return Sample(read_picture(sample.frame).as_whole_frame() if model.reads_whole_frame else sample.frame)


def _refuse_both_labels(examples: Sequence[GoodExample], label: Mapping[GoodExample, Labelled]) -> None:
    verdicts: dict[tuple[Path, int, int | None], bool] = {}
    for example in examples:
        path = Path(example.recording.info.source)
        key = (path.resolve(), example.start, example.stop)
        if path.is_file() and verdicts.setdefault(key, label[example].bad) != label[example].bad:
            raise UsageError(f"{path}: is given as both good and bad")


def _add_gaze(
    scored: Scored, name: str, recorded: RecordedGaze | None, window: Window, maps: Sequence[GazeMap] | None
) -> None:
    """On the clip's last frame, which every model has a map of. Without `maps`, a Gaussian on the frame's centre."""
    if recorded is None:
        return
    (last,) = samples_at(window.samples, [window.clock_s])
    if len(points := recorded.points_near(last.frame.time_s, HOP_S / 2)):
        across, down = (cv2.getGaussianKernel(cells, _CENTRE_SIGMA * cells) for cells in HEAT_SIZE)
        heat = down @ across.T * 1e6 if maps is None else maps[-1].heat
        scored.gaze[name] = gaze_accuracy(heat, points, (recorded.width, recorded.height))
