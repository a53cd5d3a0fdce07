"""Live runs side by side."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import COMPARISON
from USQualityGuidanceLib.core.planes import CRITERIA
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.pipeline.compare.page import write_report
from USQualityGuidanceLib.pipeline.compare.runs import Run, Trainee, by_trainee, find_runs, read_runs

TABLE, REPORT = "comparison.csv", "report.html"
FORMAT_VERSION = 1
_COLUMNS = (
    *("trainee", "expert", "run", "run_number", "started", "plane", "reached", "reached_s", "search_s"),
    *("path_length_mm", "held_s", "best_quality", "skipped", "repeats"),
    *(f"missed_{criterion}_s" for criterion in CRITERIA),
    *("model", "landmarks", "exam_mode", "simulated", "finished", "format_version"),
)


@dataclass(frozen=True)
class Comparison:
    trainees: tuple[Trainee, ...]
    """The best first."""
    experts: tuple[Trainee, ...]
    warnings: tuple[str, ...]
    table: Path
    report: Path


def compare(
    runs: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    expert: AnyPath | Sequence[AnyPath] = (),
    overwrite: bool = False,
) -> Comparison:
    """Writes `report.html` and `comparison.csv`. Runs are folders of `live`, or folders that hold such folders.

    The `expert`'s runs make the charts' bands, and are no trainee's even where `runs` holds them too.
    """
    of_experts = find_runs(_listed(expert))
    found = read_runs(list(dict.fromkeys([*find_runs(_listed(runs)), *of_experts])))
    usable = {folder: run for folder, run in found.items() if run.summary.frames_received}
    trainees = by_trainee(run for folder, run in usable.items() if folder not in of_experts)
    experts = by_trainee((run for folder, run in usable.items() if folder in of_experts), expert=True)
    if not trainees:
        raise UsageError("no run is left to compare: each is the expert's, or got no image")
    origin = {"runs": [[run.name, asdict(run.summary), folder in of_experts] for folder, run in usable.items()]}
    output = Output(out, COMPARISON, origin, overwrite=overwrite)
    warnings = tuple(_warnings(list(found.values())))
    with output.writing() as folder:
        write_table(folder / TABLE, _COLUMNS, (row for one in (*trainees, *experts) for row in _rows(one)))
        write_report(folder / REPORT, trainees, experts, warnings)
    return Comparison(tuple(trainees), tuple(experts), warnings, Path(out, TABLE), Path(out, REPORT))


def _listed(paths: AnyPath | Sequence[AnyPath]) -> Sequence[AnyPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _warnings(runs: Sequence[Run]) -> Iterator[str]:
    if empty := [run.name for run in runs if not run.summary.frames_received]:
        yield f"Left out, since no image came: {', '.join(empty)}."
    runs = [run for run in runs if run.summary.frames_received]
    if simulated := sum(run.summary.simulated for run in runs):
        yield f"Simulated: {simulated} of the {len(runs)} runs scanned no patient."
    if unfinished := [run.name for run in runs if not run.summary.finished]:
        yield f"Still under way, or ended in a crash: {', '.join(unfinished)}."
    if len(models := sorted({run.summary.model for run in runs})) > 1:
        yield f"The runs were judged by different models ({', '.join(models)}), so they were not set the same task."
    if len({run.summary.exam for run in runs}) > 1:
        yield "Guidance was hidden in some runs and shown in others. The table of runs says which."
    if nameless := sum(not run.summary.trainee for run in runs):
        yield f"Without a trainee ID: {nameless} of the {len(runs)} runs. Each stands alone, under its folder's name."


def _rows(trainee: Trainee) -> Iterator[dict[str, object]]:
    for number, run in enumerate(trainee.runs, start=1):
        summary = run.summary
        of_run = {
            "trainee": trainee.name,
            "expert": trainee.expert,
            "run": run.name,
            "run_number": number,
            "started": summary.started,
            "model": summary.model,
            "landmarks": summary.landmarks,
            "exam_mode": summary.exam,
            "simulated": summary.simulated,
            "finished": summary.finished,
            "format_version": FORMAT_VERSION,
        }
        for plane, record in run.planes.items():
            missed = {f"missed_{criterion}_s": record.missed_s.get(criterion, 0.0) for criterion in CRITERIA}
            of_plane = {
                "plane": plane,
                "reached": record.reached_s is not None,
                "best_quality": round(record.best.quality, 1) if record.best else None,
            }
            yield of_run | asdict(record) | missed | of_plane
