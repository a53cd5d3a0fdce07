"""What the actions add up to: each rater's view of each clip, and the verdict that stands."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from USQualityGuidanceLib.review.actions import Action, Answer, Kind, Role, Verdict
from USQualityGuidanceLib.review.key import ClipKey


@dataclass(frozen=True)
class Rating:
    verdict: Verdict | None = None
    criteria: Mapping[str, Answer] = field(default_factory=dict)
    """By the criterion's wording, so that editing the checklist never moves an answer to another question."""
    comment: str = ""
    markups: Mapping[int, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    """By frame: points as (column, row)."""
    blind: bool = True
    """Whether all of it was given with the model's score hidden."""
    queue: str = field(default="", compare=False)
    """The id of the queue in which it got its first verdict."""

    def after(self, action: Action) -> "Rating":
        return replace(self._changed_by(action), blind=self.blind and action.blind)

    def _changed_by(self, action: Action) -> "Rating":
        if action.kind == Kind.VERDICT:
            return replace(self, verdict=action.value, queue=self.queue if self.verdict else action.queue)
        if action.kind == Kind.COMMENT:
            return replace(self, comment=action.value)
        name = "criteria" if action.kind == Kind.CRITERION else "markups"
        entries = dict([*getattr(self, name).items(), action.value])
        return replace(self, **{name: {entry: value for entry, value in entries.items() if value}})  # type: ignore[arg-type]


@dataclass(frozen=True)
class ClipRatings:
    """By rater. Adjudications lie beside the ratings and never change them."""

    ratings: Mapping[str, Rating] = field(default_factory=dict)
    adjudications: Mapping[str, Rating] = field(default_factory=dict)
    adjudicated: Verdict | None = None
    """The latest verdict of any adjudicator."""

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {rater: rating.verdict for rater, rating in self.ratings.items() if rating.verdict}

    @property
    def disputed(self) -> bool:
        """Whether the raters differ, or one is unsure."""
        verdicts = set(self.verdicts.values())
        return len(verdicts) > 1 or Verdict.UNSURE in verdicts

    @property
    def final(self) -> Verdict | None:
        """The adjudicator's verdict, or else that of everyone who rated the clip. It is never unsure."""
        agreed = None if self.disputed else next(iter(self.verdicts.values()), None)
        verdict = self.adjudicated or agreed
        return None if verdict == Verdict.UNSURE else verdict


def standing(actions: Sequence[Action]) -> list[Action]:
    """The actions that have not been undone."""
    undone = {action.value for action in actions if action.kind == Kind.UNDO}
    return [action for action in actions if action.kind != Kind.UNDO and action.id not in undone]


def rating_from(actions: Iterable[Action]) -> Rating:
    rating = Rating()
    for action in actions:
        rating = rating.after(action)
    return rating


def ratings_by_clip(actions: Sequence[Action]) -> dict[ClipKey, ClipRatings]:
    """`actions` are oldest first."""
    views: dict[ClipKey, dict[Role, dict[str, Rating]]] = defaultdict(lambda: {role: {} for role in Role})
    adjudicated = {}
    for action in standing(actions):
        by_rater = views[action.clip][action.role]
        by_rater[action.rater] = by_rater.get(action.rater, Rating()).after(action)
        if action.role == Role.ADJUDICATOR and action.kind == Kind.VERDICT:
            adjudicated[action.clip] = action.value
    return {
        key: ClipRatings(view[Role.RATER], view[Role.ADJUDICATOR], adjudicated.get(key)) for key, view in views.items()
    }
