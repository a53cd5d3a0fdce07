"""Finds live runs, and sorts them by trainee and by time."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.live_summary import SCORES, SUMMARY, LiveSummary, PlaneRecord, read_summary
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.live.checklist import clips_in_run, planes_from_clips


@dataclass(frozen=True)
class Run:
    name: str
    """Its folder's name, with as many parents as tell it from the other runs."""
    summary: LiveSummary
    planes: dict[str, PlaneRecord]


@dataclass(frozen=True)
class Trainee:
    name: str
    runs: tuple[Run, ...]
    """Oldest first."""
    expert: bool = False

    @property
    def records(self) -> list[PlaneRecord]:
        return [record for run in self.runs for record in run.planes.values()]

    @property
    def held(self) -> list[PlaneRecord]:
        return [record for record in self.records if record.reached_s is not None]

    @property
    def share_held(self) -> float:
        return len(self.held) / len(self.records)

    @property
    def median_search_s(self) -> float | None:
        """Of the planes that were held."""
        return median(record.search_s for record in self.held)


def median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def find_runs(paths: Iterable[AnyPath]) -> list[Path]:
    """Each path is a run's folder, its summary, or a folder with runs up to two levels down. None comes twice."""
    found: list[Path] = []
    for path in map(Path, paths):
        folder = path.parent if path.name == SUMMARY else path
        if not folder.is_dir():
            raise InputError(path, "is not a folder" if path.exists() else "does not exist")
        summaries = list(folder.glob(SUMMARY)) or sorted([*folder.glob(f"*/{SUMMARY}"), *folder.glob(f"*/*/{SUMMARY}")])
        if not summaries:
            raise InputError(path, f"holds no {SUMMARY}, so it is neither a live run nor a folder of them")
        found += [summary.parent.resolve() for summary in summaries]
    return list(dict.fromkeys(found))


def read_runs(folders: Sequence[Path]) -> dict[Path, Run]:
    depth = 1
    while len({folder.parts[-depth:] for folder in folders}) < len(folders):
        depth += 1
    return {folder: _read_run(folder, "/".join(folder.parts[-depth:])) for folder in folders}


def by_trainee(runs: Iterable[Run], *, expert: bool = False) -> list[Trainee]:
    """The best first: by the share of planes held, and then by the median search.

    IDs that differ in letter case are one. A run without an ID stands alone, since anyone may have made it.
    """
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in sorted(runs, key=_start_s):
        trainee = run.summary.trainee
        groups.setdefault((trainee.casefold(), "" if trainee else run.name), []).append(run)
    trainees = [Trainee(own[0].summary.trainee or own[0].name, tuple(own), expert) for own in groups.values()]
    return sorted(trainees, key=lambda one: (-one.share_held, one.median_search_s or 0.0, one.name))


def _read_run(folder: Path, name: str) -> Run:
    summary = read_summary(folder)
    planes = summary.planes or planes_from_clips(clips_in_run(read_scores(folder / SCORES), summary), summary)
    return Run(name, summary, planes)


def _start_s(run: Run) -> float:
    """Release 0.1.0 kept no date. Its runs are the oldest, and stay in the order given."""
    return datetime.fromisoformat(run.summary.started).timestamp() if run.summary.started else 0.0
