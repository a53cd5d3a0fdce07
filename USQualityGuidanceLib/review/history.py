"""Which plane, and which queue, a rating was given for, where the rating itself does not say."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from USQualityGuidanceLib.review.actions import Action
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import Queue


def is_placed(action: Action) -> bool:
    """Release 0.1.0 wrote neither, and a user's own model may not state its plane."""
    return bool(action.queue and action.clip.plane)


def place_actions(actions: Iterable[Action], queues: Sequence[Queue]) -> tuple[Action, ...]:
    """`queues` are oldest first, and end with the current one. A clip was rated in the first that showed it."""
    first_shown: dict[ClipKey, tuple[str, str]] = {}
    for queue in queues:
        for clip in queue.clips:
            first_shown.setdefault(replace(clip.key, plane=""), (queue.id, clip.key.plane))
    current = queues[-1].only_plane

    def placed(action: Action) -> Action:
        if is_placed(action):
            return action
        queue, plane = action.queue, action.clip.plane
        if not queue and not plane:
            queue, plane = first_shown.get(action.clip, ("", ""))
        # Two one-plane models of the same archive, one of which states no plane, are taken to judge the same one.
        if current is not None and "" in (plane, current):
            plane = current
        return replace(action, queue=queue, clip=replace(action.clip, plane=plane))

    return tuple(map(placed, actions))
