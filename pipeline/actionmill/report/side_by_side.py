"""The tables and figures that compare experiments, for a study's page and for the overview."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from actionmill.report import figures
from actionmill.report.comparison import Contender, against_first, compare
from actionmill.report.drawing import Drawing
from actionmill.report.exports import Exports
from actionmill.report.study import row_of, study_tables
from actionmill.report.tables import Table
from actionmill.storage.files import write_text

_NOT_IN_OVERVIEW = ("Dataset", "Precision", "Recall", "Each pathway")


class SideBySide(NamedTuple):
    experiments: list[str]  # those of the first table's rows
    tables: list[Table]
    figures: dict[str, Drawing]

    @classmethod
    def of_study(cls, summary: Mapping[str, Any]) -> Self:
        rows = summary["rows"]
        drawings = {"top1": figures.ranking(rows), "cost": figures.cost(rows)}
        return cls([row["experiment"] for row in rows], list(study_tables(summary)), drawings)

    @classmethod
    def ranked(cls, contenders: Iterable[Contender]) -> Self:
        """The best first, and tested against each other one: all pairs would drown a real lead."""
        ranked = sorted(contenders, key=lambda contender: -contender.reports[0]["top1"])
        rows = [row_of(contender, None) for contender in ranked]
        pairs = [(other, best) for best, other in against_first(ranked)]
        whole = cls.of_study({"rows": rows, "comparisons": compare(pairs)})
        return whole._replace(tables=[table.without(_NOT_IN_OVERVIEW) for table in whole.tables])

    def export(self, exports: Exports) -> None:
        for table in self.tables:
            csv, latex = exports.table(table.name)
            table.write_csv(csv)
            write_text(latex, table.without_empty_columns().latex())
        for name, drawing in self.figures.items():
            write_text(exports.figure(name), drawing.svg)
