"""`poses.csv`: one row for each frame."""

from collections.abc import Iterable, Iterator

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.results import PoseEstimate, TrackerProblem
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.scores import state_of
from USQualityGuidanceLib.io.tables import Row, TableWriter, open_table
from USQualityGuidanceLib.io.transforms import parse_matrix

_FIRST = ("frame", "time_s", "state", "confidence", "landmarks", "image_to_model")
_TRACKED = ("tracked_image_to_model", "disagreement_mm", "disagreement_deg")
COLUMNS = (*_FIRST, *_TRACKED, "simulated", "picture", "plane", "tracker_problem")
_DECIMALS = {"time_s": 6, "confidence": 4, "disagreement_mm": 3, "disagreement_deg": 3}


class PosesWriter(TableWriter):
    """Writes in place, so that what was flushed outlives a crash. `simulated` marks every row."""

    def __init__(self, path: AnyPath, *, simulated: bool = False) -> None:
        super().__init__(path, COLUMNS)
        self.simulated = simulated

    def write(self, pose: PoseEstimate) -> None:
        cells = {name: getattr(pose, name) for name in COLUMNS if name not in ("simulated", "picture")}
        rounded = {key: round(float(cells[key]), places) for key, places in _DECIMALS.items() if cells[key] is not None}
        picture = "" if pose.layout is None else pose.layout.describe()
        self.write_cells({"simulated": self.simulated, "picture": picture} | cells | rounded)


def write_poses(path: AnyPath, poses: Iterable[PoseEstimate], *, simulated: bool = False) -> None:
    """A whole file, which replaces an older one only once it is complete."""
    with replacing(path) as temporary, PosesWriter(temporary, simulated=simulated) as writer:
        for pose in poses:
            writer.write(pose)


def read_poses(path: AnyPath) -> Iterator[PoseEstimate]:
    with open_table(path, _FIRST) as table:
        for row in table.rows(skip_cut_end=True):
            frame, landmarks = row.integer("frame"), row.text("landmarks").split()
            if frame is None or not all(map(str.isdecimal, landmarks)):
                raise row.error("needs a frame number, and landmarks as whole numbers")
            yield PoseEstimate(
                frame=frame,
                time_s=row.number("time_s"),
                state=state_of(row),
                confidence=row.number("confidence") or 0.0,
                landmarks=tuple(map(int, landmarks)),
                image_to_model=matrix_of(row, "image_to_model"),
                tracked_image_to_model=matrix_of(row, "tracked_image_to_model"),
                disagreement_mm=row.number("disagreement_mm"),
                disagreement_deg=row.number("disagreement_deg"),
                plane=row.text("plane"),
                tracker_problem=next((kind for kind in TrackerProblem if kind == row.text("tracker_problem")), None),
            )


def matrix_of(row: Row, column: str) -> Matrix | None:
    """A cell of 16 numbers; None if it is empty."""
    try:
        return parse_matrix(row.text(column)) if row.text(column) else None
    except ValueError as error:
        raise row.error(f"{column}: {error}") from error
