"""What the slice view and the Live tab both say of a run, and in which colours."""

from USQualityGuidanceLib.core.planes import CRITERIA
from USQualityGuidanceLib.pipeline.live.board import LiveBoard, age_words
from USQualityGuidanceLib.pipeline.live.types import ChecklistRow, LinkState, LiveChecklist, Mark
from USQualityGuidanceLib.scene import palette
from USQualityGuidanceLib.scene.palette import Colour

STATE_COLOURS: dict[LinkState, Colour] = {
    LinkState.CONNECTING: palette.GREY,
    LinkState.LIVE: palette.GREEN,
    LinkState.FROZEN: palette.SKY,
    LinkState.SILENT: palette.YELLOW,
    LinkState.DISCONNECTED: palette.PURPLE,
    LinkState.TOOL_LOST: palette.ORANGE,
}
_MARKS = {
    Mark.MISSING: ("To do", palette.GREY),
    Mark.DONE: ("Done", palette.GREEN),
    Mark.SKIPPED: ("Skipped", palette.PURPLE),
}


def quality_words(board: LiveBoard, now_s: float) -> tuple[str, str, Colour]:
    """A headline, a line with the result's age, and their colour. An old score is grey and called the last."""
    if board.clip is None:
        return "No score", "A clip takes 2 s", palette.GREY
    clip, age = board.clip.clip, age_words(now_s - board.clip.arrived_s)
    words = f"{palette.verdict_of(clip)}, {'before the freeze, ' * clip.before_freeze}{age}"
    if clip.quality is None:
        return "No score", words, palette.GREY
    if board.fresh_clip(now_s) is None:
        return f"Last: {clip.quality:.0f}", words, palette.GREY
    return f"Quality {clip.quality:.0f}", words, palette.colour_of(clip)


def mend_words(board: LiveBoard, now_s: float) -> str:
    """What to do about the first criterion that the newest clip misses. Empty if it misses none, or is old."""
    live = board.fresh_clip(now_s)
    if live is None or not live.clip.failed:
        return ""
    first_advice, criterion = live.clip.advice.partition(". ")[0].rstrip("."), live.clip.failed[0]
    return first_advice or CRITERIA.get(criterion, criterion).capitalize()


def row_words(row: ChecklistRow, checklist: LiveChecklist) -> tuple[str, Colour]:
    if row.plane == checklist.current:
        return "Now", palette.YELLOW
    return _MARKS[row.mark]
