"""Reads a table, from a text file or a workbook, and finds its header below any title."""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from actionmill.errors import InputError, first_line

MAX_TABLE_BYTES = 300_000_000
SEPARATORS = ",;\t| "
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

Cells = list[str]
HeaderTest = Callable[[Cells], bool]  # is given the headings in the form of `plain_heading`

_KEPT_AS_TEXT = ("'-", "'=", "'+", "'@", "''")
_LINES_SEARCHED = 50  # for the header, below a title
_SPARE_COLUMNS = 64  # spreadsheets pad rows with empty cells


class Table(NamedTuple):
    where: str  # the file, and the sheet if it has any
    headings: Cells  # as they are written
    rows: list[tuple[str, Cells]]  # each with its place, such as "line 7"
    sheet: str = ""

    def records(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row's place, and its cells by plain heading."""
        keys = list(map(plain_heading, self.headings))
        for place, cells in self.rows:
            yield f"{self.where}, {place}", dict(zip(keys, cells, strict=True))


def words_of(text: str) -> list[str]:
    """`startTime (ms)` becomes start, time and ms."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text.replace("YouTube", "Youtube"))
    return re.findall(r"[^\W_]+", spaced.lower())


def plain_heading(cell: str) -> str:
    """`"Start_Time (s)"` becomes `start time`."""
    return " ".join(words_of(re.sub(r"(?<=.)[(\[].*", "", cell)))


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that Excel calls Unicode text."""
    check_size(path)
    content = path.read_bytes()
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8. Save it as CSV UTF-8.") from None


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES // 10**6} MB. Split it.")


def read_sheets(path: Path) -> dict[str, list[Cells]]:
    import pandas as pd  # slow to import, and class folders need none

    check_size(path)
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except Exception as error:  # the engine has an error class for each kind of damage
        raise InputError(f"{path} cannot be read: {first_line(error)}. Save it again.") from None
    return {str(name): sheet.fillna("").to_numpy().tolist() for name, sheet in sheets.items()}


def find_header(text: str, is_header: HeaderTest) -> tuple[int, str] | None:
    """Returns the header's line, counted from 0, and its separator."""
    lines = text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]
    for separators in SEPARATORS[:-1], " ":  # a title such as "Video labels" is no header
        for number, line in enumerate(lines):
            for separator in separators:
                if is_header([plain_heading(cell) for cell in line.split(separator)]):
                    return number, separator
    return None


def read_tables(path: Path, is_header: HeaderTest) -> Iterator[Table]:
    """Yields the table of a text file, or those of a workbook; none where there is no header."""
    if path.suffix.lower() in WORKBOOKS:
        for sheet, grid in read_sheets(path).items():
            for above, cells in enumerate(grid[:_LINES_SEARCHED]):
                if is_header(list(map(plain_heading, cells))):
                    table = _table(f"{path}, sheet {sheet}", "row", above, grid[above:])
                    yield table._replace(sheet=sheet)
                    break
    elif found := find_header(text := read_text(path), is_header):
        above, separator = found
        grid = _split_cells(path, text.split("\n", above)[-1], separator)
        yield _table(str(path), "line", above, grid)


def _split_cells(path: Path, text: str, separator: str) -> list[Cells]:
    import pandas as pd

    widths = [line.count(separator) + 1 for line in text.split("\n")]
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            grid = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                names=range(min(max(widths), widths[0] + _SPARE_COLUMNS)),
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        is_open = "EOF inside string" in str(error)
        cause = "a quotation mark is never closed" if is_open else "a row has too many cells"
        raise InputError(f"{path}: {cause}. Correct it.") from None
    return grid.fillna("").to_numpy().tolist()


def _table(where: str, unit: str, above: int, grid: Sequence[Cells]) -> Table:
    width = 1 + max(at for at, cell in enumerate(grid[0]) if cell.strip() or not at)
    table = Table(where, [cell.strip() for cell in grid[0][:width]], [])
    for number, written in enumerate(grid[1:], above + 2):
        # An apostrophe in front is how a spreadsheet keeps a cell like -abc as text.
        cells = [c[1:] if c.startswith(_KEPT_AS_TEXT) else c for c in map(str.strip, written)]
        if unit == "line" and any(cells[width:]):
            raise InputError(
                f"{where}, line {number}: it has more cells than the header. Put quotation marks "
                "around any cell that holds the separator."
            )
        if any(cells) and cells[:width] != table.headings:
            table.rows.append((f"{unit} {number}", cells[:width]))
    return table
