"""The model `auto-events`: each second's features to each class's probability. It is plain NumPy.

A state is a set of labels that hold together; background is the empty one. A linear classifier
scores the states from a second, the twelve before it and the one after it. So it also runs on
live streams.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from actionmill.models.auto import Floats, read_arrays, write_arrays
from actionmill.storage.paths import RunFolder

MOTION = (
    "motion"  # the pooling that says how much moves, and where; every encoder's windows have it
)
# The context: spans of seconds around the one that is judged. Each span's rows are averaged.
_SPANS = ((0, 0), (1, 1), (-1, -1), (-4, -2), (-12, -5))
_BEHIND, _AHEAD = 12, 1
SECONDS_TO_REPORT = _AHEAD + 0.5  # after a second is over, since its window reaches beyond it

Tables = Mapping[str, Floats]  # by `<encoder>/<pooling>`: (seconds, D)


def join_tables(tables: Tables) -> tuple[Floats, Floats]:
    """The encoders' features, and the description of the motion: both (seconds, D)."""
    is_motion = {name: name.endswith(f"/{MOTION}") for name in sorted(tables)}
    encoded = np.hstack([tables[name] for name in is_motion if not is_motion[name]])
    return encoded, next(tables[name] for name in is_motion if is_motion[name])


def with_context(rows: Floats) -> Floats:
    """(seconds, D) to (seconds, spans × D). Beyond the ends, the first and the last row repeat."""
    padded = np.pad(rows, ((_BEHIND, _AHEAD), (0, 0)), "edge")

    def mean(first: int, last: int) -> Floats:
        return np.mean(
            [padded[_BEHIND + shift :][: len(rows)] for shift in range(first, last + 1)], 0
        )

    return np.hstack([mean(*span) for span in _SPANS])


def smooth(probabilities: Floats, smoothing: float, before: Floats | None = None) -> Floats:
    """A moving average of (seconds, classes), in which the past has the weight `smoothing`."""
    smoothed, last = np.empty_like(probabilities), probabilities[0] if before is None else before
    for second, row in enumerate(probabilities):
        smoothed[second] = last = row + smoothing * (last - row)
    return smoothed


@dataclass(frozen=True)
class Projection:
    """Reduces the features to their principal components, beside the standardised motion."""

    mean: Floats
    axes: Floats  # (D, components)
    motion_mean: Floats
    motion_scale: Floats

    def __call__(self, tables: Tables) -> Floats:
        encoded, motion = join_tables(tables)
        parts = (encoded - self.mean) @ self.axes, (motion - self.motion_mean) / self.motion_scale
        return np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class StateClassifier:
    weight: Floats  # (spans × width, states)
    bias: Floats  # (states,)
    labels: Floats  # (states, classes): 1 where a state has a label

    def __call__(self, rows: Floats) -> Floats:
        """Successive projected rows to (seconds, classes), which need not sum to one."""
        logits = with_context(rows) @ self.weight + self.bias
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds @ self.labels / odds.sum(1, keepdims=True)


@dataclass(frozen=True)
class EventDetector:
    projection: Projection
    classifier: StateClassifier
    smoothing: float
    thresholds: Floats  # (classes,): the least probability of an event
    shortest: Floats  # (classes,): the least number of seconds of an event

    def probabilities(self, tables: Tables) -> Floats:
        """(seconds, classes) of a whole recording."""
        return smooth(self.classifier(self.projection(tables)), self.smoothing)

    def write(self, run: RunFolder) -> None:
        limits = {"thresholds": self.thresholds, "shortest": self.shortest}
        parts = vars(self.projection) | vars(self.classifier)
        write_arrays(run, {"smoothing": np.array([self.smoothing]), **limits, **parts})

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        arrays = read_arrays(run)
        projection = Projection(*map(arrays.pop, Projection.__annotations__))
        classifier = StateClassifier(*map(arrays.pop, StateClassifier.__annotations__))
        return cls(projection, classifier, float(arrays.pop("smoothing")[0]), **arrays)


class Tracker:
    """Gives `EventDetector.probabilities` of a stream, each second's once the next one is known."""

    def __init__(self, detector: EventDetector) -> None:
        self._detector = detector
        self._rows: deque[Floats] = deque(maxlen=_BEHIND + 1 + _AHEAD)
        self._last: Floats | None = None

    def push(self, second: Tables) -> Iterator[Floats]:
        self._rows.append(self._detector.projection(second)[0])
        if len(self._rows) > _AHEAD:
            yield self._judge(-1 - _AHEAD)

    def finish(self) -> Iterator[Floats]:
        if self._rows:
            yield self._judge(-1)

    def _judge(self, row: int) -> Floats:
        own = self._detector.classifier(np.array(self._rows))[[row]]
        self._last = smooth(own, self._detector.smoothing, self._last)[0]
        return self._last
