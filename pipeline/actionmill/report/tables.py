"""Formats a result table as CSV, LaTeX or Markdown, escaping users' names in each."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from actionmill.storage.files import write_csv

Cell = str | float | int | None

_NUMERIC = re.compile(r"[-\d.,e]*\d( (of|to) [\d.,]+)?")  # such as 1e-05, or 3 of 1,530
_PAIR = re.compile(r"([\d.,]+) (to|of) ([\d.,]+)")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # At the start of a row, the line break before it would take these for its own.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


@dataclass(frozen=True)
class Table:
    name: str  # for its files
    title: str
    caption: str
    rows: list[dict[str, Cell]]

    @property
    def header(self) -> list[str]:
        return list(self.rows[0])

    def formatted_rows(self) -> list[list[str]]:
        return [[format_cell(cell) for cell in row.values()] for row in self.rows]

    def is_numeric(self, column: str) -> bool:
        """Whether a column is aligned right and sorted by value."""
        return all(_NUMERIC.fullmatch(format_cell(row[column]) or "0") for row in self.rows)

    def without(self, columns: Collection[str]) -> Self:
        kept = [name for name in self.header if name not in columns]
        return replace(self, rows=[{name: row[name] for name in kept} for row in self.rows])

    def without_empty_columns(self) -> Self:
        return self.without([c for c in self.header if all(row[c] is None for row in self.rows)])

    def write_csv(self, path: Path) -> None:
        """A cell such as `25.9 to 85.7` becomes two columns of numbers."""
        columns: dict[str, Sequence[Cell]] = {}
        for name in self.header:
            cells = [row[name] for row in self.rows]
            pairs = [_PAIR.fullmatch(str(cell)) for cell in cells]
            if (found := next(filter(None, pairs), None)) and self.is_numeric(name):
                titles = (
                    (f"{name} from", f"{name} to") if found[2] == "to" else (name, f"{name} of")
                )
                for title, part in zip(titles, (1, 3), strict=True):
                    columns[title] = [pair and pair[part].replace(",", "") for pair in pairs]
            else:
                columns[name] = cells
        write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def latex(self) -> str:
        alignment = "".join("r" if self.is_numeric(name) else "l" for name in self.header)
        header, *rows = (
            list(map(escape_latex, row)) for row in [self.header, *self.formatted_rows()]
        )
        return tabular(self.caption, alignment, [latex_row(header)], rows)

    def markdown(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return f"| {' | '.join(map(escape_markdown, cells))} |"

        lines = [
            line(self.header),
            "|---" * len(self.header) + "|",
            *map(line, self.formatted_rows()),
        ]
        return "\n".join([f"## {self.title}", "", *lines, "", self.caption, ""])


def latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def tabular(
    comment: str, alignment: str, head: Sequence[str], rows: Iterable[Iterable[str]]
) -> str:
    """A booktabs table. `head` holds whole lines, and the cells are LaTeX already."""
    lines = [
        f"% {comment}",
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *head,
        r"\midrule",
        *map(latex_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def format_cell(cell: Cell) -> str:
    if cell is None:
        return ""
    return f"{cell:.1f}" if isinstance(cell, float) else str(cell)


def format_setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def format_interval(interval: Sequence[float] | None) -> str | None:
    return " to ".join(f"{end:.1f}" for end in interval) if interval else None


def single_line(text: str) -> str:
    """Collapses whitespace, and replaces control characters and undecodable bytes by U+FFFD."""
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in single_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # or two hyphens would join into a dash


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
