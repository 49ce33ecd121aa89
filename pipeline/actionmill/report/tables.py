"""A table of figures, and its forms as text. Users' names stay text in each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

Cell = str | float | int | None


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

    def markdown(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |"

        lines = [line(self.header), "|---" * len(self.header) + "|", *map(line, self.shown_rows())]
        return "\n".join([f"## {self.title}", "", *lines, "", self.caption, ""])


def shown(cell: Cell) -> str:
    if cell is None:
        return ""
    return f"{cell:.1f}" if isinstance(cell, float) else str(cell)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
