"""Retrains a review's model: one plane's, or each plane's of a protocol."""

import itertools
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import RETRAINED_MODEL
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.protocol import IN_A_FOLDER, is_protocol, read_protocol, write_protocol
from USQualityGuidanceLib.pipeline.quality.examples import index_path
from USQualityGuidanceLib.pipeline.review.plane_retraining import (
    PlaneRetraining,
    RatedClips,
    TooFewRatings,
    retrain_plane,
)
from USQualityGuidanceLib.quality.calibration import DEFAULT_FALSE_FLAG_RATE
from USQualityGuidanceLib.review.folder import ReviewFolder

COMPARISON = "comparison.json"


@dataclass(frozen=True)
class RetrainReport:
    model: Path
    """The folder to give as `--model`."""
    planes: Mapping[str, PlaneRetraining]
    skipped: Mapping[str, str]
    """Why each other plane with ratings was not retrained."""
    is_protocol: bool

    @property
    def worth_using(self) -> bool:
        """Whether any new model was shown to be no worse than its old one."""
        return any(plane.comparison.outcome.is_safe for plane in self.planes.values())

    def __str__(self) -> str:
        if not self.is_protocol:
            return "\n".join(map(str, self.planes.values()))
        parts = [f"{name.capitalize()}\n{plane}" for name, plane in self.planes.items()]
        parts += ["\n".join(f"Not retrained, {name}: {why}." for name, why in self.skipped.items())]
        if adopted := [name for name, plane in self.planes.items() if plane.comparison.outcome.is_safe]:
            parts.append(f"--model {self.model} uses the new model for {', '.join(adopted)}, and the old for the rest.")
        else:
            parts.append("No new model was shown to be as good as its old one. Keep the old protocol.")
        return "\n\n".join(filter(None, parts))


def review_retrain(
    review: AnyPath,
    out: AnyPath | None = None,
    *,
    model: AnyPath | None = None,
    false_flag_rate: float = DEFAULT_FALSE_FLAG_RATE,
    progress: Progress = no_progress,
) -> RetrainReport:
    """Writes the folder `out`, by default a new one in the review. `model` is the old one, if it has moved.

    For a one-plane model that is a bundle. For a protocol it is a bundle for each plane that has enough ratings, and a
    protocol that uses those that are no worse than before.
    """
    folder = ReviewFolder.open(review)
    output = Output(out or _unused_folder(folder), RETRAINED_MODEL, None)
    rated, home = RatedClips(folder), output.folder.resolve()
    old = model or rated.queue.model
    if rated.queue.names_planes != is_protocol(old):
        wanted = "a protocol, such as auto or its file" if rated.queue.names_planes else "one plane's model"
        raise UsageError(f"{old} cannot be the model that flagged these clips: give {wanted} as --model")
    with output.writing() as new:
        if is_protocol(old):
            return _retrain_protocol(rated, old, new, home, false_flag_rate, progress)
        plane = rated.queue.only_plane or ""
        done = retrain_plane(rated, plane, old, new, false_flag_rate, progress)
        documents.REVIEW.write(new / COMPARISON, _fields(done))
        shutil.move(index_path(new), index_path(home))
    return RetrainReport(home, {plane: _moved(done, home)}, {}, is_protocol=False)


def _retrain_protocol(
    rated: RatedClips, old: AnyPath, new: Path, home: Path, false_flag_rate: float, progress: Progress
) -> RetrainReport:
    models = dict(read_protocol(old).models)
    planes = [plane for plane in models if rated.of_plane(plane)]
    done, skipped = {}, {}
    for plane, own_progress in zip(planes, _shares(progress, len(planes)), strict=True):
        try:
            result = retrain_plane(rated, plane, models[plane], new / plane, false_flag_rate, own_progress)
        except TooFewRatings as too_few:
            skipped[plane] = str(too_few)
            continue
        done[plane] = _moved(result, home / plane)
        if result.comparison.outcome.is_safe:
            models[plane] = f"./{plane}"  # A bare name would mean the shipped model.
    if not done:
        reasons = "".join(f"\n{plane}: {why}" for plane, why in skipped.items())
        raise UsqgError(f"no plane can be retrained yet. Queue more clips (--sample, --plane), and rate them{reasons}")
    write_protocol(new / IN_A_FOLDER, models)
    documents.REVIEW.write(new / COMPARISON, {"planes": {plane: _fields(own) for plane, own in done.items()}})
    return RetrainReport(home, done, skipped, is_protocol=True)


def _shares(progress: Progress, count: int) -> Iterator[Progress]:
    def share(number: int) -> Progress:
        return lambda fraction, message: progress((number + fraction) / count, message)

    return map(share, range(count))


def _fields(done: PlaneRetraining) -> documents.Fields:
    return {**asdict(done.comparison), "outcome": done.comparison.outcome, "notes": done.notes}


def _moved(done: PlaneRetraining, bundle: Path) -> PlaneRetraining:
    return replace(done, fit=replace(done.fit, bundle=bundle))


def _unused_folder(folder: ReviewFolder) -> Path:
    names = (folder.path / "models" / f"retrained-{number}" for number in itertools.count(1))
    return next(path for path in names if not path.exists())
