"""What a model says about one clip, and how thresholds choose its label."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

from actionmill.evaluation.metrics import MULTI_LABEL_THRESHOLD
from actionmill.inference.timeline import UNKNOWN

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Prediction:
    probabilities: dict[str, float]  # of every class, the most probable first
    is_unknown: bool = False  # whether the clip is unlike all that the model was trained on
    error: str | None = None  # from `predict_many`: why the video could not be read
    thresholds: Mapping[str, float] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The most probable class, unless thresholds were given.

        Then a class that reaches its own threshold comes first, and one below it is passed over.
        """
        if self.error or self.is_unknown:
            return UNREADABLE if self.error else UNKNOWN
        reached = [label for label in self.labels if label in self.thresholds]
        without_one = (label for label in self.probabilities if label not in self.thresholds)
        return next(chain(reached, without_one), UNKNOWN)

    @property
    def probability(self) -> float:
        """Of `label` or, if that is unknown, of the most probable class."""
        return self.probabilities.get(self.label, max(self.probabilities.values(), default=0))

    @property
    def labels(self) -> list[str]:
        """The classes that reach their threshold, by default one half. There may be none."""
        return [
            label
            for label, probability in self.probabilities.items()
            if probability >= self.thresholds.get(label, MULTI_LABEL_THRESHOLD)
        ]

    def top(self, count: int) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]
