"""The Python API of a review. Retraining has a module of its own, since it alone needs the models."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.pipeline.review.queueing import queue_results
from USQualityGuidanceLib.review.agreement import Agreement, measure_agreement
from USQualityGuidanceLib.review.export import export_tables
from USQualityGuidanceLib.review.folder import MergeReport, ReviewFolder
from USQualityGuidanceLib.review.queue import QueueSettings
from USQualityGuidanceLib.review.ratings import ratings_by_clip


def review_queue(
    results: AnyPath, out: AnyPath | None = None, *, progress: Progress = no_progress, **settings: Any
) -> ReviewFolder:
    """Queues an audit's or a live session's clips in `out`, by default `results/review`. See `QueueSettings`."""
    return queue_results(results, out, QueueSettings(**settings), progress)


def review_find(review: AnyPath, folder: AnyPath, *, progress: Progress = no_progress) -> int:
    """Looks under `folder` for the recordings that have moved. Returns how many are still missing."""
    if not os.path.exists(folder):
        raise UsageError(f"{folder}: no such folder")
    own = ReviewFolder.open(review)
    return len(own.locations().search(own.queue().recordings, folder, progress))


def review_merge(review: AnyPath, others: AnyPath | Iterable[AnyPath]) -> MergeReport:
    """Adds the ratings of other copies of a review, or of raters' files."""
    return ReviewFolder.open(review).merge([others] if isinstance(others, str | os.PathLike) else others)


def review_agreement(review: AnyPath) -> Agreement:
    folder = ReviewFolder.open(review)
    log = folder.log()
    return replace(measure_agreement(folder.queue(), ratings_by_clip(log.actions)), problems=log.problems)


def review_export(review: AnyPath, out: AnyPath, *, free_text: bool = False, overwrite: bool = False) -> list[Path]:
    """De-identified tables. `free_text` adds comments and typed criteria, which may name someone."""
    return export_tables(ReviewFolder.open(review), out, free_text=free_text, overwrite=overwrite)
