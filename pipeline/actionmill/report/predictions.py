"""An experiment's answers on its test clips, all splits together, and where they go wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from actionmill.evaluation import metrics
from actionmill.report.tables import Cell, Table
from actionmill.storage.files import read_csv

_PAIRS_SHOWN = 10
_MISTAKES_SHOWN, _CLOSE_CALLS_SHOWN = 8, 3
_SURE = 0.8


class Answer(NamedTuple):
    split: int
    clip: str
    label: int
    predicted: int
    probability: float
    source: str


@dataclass(frozen=True)
class Predictions:
    classes: Sequence[str]
    answers: Sequence[Answer]

    @classmethod
    def read(cls, path: Path, classes: Sequence[str]) -> Self:
        numbers = {name: number for number, name in enumerate(classes)}
        answers = [
            Answer(
                int(row["split"]),
                row["video"],
                numbers[row["label"]],
                numbers[row["predicted"]],
                float(row["probability"]),
                row["group"],
            )
            for row in read_csv(path)
        ]
        return cls(classes, answers)

    @cached_property
    def _predicted_and_labels(self) -> tuple[metrics.Labels, metrics.Labels]:
        predicted, labels = np.array([(each.predicted, each.label) for each in self.answers]).T
        return predicted, labels

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        return metrics.confusion(*self._predicted_and_labels, len(self.classes))

    @cached_property
    def errors(self) -> NDArray[np.int64]:
        """The confusion matrix without its diagonal."""
        return self.confusion - np.diag(self.confusion.diagonal())

    @cached_property
    def calibration(self) -> metrics.Calibration:
        right = np.equal(*self._predicted_and_labels)
        return metrics.calibration([each.probability for each in self.answers], right)

    def worth_watching(self) -> list[Answer]:
        """The most confident mistakes or, if there is none, the closest calls."""
        rising = sorted(self.answers, key=lambda each: each.probability)
        if wrong := [each for each in reversed(rising) if each.predicted != each.label]:
            return _one_per_source(wrong)[:_MISTAKES_SHOWN]
        return _one_per_source(a for a in rising if a.probability < _SURE)[:_CLOSE_CALLS_SHOWN]

    def confused_pairs(self) -> list[tuple[int, int]]:
        """Each true class and wrong answer that occurred, the most frequent first."""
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
        figures = metrics.per_class(*self._predicted_and_labels, len(self.classes))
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


def _one_per_source(answers: Iterable[Answer]) -> list[Answer]:
    """A source's other clips would show the same again."""
    by_source: dict[str, Answer] = {}
    for answer in answers:
        by_source.setdefault(answer.source, answer)
    return list(by_source.values())
