"""The tables and figures that compare experiments, for a study's page and for the overview."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from actionmill.report import figures
from actionmill.report.comparison import Experiment, compare, pair_with_first
from actionmill.report.drawing import Drawing
from actionmill.report.exports import Exports
from actionmill.report.paper_table import paper_table
from actionmill.report.study import study_tables, summarise_experiment
from actionmill.report.tables import Table
from actionmill.storage.files import write_text

_NOT_IN_OVERVIEW = ("Dataset", "Precision", "Recall", "Each pathway")


class SideBySide(NamedTuple):
    experiments: list[str]  # those of the first table's rows
    tables: list[Table]
    figures: dict[str, Drawing]
    latex: str  # the results, for a paper

    @classmethod
    def of_study(cls, summary: Mapping[str, Any]) -> Self:
        rows = summary["rows"]
        drawings = {"top1": figures.ranking(rows), "cost": figures.cost(rows)}
        if rows[0]["swept"]:
            drawings["sweep"] = figures.sweep(rows)
        names, latex = (
            [row["experiment"] for row in rows],
            paper_table(rows, summary.get("columns", ())),
        )
        return cls(names, list(study_tables(summary)), drawings, latex)

    @classmethod
    def ranked(cls, experiments: Iterable[Experiment]) -> Self:
        """Sorts by top-1 and tests the best against each other experiment.

        Correcting for all pairs would hide real differences.
        """
        ranked = sorted(experiments, key=lambda experiment: -experiment.reports[0]["top1"])
        rows = [summarise_experiment(experiment, None) for experiment in ranked]
        pairs = [(other, best) for best, other in pair_with_first(ranked)]
        whole = cls.of_study({"rows": rows, "comparisons": compare(pairs)})
        return whole._replace(tables=[table.without(_NOT_IN_OVERVIEW) for table in whole.tables])

    def export(self, exports: Exports) -> None:
        for table in self.tables:
            csv, latex = exports.table(table.name)
            table.write_csv(csv)
            write_text(
                latex,
                self.latex if table.name == "results" else table.without_empty_columns().latex(),
            )
        for name, drawing in self.figures.items():
            write_text(exports.figure(name), drawing.svg)
