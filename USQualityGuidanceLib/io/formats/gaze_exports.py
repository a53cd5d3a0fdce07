"""Reads eye trackers' exports: Tobii Pro Lab, the Tobii SDK (4C), Pupil's surface-mapped gaze, and plain tables."""

import math
import re
from array import array
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.types import AnyPath, Points
from USQualityGuidanceLib.io.tables import Row, Table, column_key, open_table

type Position = tuple[float | None, float | None]

MIN_CONFIDENCE = 0.6

_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_WORDS = {"sec": "s", "seconds": "s", "milliseconds": "ms", "microseconds": "us"}
_TIME = re.compile(
    r"(?P<name>recordingtimestamp|devicetimestamp|gazetimestamp|timestamp|time|t)"
    rf"(?P<unit>{'|'.join([*_UNITS_S, *_UNIT_WORDS])})?"
)
_TIME_NAMES = ("recordingtimestamp", "devicetimestamp", "gazetimestamp", "timestamp", "time", "t")
_MISSING: Position = (None, None)
_SCENE_CAMERA = (
    "holds gaze in the scene camera's picture, not on the screen: map it to a surface in {} and export that instead"
)


@dataclass(frozen=True, eq=False)
class GazeSamples:
    source: str
    tracker: str
    times_s: NDArray[np.float64]
    """Rising. A device's own clock counts from the export's first row; other clocks are kept."""
    positions: Points
    """(x, y) from the top left; NaN where gaze is missing."""
    normalised: bool
    """Whether positions are fractions of the screen or surface, rather than pixels."""
    screen_size: tuple[float, float] | None = None
    """In pixels, where the export states it."""
    notes: tuple[str, ...] = ()
    """What was inferred, for the user to confirm."""
    simulated: bool = False


@dataclass(frozen=True)
class _Format:
    tracker: str
    position: Callable[[Row], Position | None]
    """None for a row that is no gaze sample."""
    normalised: bool | None
    """None where only the values can tell."""
    device_clock: bool = False
    unit: str | None = None


PLAIN, PRO_LAB = "plain table", "Tobii Pro Lab"


def read_gaze(path: AnyPath, *, prefer_screen: bool = False) -> GazeSamples:
    """Pro Lab may export both positions on the media and on the screen; `prefer_screen` picks the latter."""
    numbers = array("d")
    screen_size, simulated = None, False
    with open_table(path, _is_header, "a time and a gaze position, such as time_s, x, y") as table:
        layout = _recognise(table, prefer_screen)
        time_column, stated_unit = _time_column(table)
        name_column, names = table.find("Recording name", "recording id"), set()
        for row in table.rows(skip_cut_end=True):
            if (position := layout.position(row)) is None:
                continue
            if (time := row.number(time_column)) is None:
                raise row.error(f"{time_column} has no value")
            if not numbers:
                width, height = (row.number(_starting(table, f"recordingresolution{side}")) for side in ("wi", "he"))
                screen_size = (width, height) if width and height else None
                simulated = bool(row.boolean("simulated"))
            names.add(row.text(name_column))
            if len(names) > 1:
                raise row.error("a second recording starts here: export one recording to a file")
            x, y = position
            # Many trackers write (0, 0) when they lose the eyes.
            numbers.extend((time, math.nan, math.nan) if x is None or y is None or x == y == 0 else (time, x, y))
    samples = np.frombuffer(numbers).reshape(-1, 3)
    seen = samples[np.isfinite(samples[:, 1]), 1:]
    if not len(seen):
        raise InputError(path, "holds no valid gaze")
    notes = []
    unit = stated_unit or layout.unit
    if unit is None:
        unit = _infer_unit(path, time_column, samples[:, 0], layout.tracker)
        notes.append(f'the unit of "{time_column}" was taken to be {unit}, from the rate of samples')
    normalised = layout.normalised
    if normalised is None and (normalised := bool(np.quantile(np.abs(seen), 0.9) <= 1.5)):
        notes.append("x and y were taken to be fractions of the width and height, since they are so small")
    times_s = (samples[:, 0] - (samples[:, 0].min() if layout.device_clock else 0)) * _UNITS_S[unit]
    if np.diff(times_s).min(initial=0) < -1:
        raise InputError(path, f'"{time_column}" jumps back by over a second: export one recording, in time order')
    order = np.argsort(times_s, kind="stable")
    positions = samples[order, 1:]
    return GazeSamples(
        str(path), layout.tracker, times_s[order], positions, bool(normalised), screen_size, tuple(notes), simulated
    )


def _is_header(keys: Collection[str]) -> bool:
    return len(keys) >= 3 and any(map(_TIME.fullmatch, keys))


def _time_column(table: Table) -> tuple[str, str | None]:
    matches = [(match, name) for name in table.columns if (match := _TIME.fullmatch(column_key(name)))]
    match, name = min(matches, key=lambda item: _TIME_NAMES.index(item[0]["name"]))
    # "times" and "timestamps" are plurals, not seconds.
    unit = None if name.strip().lower() in ("times", "timestamps", "ts") else match["unit"]
    return name, unit and _UNIT_WORDS.get(unit, unit)


def _infer_unit(path: AnyPath, column: str, times: NDArray[np.float64], tracker: str) -> str:
    """Trackers sample at 10 to 2,500 Hz, which only one unit can give. A plain table may be far sparser."""
    steps = np.diff(np.unique(times))
    step = float(np.median(steps)) if len(steps) else 0.0
    shortest_s, longest_s = (0.0004, 0.1) if tracker != PLAIN else (0.0004, 2.0)
    units = [unit for unit, scale in _UNITS_S.items() if shortest_s <= step * scale <= longest_s * 1.01]
    if len(units) != 1:
        raise InputError(path, f'the unit of "{column}" is unclear: name the column "{column} [s]", "[ms]" or "[us]"')
    return units[0]


def _starting(table: Table, prefix: str) -> str | None:
    return next((name for name in table.columns if column_key(name).startswith(prefix)), None)


def _recognise(table: Table, prefer_screen: bool) -> _Format:
    if _starting(table, "recordingtimestamp"):
        return _pro_lab(table, prefer_screen)
    if table.find("left_gaze_point_on_display_area", "right_gaze_point_on_display_area"):
        return _Format("Tobii SDK", _sdk_position, normalised=True, device_clock=True, unit="us")
    if table.find("x_norm") and table.find("gaze_timestamp"):
        return _Format("Pupil Core", _core_position, normalised=True, device_clock=True, unit="s")
    if table.find("gaze position on surface x [normalized]"):
        return _Format("Pupil Neon", _neon_position, normalised=True, device_clock=True)
    if table.find("norm_pos_x"):
        raise InputError(table.path, _SCENE_CAMERA.format("Pupil Player (gaze_positions_on_surface_NAME.csv)"))
    if table.find("gaze x [px]") and table.find("timestamp [ns]"):
        raise InputError(table.path, _SCENE_CAMERA.format("Pupil Cloud's Marker Mapper or Neon Player"))
    for suffix, normalised in (("", None), ("px", False), ("norm", True), ("normalized", True), ("normalised", True)):
        x, y = (table.find(f"{axis} {suffix}", f"gaze {axis} {suffix}") for axis in "xy")
        if x and y:
            return _Format(PLAIN, _plain(x, y), normalised)
    raise InputError(table.path, f"has no x and y columns, only {', '.join(table.columns)[:200]}")


def _plain(x: str, y: str) -> Callable[[Row], Position]:
    def position(row: Row) -> Position:
        is_valid = row.boolean("valid") is not False and _is_confident(row)
        return (row.number(x), row.number(y)) if is_valid else _MISSING

    return position


def _pro_lab(table: Table, prefer_screen: bool) -> _Format:
    if _starting(table, "gazepoint3d") or _starting(table, "gyrox"):
        raise InputError(table.path, _SCENE_CAMERA.format("Pro Lab (a plain time, x, y table)"))
    on_screen = [table.find(*(f"Gaze point {axis} {unit}" for unit in ("", "DACS px", "px"))) for axis in "XY"]
    on_media = [_starting(table, f"gazepoint{axis}mcsnorm") for axis in "xy"]
    normalised = all(on_media) and not (prefer_screen and all(on_screen))
    x, y = on_media if normalised else on_screen
    if not x or not y:
        raise InputError(table.path, 'lacks "Gaze point X" and "Gaze point Y": export them from Pro Lab')
    eyes = [column for side in ("left", "right") if (column := table.find(f"Validity {side}"))]

    def is_valid(row: Row, eye: str) -> bool:
        """Older exports grade an eye from 0, found for certain, to 4, not found."""
        word = row.text(eye).lower()
        return word == "valid" if word in ("valid", "invalid") else _grade(row, eye) in (0, 1)

    def position(row: Row) -> Position | None:
        sensor = row.text("Sensor").lower()
        is_event = not row.text(x) and (row.text("Event") or table.find("Sensor"))
        if sensor != "eye tracker" and (sensor or is_event):
            return None
        if (eyes and not any(is_valid(row, eye) for eye in eyes)) or row.text("Eye movement type") == "EyesNotFound":
            return _MISSING
        return row.number(x), row.number(y)

    return _Format(PRO_LAB, position, normalised)


def _grade(row: Row, eye: str) -> float | None:
    try:
        return row.number(eye)
    except InputError:
        raise row.error(f'{eye} is "{row.text(eye)[:40]}", not Valid, Invalid or 0 to 4') from None


def _sdk_position(row: Row) -> Position:
    """The mean of the valid eyes. Each is written as a tuple, "(x, y)"."""
    eyes = []
    for side in ("left", "right"):
        column = f"{side}_gaze_point_on_display_area"
        if row.text(column) and row.boolean(f"{side}_gaze_point_validity") is not False:
            try:
                x, y = map(float, row.text(column).strip("()[]").split(","))
            except ValueError:
                raise row.error(f'{column} is "{row.text(column)[:40]}", which is not (x, y)') from None
            if math.isfinite(x + y):
                eyes.append((x, y))
    return (sum(x for x, _ in eyes) / len(eyes), sum(y for _, y in eyes) / len(eyes)) if eyes else _MISSING


def _core_position(row: Row) -> Position:
    """Pupil Core's surfaces have their origin at the bottom left."""
    x, y = row.number("x_norm"), row.number("y_norm")
    if y is None or x == y == 0 or row.boolean("on_surf") is False or not _is_confident(row):
        return _MISSING
    return x, 1 - y


def _neon_position(row: Row) -> Position:
    if row.text("blink id") or False in (row.boolean("gaze detected on surface"), row.boolean("worn")):
        return _MISSING
    return row.number("gaze position on surface x [normalized]"), row.number("gaze position on surface y [normalized]")


def _is_confident(row: Row) -> bool:
    confidence = row.number("confidence")
    return confidence is None or confidence >= MIN_CONFIDENCE
