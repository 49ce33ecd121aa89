"""An experiment's predictions on the test clips of all splits, and its mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from actionmill.evaluation import metrics
from actionmill.report.tables import Cell, Table
from actionmill.storage.files import read_csv

_PAIRS_SHOWN = 10
_MISTAKES_SHOWN, _CLOSE_CALLS_SHOWN = 8, 3
_CONFIDENT = 0.8


class ClipPrediction(NamedTuple):
    split: int
    clip: str
    label: int
    predicted: int
    probability: float
    source: str


def read_predictions(path: Path) -> pd.DataFrame:
    """Reads predictions.csv. Names stay strings, even NA, 007 or one that is not valid UTF-8."""
    table = pd.DataFrame(read_csv(path), dtype=object).astype({"split": int, "probability": float})
    return table.rename(columns={"video": "clip", "group": "source"})


@dataclass(frozen=True)
class Predictions:
    classes: Sequence[str]
    table: pd.DataFrame  # a row per test clip and split, with the columns of `ClipPrediction`

    @classmethod
    def read(cls, path: Path, classes: Sequence[str]) -> Self:
        table, numbers = read_predictions(path), {name: n for n, name in enumerate(classes)}
        table[["label", "predicted"]] = table[["label", "predicted"]].map(numbers.__getitem__)
        return cls(classes, table)

    @property
    def _predicted_and_labels(self) -> tuple[metrics.Labels, metrics.Labels]:
        return self.table["predicted"].to_numpy(), self.table["label"].to_numpy()

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        return metrics.confusion(*self._predicted_and_labels, len(self.classes))

    @cached_property
    def errors(self) -> NDArray[np.int64]:
        """The confusion matrix without its diagonal."""
        return self.confusion - np.diag(self.confusion.diagonal())

    @cached_property
    def calibration(self) -> metrics.Calibration:
        return metrics.calibration(self.table["probability"], np.equal(*self._predicted_and_labels))

    def select_examples(self) -> list[ClipPrediction]:
        """The most confident mistakes or, without any, the closest calls; one per source."""
        rising = self.table.sort_values("probability", kind="stable")
        rows, count = rising[rising["predicted"] != rising["label"]][::-1], _MISTAKES_SHOWN
        if rows.empty:
            rows, count = rising[rising["probability"] < _CONFIDENT], _CLOSE_CALLS_SHOWN
        chosen = rows.drop_duplicates("source").head(count)
        return [ClipPrediction(*row) for row in chosen.itertuples(index=False)]

    def confused_pairs(self) -> list[tuple[int, int]]:
        """Each (true class, wrong prediction) that occurred, the most frequent first."""
        pairs = [(label, predicted) for label, predicted in np.argwhere(self.errors).tolist()]
        return sorted(pairs, key=lambda pair: -self.errors[pair])

    def pairs_table(self) -> Table:
        rows: list[dict[str, Cell]] = [
            {
                "Class": self.classes[label],
                "Taken for": self.classes[predicted],
                "Clips": int(self.errors[label, predicted]),
                "% of class": 100 * self.errors[label, predicted] / self.confusion[label].sum(),
            }
            for label, predicted in self.confused_pairs()[:_PAIRS_SHOWN]
        ]
        return Table("pairs", "Most confused pairs", "", rows)

    def class_table(self) -> Table:
        by_class = metrics.per_class(*self._predicted_and_labels, len(self.classes))
        # Without rounding, 23 of 80 is 28.7499... and would be shown as 28.7.
        figures = {name: values.round(9) for name, values in by_class.items()}
        tested, guessed = self.confusion.sum(1).tolist(), self.confusion.sum(0).tolist()
        rows: list[dict[str, Cell]] = [
            {
                "Class": self.classes[label],
                "Clips": tested[label],
                "Recall": figures["recall"][label] if tested[label] else None,
                "Precision": figures["precision"][label] if guessed[label] else None,
                "F1": figures["f1"][label] if tested[label] or guessed[label] else None,
                "Most often taken for": self._usual_mistake(label),
            }
            for label in figures["f1"].argsort(kind="stable").tolist()
        ]
        caption = "Percent, the weakest first. Choose a heading to sort by it."
        return Table("classes", "Each class", caption, rows)

    def _usual_mistake(self, label: int) -> str | None:
        row = self.errors[label]
        return f"{self.classes[row.argmax()]} ({row.max()})" if row.any() else None
