"""A table of figures, and its forms as text. Users' names stay text in each."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from actionmill.storage.files import write_csv

Cell = str | float | int | None

_FIGURE = re.compile(r"[-\d.,e]*\d( (of|to) [\d.,]+)?")  # such as 1e-05, or 3 of 1,530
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

    def shown_rows(self) -> list[list[str]]:
        return [[shown(cell) for cell in row.values()] for row in self.rows]

    def holds_figures(self, column: str) -> bool:
        return all(_FIGURE.fullmatch(shown(row[column]) or "0") for row in self.rows)

    def without(self, columns: Collection[str]) -> Self:
        kept = [name for name in self.header if name not in columns]
        return replace(self, rows=[{name: row[name] for name in kept} for row in self.rows])

    def without_empty_columns(self) -> Self:
        return self.without([c for c in self.header if all(row[c] is None for row in self.rows)])

    def write_csv(self, path: Path) -> None:
        write_csv(path, self.header, (row.values() for row in self.rows))

    def latex(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return " & ".join(map(latex_text, cells)) + r" \\"

        alignment = "".join("r" if self.holds_figures(name) else "l" for name in self.header)
        lines = [
            f"% {self.caption}",
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(self.header),
            r"\midrule",
            *map(line, self.shown_rows()),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def markdown(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |"

        lines = [line(self.header), "|---" * len(self.header) + "|", *map(line, self.shown_rows())]
        return "\n".join([f"## {self.title}", "", *lines, "", self.caption, ""])


def shown(cell: Cell) -> str:
    if cell is None:
        return ""
    return f"{cell:.1f}" if isinstance(cell, float) else str(cell)


def span(interval: Sequence[float] | None) -> str | None:
    return " to ".join(f"{end:.1f}" for end in interval) if interval else None


def printable(text: str) -> str:
    """On one line, without the control characters and broken bytes that a file's name may hold."""
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # or two hyphens would join into a dash


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
