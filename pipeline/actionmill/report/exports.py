"""The paths of a study's exported tables (CSV, LaTeX) and figures (SVG)."""

from dataclasses import dataclass
from pathlib import Path

_TABLES = ("results", "comparisons", "claims")
_FIGURES = ("top1", "cost", "sweep")


@dataclass(frozen=True)
class Exports:
    folder: Path

    def table(self, name: str) -> tuple[Path, Path]:
        return self.folder / f"{name}.csv", self.folder / f"{name}.tex"

    def figure(self, name: str) -> Path:
        return self.folder / f"{name}.svg"

    @property
    def all(self) -> list[Path]:
        """Every file that a study may have."""
        tables = [path for name in _TABLES for path in self.table(name)]
        return [*tables, *map(self.figure, _FIGURES)]
