"""Reads CSV files with any common separator, a title above the header, or other headings."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from actionmill.errors import InputError

MAX_TABLE_BYTES = 300_000_000

Columns = Mapping[str, Sequence[str]]  # each column's headings in lower case, the surest first

_KEPT_AS_TEXT = ("'-", "'=", "'+", "'@", "''")
_SEPARATORS = ",;\t| "
_LINES_SEARCHED = 50  # for the header, below a title


class NoHeader(InputError):
    pass


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES // 10**6} MB. Split it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8. Save it as CSV UTF-8.") from None


def read_table(
    path: Path, columns: Columns, *, required: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the line number and the cells of each row below the header.

    The cells have the keys of `columns`, and are empty for a column that the file lacks. Raises
    `NoHeader` if no line names all `required` columns.
    """
    lines = io.StringIO(read_text(path))
    for above, line in enumerate(islice(lines, _LINES_SEARCHED), 1):
        for separator in _SEPARATORS:
            headings = [_heading(cell) for cell in line.split(separator)]
            places = _places(headings, columns)
            if places.keys() >= set(required):
                if twice := [name for name in places if headings.count(headings[places[name]]) > 1]:
                    raise InputError(f"{path} has two columns for {twice[0]}. Remove one.")
                for number, cells in _rows(path, lines, above, separator, len(headings)):
                    row = dict.fromkeys(columns, "") | {n: cells[at] for n, at in places.items()}
                    is_header_again = all(row[name].lower() in columns[name] for name in required)
                    if any(row.values()) and not is_header_again:
                        yield number, row
                return
    raise NoHeader(
        f"{path} has no header with the columns {' and '.join(required)}. Add one as its first "
        "line, and save it as CSV UTF-8."
    )


def _heading(cell: str) -> str:
    """`"Start_Time (s)"` becomes `start time`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell).lower()))


def _places(headings: list[str], columns: Columns) -> dict[str, int]:
    return {
        name: headings.index(found[0])
        for name, spellings in columns.items()
        if (found := [each for each in spellings if each in headings])
    }


def _rows(
    path: Path, lines: Iterator[str], above: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells[width:])):
                raise csv.Error(f"it has more cells than the header; quote any with {separator!r}")
            if any("\n" in cell and separator in cell.partition("\n")[2] for cell in cells[-1:]):
                raise csv.Error("a quotation mark above is never closed")
            # An apostrophe in front is how a spreadsheet keeps a cell like -abc as text.
            cells = [
                cell[1:] if cell.startswith(_KEPT_AS_TEXT) else cell
                for cell in map(str.strip, cells)
            ]
            yield above + reader.line_num, cells + [""] * (width - len(cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: {error}.") from None
