"""One person working through a review."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.review.actions import Action, Answer, Kind, Role, Verdict, rater_name
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.log import append_actions
from USQualityGuidanceLib.review.ratings import Rating, rating_from, ratings_by_clip, standing


class Sitting:
    """A rater gets the queue, and an adjudicator the disputed clips. It opens at the first one without a verdict.

    Every method that changes a rating returns only once the change is on the disk, and changes nothing if it raises.
    """

    def __init__(self, folder: ReviewFolder, rater: str, role: Role = Role.RATER, *, blind: bool = True) -> None:
        self.folder, self.rater, self.role, self.blind = folder, rater_name(rater), role, blind
        self.queue = folder.queue()
        log = folder.log()
        self.problems = log.problems
        self._latest_us = log.actions[-1].time_us if log.actions else 0
        self._undoable = [
            action for action in standing(log.actions) if (action.rater, action.role) == (self.rater, role)
        ]
        self._by_clip: dict[ClipKey, list[Action]] = defaultdict(list)
        for action in self._undoable:
            self._by_clip[action.clip].append(action)
        self.clips = [clip.key for clip in self.queue.clips]
        self.originals = ratings_by_clip(log.actions) if role == Role.ADJUDICATOR else {}
        """What everyone had said when the sitting began. A rater is never given it."""
        if role == Role.ADJUDICATOR:
            disputed = {key for key, clip in self.originals.items() if clip.disputed or clip.adjudicated}
            self.clips = [key for key in dict.fromkeys([*self.clips, *sorted(disputed)]) if key in disputed]
        if not self.clips:
            raise UsageError("no clip is disputed" if role == Role.ADJUDICATOR else "the queue is empty")
        self._done = set(filter(self._has_verdict, self.clips))
        self.position = next(self._open_positions(0), 0)

    @property
    def clip(self) -> ClipKey:
        return self.clips[self.position]

    @property
    def rating(self) -> Rating:
        """This person's own, of the current clip."""
        return rating_from(self._by_clip[self.clip])

    @property
    def done(self) -> int:
        return len(self._done)

    @property
    def upcoming(self) -> int:
        """The position that a verdict on the current clip leads to."""
        following = next((own for own in self._open_positions(self.position + 1) if own != self.position), None)
        return min(self.position + 1, len(self.clips) - 1) if following is None else following

    def step(self, count: int) -> None:
        self.position = min(max(self.position + count, 0), len(self.clips) - 1)

    def give_verdict(self, verdict: Verdict) -> None:
        """Then moves on."""
        self._record(Kind.VERDICT, verdict)
        self._done.add(self.clip)
        self.position = self.upcoming

    def answer(self, criterion: str, answer: Answer | None) -> None:
        if answer != self.rating.criteria.get(criterion):
            self._record(Kind.CRITERION, (criterion, answer))

    def comment(self, text: str) -> None:
        if text != self.rating.comment:
            self._record(Kind.COMMENT, text)

    def mark(self, frame: int, points: Iterable[Sequence[float]]) -> None:
        """Sets all the points, as (column, row), of one frame."""
        if not self.clip.first_frame <= frame <= self.clip.last_frame:
            raise UsageError(f"frame {frame} is outside the clip ({self.clip.first_frame} to {self.clip.last_frame})")
        rounded = tuple((round(float(column), 2), round(float(row), 2)) for column, row in points)
        if rounded != self.rating.markups.get(frame, ()):
            self._record(Kind.MARKUP, (frame, rounded))

    def undo(self) -> Action | None:
        """Takes back this person's latest action on these clips, even of an earlier day, and returns to its clip."""
        clips = set(self.clips)
        action = next((own for own in reversed(self._undoable) if own.clip in clips), None)
        if action is not None:
            self._append(action.clip, Kind.UNDO, action.id)
            self._undoable.remove(action)
            self._by_clip[action.clip].remove(action)
            self.position = self.clips.index(action.clip)
            if not self._has_verdict(action.clip):
                self._done.discard(action.clip)
        return action

    def _has_verdict(self, key: ClipKey) -> bool:
        settled = self.originals[key].adjudications if key in self.originals else {}
        by_another = any(rating.verdict for name, rating in settled.items() if name != self.rater)
        return by_another or any(action.kind == Kind.VERDICT for action in self._by_clip.get(key, ()))

    def _open_positions(self, start: int) -> Iterator[int]:
        positions = (offset % len(self.clips) for offset in range(start, start + len(self.clips)))
        return (position for position in positions if self.clips[position] not in self._done)

    def _record(self, kind: Kind, value: Any) -> None:
        action = self._append(self.clip, kind, value)
        self._undoable.append(action)
        self._by_clip[self.clip].append(action)

    def _append(self, clip: ClipKey, kind: Kind, value: Any) -> Action:
        self._latest_us = max(time.time_ns() // 1000, self._latest_us + 1)
        action = Action(
            uuid.uuid4().hex, self._latest_us, self.rater, self.role, clip, kind, value, self.blind, self.queue.id
        )
        append_actions(self.folder.ratings_path, [action])
        return action
