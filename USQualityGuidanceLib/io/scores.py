"""`scores.csv`: one row for each clip."""

from collections.abc import Iterable, Iterator
from dataclasses import fields

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.tables import Row, TableWriter, open_table

_FIRST = ("source", "first_frame", "last_frame", "start_s", "end_s", "state", "anomaly", "quality", "flagged", "model")
COLUMNS = (*_FIRST, *(field.name for field in fields(ClipScore) if field.name not in (*_FIRST, "gaze")))
_DECIMALS = {"start_s": 6, "end_s": 6, "anomaly": 8, "quality": 3, "shortfall": 3}


class ScoresWriter(TableWriter):
    """Writes in place, so that what was flushed outlives a crash."""

    def __init__(self, path: AnyPath) -> None:
        super().__init__(path, COLUMNS)

    def write(self, clip: ClipScore) -> None:
        cells = {column: getattr(clip, column) for column in COLUMNS}
        rounded = {key: round(float(cells[key]), places) for key, places in _DECIMALS.items() if cells[key] is not None}
        self.write_cells(cells | rounded | {"failed": " ".join(clip.failed)})


def write_scores(path: AnyPath, clips: Iterable[ClipScore]) -> None:
    """A whole file, which replaces an older one only once it is complete."""
    with replacing(path) as temporary, ScoresWriter(temporary) as writer:
        for clip in clips:
            writer.write(clip)


def read_scores(path: AnyPath) -> Iterator[ClipScore]:
    """Streams the clips, without their gaze maps."""
    with open_table(path, _FIRST) as table:
        for row in table.rows(skip_cut_end=True):
            if not row.text("source"):
                raise row.error("the source is empty")
            yield ClipScore(
                source=row.text("source"),
                first_frame=row.integer("first_frame"),
                last_frame=row.integer("last_frame"),
                start_s=row.number("start_s"),
                end_s=row.number("end_s"),
                state=state_of(row),
                model=row.text("model"),
                anomaly=row.number("anomaly"),
                quality=row.number("quality"),
                flagged=row.boolean("flagged"),
                before_freeze=bool(row.boolean("before_freeze")),
                simulated=bool(row.boolean("simulated")),
                detail=row.text("detail"),
                nearest_example=row.text("nearest_example"),
                plane=row.text("plane"),
                picture=row.text("picture"),
                failed=tuple(row.text("failed").split()),
                shortfall=row.number("shortfall"),
                between=row.text("between"),
                advice=row.text("advice"),
            )


def state_of(row: Row) -> State:
    try:
        return State(row.text("state").lower())
    except ValueError:
        raise row.error(f'"{row.text("state")[:40]}" is not a state') from None
