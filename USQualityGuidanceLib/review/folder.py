"""A review on disk: its queue, checklist and ratings."""

import itertools
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.files import content_hash, replacing
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.review.checklist import default_criteria
from USQualityGuidanceLib.review.history import is_placed, place_actions
from USQualityGuidanceLib.review.locations import Locations
from USQualityGuidanceLib.review.log import Log, append_actions, log_files, read_log
from USQualityGuidanceLib.review.queue import Queue, QueuedRecording

DEFAULT_NAME = "review"
"""Of the review inside an audit's or a live session's folder."""


@dataclass(frozen=True)
class MergeReport:
    added: int
    already_present: int
    raters: tuple[str, ...]
    problems: tuple[str, ...]

    def __str__(self) -> str:
        summary = (
            f"Merged {self.added} action(s) by {', '.join(self.raters)}; {self.already_present} were already here."
        )
        return "\n".join([summary, *(f"Left out {problem}" for problem in self.problems)])


class ReviewFolder:
    def __init__(self, path: AnyPath) -> None:
        self.path = Path(os.path.abspath(path))
        self.ratings_path = self.path / "ratings"
        self._queue_path = self.path / "queue.json"
        self._earlier_path = self.path / "earlier_queues"
        self._checklist_path = self.path / "checklist.json"

    @classmethod
    def find(cls, path: AnyPath) -> "ReviewFolder | None":
        """The review at `path`, or in the audit or session at `path`."""
        return next((own for own in (cls(path), cls(Path(path, DEFAULT_NAME))) if own.has_queue), None)

    @classmethod
    def open(cls, path: AnyPath) -> "ReviewFolder":
        folder = cls.find(path)
        if folder is None:
            raise UsageError(f"{path}: there is no review here. Build its queue first (usqg review queue)")
        return folder

    @property
    def has_queue(self) -> bool:
        return self._queue_path.is_file()

    def queue(self) -> Queue:
        return documents.REVIEW_QUEUE.read(self._queue_path, Queue.from_fields)

    def set_queue(self, queue: Queue) -> Queue:
        """Ratings are untouched, and a queue that is replaced is kept, with its weights."""
        if self._queue_path.exists():
            earlier = self.queue()
            queue = replace(queue, recordings=_joined(queue.recordings, earlier.recordings))
            if queue == earlier:
                return queue
            with replacing(self._earlier_path / f"{content_hash(self._queue_path)[:12]}.json") as kept:
                shutil.copyfile(self._queue_path, kept)
        documents.REVIEW_QUEUE.write(self._queue_path, queue.to_fields())
        return queue

    def checklists(self) -> dict[str, tuple[str, ...]]:
        """By plane, those that have been set. One for a plane with no name goes to the next one-plane model."""
        if not self._checklist_path.exists():
            return {}
        stored = documents.REVIEW_CHECKLIST.read(
            self._checklist_path, lambda fields: {plane: _tidy(own) for plane, own in fields["planes"].items()}
        )
        if "" in stored and self.has_queue and (plane := self.queue().only_plane):
            stored.setdefault(plane, stored.pop(""))
        return stored

    def checklists_of(self, planes: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """With the defaults for those that have not been set."""
        stored = self.checklists()
        return {plane: stored.get(plane, default_criteria(plane)) for plane in planes}

    def set_checklists(self, criteria: Mapping[str, Sequence[str]]) -> None:
        """By plane. Those of other planes stay."""
        planes = self.checklists() | {plane: _tidy(own) for plane, own in criteria.items()}
        documents.REVIEW_CHECKLIST.write(self._checklist_path, {"planes": planes})

    def locations(self) -> Locations:
        return Locations(self.path)

    def log(self) -> Log:
        log = read_log(log_files(self.ratings_path))
        if all(map(is_placed, log.actions)):
            return log
        return replace(log, actions=place_actions(log.actions, [*self._earlier_queues(), self.queue()]))

    def merge(self, sources: Iterable[AnyPath]) -> MergeReport:
        """Adds the actions of other reviews, or of raters' files. Merging twice, or both ways, does no harm."""
        logs, others = [], []
        for source in map(Path, sources):
            if not source.exists():
                raise UsageError(f"{source}: no such file or folder")
            if other := ReviewFolder.find(source):
                others.append(other)
            logs.append(other.log() if other else read_log(log_files(source) if source.is_dir() else [source]))
            if not logs[-1].actions:
                raise InputError(source, "there are no ratings here. Give a review folder or a rater's .jsonl file")
        incoming = {action.id: action for log in logs for action in log.actions}
        for other in others:
            queue = self.queue()
            recordings = _joined(queue.recordings, other.queue().recordings)
            if recordings != queue.recordings:
                self.locations().adopt(other.locations())
                documents.REVIEW_QUEUE.write(self._queue_path, replace(queue, recordings=recordings).to_fields())
        present = {action.id for action in self.log().actions}
        new = [action for action in incoming.values() if action.id not in present]
        append_actions(self.ratings_path, new)
        raters = tuple(sorted({action.rater for action in incoming.values()}))
        problems = tuple(problem for log in logs for problem in log.problems)
        return MergeReport(len(new), len(incoming) - len(new), raters, problems)

    def _earlier_queues(self) -> list[Queue]:
        """Oldest first. A copy may have lost the files' times, but no queue of release 0.1.0 named planes."""
        paths = sorted(self._earlier_path.glob("[!.]*.json"), key=lambda path: path.stat().st_mtime_ns)
        queues = [documents.REVIEW_QUEUE.read(path, Queue.from_fields) for path in paths]
        return sorted(queues, key=lambda queue: queue.names_planes)


def _tidy(criteria: Sequence[str]) -> tuple[str, ...]:
    if isinstance(criteria, str):
        raise TypeError("the criteria must be a list")
    return tuple(dict.fromkeys(filter(None, (" ".join(criterion.split()) for criterion in criteria))))


def _joined(own: Mapping[str, QueuedRecording], other: Mapping[str, QueuedRecording]) -> dict[str, QueuedRecording]:
    """Both queues' recordings. The other's subjects are renumbered to match, through the recordings in common."""
    numbers = {other[digest].subject: own[digest].subject for digest in other if digest in own}
    unused = itertools.count(max((recording.subject for recording in own.values()), default=0) + 1)
    joined = dict(own)
    for digest, recording in other.items():
        if digest not in own:
            if recording.subject not in numbers:
                numbers[recording.subject] = next(unused)
            joined[digest] = replace(recording, subject=numbers[recording.subject])
    return joined
