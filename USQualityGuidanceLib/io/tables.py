"""The one reader of users' tables, and the one CSV writer."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TextIO

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import AnyPath

type Cells = Mapping[str, Any] | Sequence[Any]
"""One row to write: by column, or in the columns' order."""

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_MAX_LINE = 1 << 20
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_NUMBER_SIGNS = {ord(sign) + 0xFEE0: sign for sign in "0123456789+-.,"} | {ord("\N{MINUS SIGN}"): "-"}
"""The full-width forms, and the typographer's minus."""
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,\s'])\d{3}(?:(?P=group)\d{3})*(?P<fraction>(?!(?P=group))[.,]\d*)?"
)


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: "First frame" and "first_frame" are one column."""
    return "".join(filter(str.isalnum, name.casefold())).replace("\N{GREEK SMALL LETTER MU}", "u")


def _in_ascii(number: str) -> str:
    """A number that was pasted from a document, or typed on an East Asian keyboard."""
    return number if number.isascii() else number.translate(_NUMBER_SIGNS)


class Row:
    """A column that the table lacks reads as empty."""

    __slots__ = ("_cells", "_table", "line")

    def __init__(self, table: "Table", line: int, cells: list[str]) -> None:
        self._table, self.line, self._cells = table, line, cells

    def error(self, cause: str) -> InputError:
        return InputError(self._table.path, f"line {self.line}: {cause}")

    def text(self, column: str | None) -> str:
        place = self._table.place(column)
        if place is None or place >= len(self._cells):
            return ""
        text = self._cells[place].strip().rstrip("\0")
        return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text

    def number(self, column: str | None) -> float | None:
        """With a decimal point or comma. None for an empty cell, NaN or n/a."""
        text = self.text(column)
        if text.lower() in _NO_VALUE:
            return None
        try:
            value = float(self._table.plain_number(_in_ascii(text), column, self))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f'{column} is "{text[:40]}", which is not a number')
        return value

    def integer(self, column: str | None) -> int | None:
        text = _in_ascii(self.text(column))
        if (grouped := _GROUPED.fullmatch(text)) and grouped["group"] in ".," and not grouped["fraction"]:
            raise self.error(f'{column} is "{text}": write it without a thousands separator or decimals')
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.error(f'{column} is "{text}", which is not a whole number')
        return None if value is None else int(value)

    def boolean(self, column: str | None) -> bool | None:
        text = self.text(column).lower()
        if text not in (*_NO_VALUE, "true", "yes", "1", "1.0", "1,0", "false", "no", "0", "0.0", "0,0"):
            raise self.error(f'{column} is "{text[:40]}", which is neither true nor false')
        return None if text in _NO_VALUE else text[0] in "ty1"


class Table:
    """The rows below the header, in constant memory. Empty rows are skipped."""

    def __init__(self, path: AnyPath, file: TextIO, is_header: Callable[[Collection[str]], bool], wanted: str) -> None:
        self.path = path
        self._ends_with_newline = True
        lines = self._lines(file)
        self._header_line, self._separator, self.columns = self._find_header(lines, is_header, wanted)
        self._reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        self._keys = [column_key(name) for name in self.columns]
        self._places: dict[str | None, int | None] = {None: None}
        self._decimal_mark = ""
        self._doubtful: dict[str | None, Row | None] = {}
        self._in_hundreds: set[str | None] = set()

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of `names` that it has."""
        return next((self.columns[place] for name in names if (place := self.place(name)) is not None), None)

    def place(self, column: str | None) -> int | None:
        if column not in self._places:
            key = column_key(column or "")
            if key and self._keys.count(key) > 1:
                raise InputError(self.path, f'has more than one column named "{column}"')
            self._places[column] = self._keys.index(key) if key in self._keys else None
        return self._places[column]

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(self, *, skip_cut_end: bool = False) -> Iterator[Row]:
        """`skip_cut_end` ignores a last line that a crash left unfinished."""
        width = len(self.columns)
        try:
            for cells in self._reader:
                row = Row(self, self._header_line + self._reader.line_num, cells)
                if len(cells) > width and "".join(cells[width:]).strip():
                    raise row.error(f"has more cells than the header: put quotes around text with {self._separator!r}")
                is_cut = skip_cut_end and len(cells) < width and not self._ends_with_newline
                if "".join(cells).strip() and not is_cut and not cells[0].startswith("```"):
                    yield row
        except csv.Error as error:
            if not skip_cut_end or self._ends_with_newline:
                line = self._header_line + self._reader.line_num
                raise InputError(self.path, f"line {line}: check the quotes on or before it ({error})") from error
        for column, doubtful in self._doubtful.items():
            if doubtful and column in self._in_hundreds:
                raise doubtful.error(f'{column} is "{doubtful.text(column)}": write it without a thousands separator')

    def plain_number(self, text: str, column: str | None, row: Row) -> str:
        """`text` as Python spells numbers. A table must keep to one decimal mark, or "1.234" could be misread."""
        if text.isdigit():
            if len(text) == 3:
                self._in_hundreds.add(column)
            return text
        grouped = _GROUPED.fullmatch(text)
        if grouped and (grouped["fraction"] or grouped["group"] not in ".," or text.count(grouped["group"]) > 1):
            text, grouped = text.replace(grouped["group"], ""), None
        mark = "," if "," in text else "." if "." in text else ""
        if mark:
            if mark != (self._decimal_mark or mark) or (grouped and mark == self._separator):
                raise row.error(f'{column} is "{text}": use one decimal mark, and no thousands separator')
            self._decimal_mark = mark
            # Among whole hundreds, a column whose only marks look like "1.234" probably groups thousands.
            self._doubtful[column] = self._doubtful.get(column, row) if grouped else None
        return text.replace(",", ".")

    def _lines(self, file: TextIO) -> Iterator[str]:
        try:
            while line := file.readline(_MAX_LINE):
                if len(line) == _MAX_LINE:
                    raise InputError(self.path, f"is not a table: it has a line of over {_MAX_LINE:,} characters")
                self._ends_with_newline = line[-1] in "\r\n"
                yield line
        except UnicodeDecodeError:
            raise InputError(self.path, 'is not UTF-8 text: in a spreadsheet, save it as "CSV UTF-8"') from None

    def _find_header(
        self, lines: Iterator[str], is_header: Callable[[Collection[str]], bool], wanted: str
    ) -> tuple[int, str, list[str]]:
        first = ""
        for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
            first = first or line.strip()
            for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
                cells = next(csv.reader([line[: 1 << 16]], delimiter=separator, skipinitialspace=True), [])
                if is_header([column_key(cell) for cell in cells]):
                    return number, separator, [cell.strip() for cell in cells]
        found = f"its first line is {first[:100]!r}" if first else "it is empty"
        raise InputError(self.path, f"needs a header with {wanted}, but {found}")


@contextmanager
def open_table(
    path: AnyPath, header: Sequence[str] | Callable[[Collection[str]], bool], wanted: str = ""
) -> Iterator[Table]:
    """UTF-8 text, separated by commas, semicolons, tabs or bars. Title lines above the header are skipped.

    `header` is the columns that it must have, or a test of a line's `column_key`s, which `wanted` puts in words.
    """
    try:
        file = open(path, encoding="utf-8-sig", newline="")  # noqa: SIM115 (errors of the caller's block are not ours)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    with file:
        if callable(header):
            yield Table(path, file, header, wanted)
        else:
            keys = {column_key(name) for name in header}
            yield Table(path, file, keys.issubset, wanted or f"the columns {', '.join(header)}")


class TableWriter:
    """Writes CSV in place, row by row. See `format_cell` for the values."""

    def __init__(self, path: AnyPath, columns: Sequence[str]) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self._columns = tuple(columns)
        self._file = open(path, "w", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
        self._writer = csv.writer(self._file)
        self.write_cells(self._columns)
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write_cells(self, row: Cells) -> None:
        values = [row.get(column) for column in self._columns] if isinstance(row, Mapping) else row
        self._writer.writerow([format_cell(value) for value in values])

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def write_table(path: AnyPath, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    """A whole CSV file, which replaces an older one only once it is complete."""
    with replacing(path) as temporary, TableWriter(temporary, columns) as writer:
        for row in rows:
            writer.write_cells(row)


def format_cell(value: Any) -> str:
    """None and NaN are empty, and a list or matrix is separated by spaces.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `Row.text` takes off again.
    """
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, np.ndarray):
        return " ".join(f"{number:.10g}" for number in value.ravel().tolist())
    if isinstance(value, list | tuple):
        return " ".join(map(format_cell, value))
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text
