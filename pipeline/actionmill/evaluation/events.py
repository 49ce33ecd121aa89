"""Scores for events in recordings. Each function takes one list of events for each recording."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.recordings import Event
from actionmill.models.auto import Floats

Timelines = Sequence[Sequence[Event]]

OVERLAPS = (0.1, 0.2, 0.3, 0.4, 0.5)
_OVERLAP_TO_BE_FOUND = OVERLAPS[0]
_STEPS_PER_SECOND = 10  # of the frame accuracy


def temporal_iou(first: Sequence[Event], second: Sequence[Event]) -> NDArray[np.float64]:
    """(first, second): the time that two events share, over the time that either covers."""
    one, other = (np.array([e[:2] for e in each], float).reshape(-1, 2) for each in (first, second))
    shared = np.minimum.outer(one[:, 1], other[:, 1]) - np.maximum.outer(one[:, 0], other[:, 0])
    shared = shared.clip(0)
    return shared / (np.diff(one) + np.diff(other).T - shared)


def of_class(timelines: Timelines, label: str) -> Timelines:
    return [[event for event in each if event.label == label] for each in timelines]


def average_precision(truth: Timelines, found: Timelines) -> float:
    """Of one class, in percent: ActivityNet's definition, averaged over `OVERLAPS`."""
    scores, hits = [], []
    for true, predicted in zip(truth, found, strict=True):
        ranked = sorted(predicted, key=lambda event: -event.probability)
        is_free = np.ones((len(OVERLAPS), len(true)), bool)
        for event, overlaps in zip(ranked, temporal_iou(ranked, true), strict=True):
            # At each threshold, it takes the true event that it fits best among those left.
            fits = np.where(is_free & (overlaps >= np.array(OVERLAPS)[:, None]), overlaps, 0)
            is_hit = fits.any(1)
            if is_hit.any():
                is_free[is_hit, fits.argmax(1)[is_hit]] = False
            scores.append(event.probability)
            hits.append(is_hit)
    if not hits:
        return 0
    in_order = np.array(hits)[np.argsort(-np.array(scores), kind="stable")]
    precision = in_order.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
    best_later = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float((best_later * in_order).sum(0).mean()) / sum(map(len, truth))


def mean_average_precision(truth: Timelines, found: Timelines) -> float | None:
    """Over the classes that have true events; None if there is none."""
    labels = sorted({event.label for each in truth for event in each})
    each = [average_precision(of_class(truth, c), of_class(found, c)) for c in labels]
    return float(np.mean(each)) if each else None


class Outcome(NamedTuple):
    """Of one class. Events are given with the number of their recording."""

    detected: list[tuple[int, Event, Event]]  # a true event, and the first prediction on it
    missed: list[tuple[int, Event]]
    false_alarms: list[tuple[int, Event]]
    predicted: int

    @property
    def recall(self) -> float | None:
        count = len(self.detected) + len(self.missed)
        return 100 * len(self.detected) / count if count else None

    @property
    def precision(self) -> float | None:
        return 100 - 100 * len(self.false_alarms) / self.predicted if self.predicted else None


def compare(truth: Timelines, found: Timelines) -> Outcome:
    """A true event is detected at a temporal IoU of 0.1. A false alarm touches no true event."""
    detected, missed, false_alarms = [], [], []
    for number, (true, predicted) in enumerate(zip(truth, found, strict=True)):
        overlaps = temporal_iou(true, predicted)
        for event, row in zip(true, overlaps, strict=True):
            if (row >= _OVERLAP_TO_BE_FOUND).any():
                first = min(compress(predicted, row))
                detected.append((number, event, first))
            else:
                missed.append((number, event))
        false_alarms += [(number, each) for each in compress(predicted, overlaps.sum(0) == 0)]
    return Outcome(detected, missed, false_alarms, sum(map(len, found)))


def frame_accuracy(truth: Timelines, answers: Sequence[Sequence[str]]) -> float | None:
    """The percentage of the labelled time at which each second's answer is a true label."""
    right = labelled = 0
    for events, by_second in zip(truth, answers, strict=True):
        steps = round(max((event.end for event in events), default=0) * _STEPS_PER_SECOND)
        seconds = np.minimum(np.arange(steps) // _STEPS_PER_SECOND, len(by_second) - 1)
        answered = np.array(by_second, object)[seconds]
        is_labelled, is_right = np.zeros((2, steps), bool)
        for event in events:
            span = slice(*(round(time * _STEPS_PER_SECOND) for time in event[:2]))
            is_labelled[span] = True
            is_right[span] |= answered[span] == event.label
        right, labelled = right + int(is_right.sum()), labelled + int(is_labelled.sum())
    return 100 * right / labelled if labelled else None


def spans_above(
    probabilities: Floats, threshold: float, shortest: float, label: str
) -> list[Event]:
    """One class's events, from its probability in each second."""
    edges = np.flatnonzero(np.diff(np.r_[False, probabilities >= threshold, False]))
    return [
        Event(float(start), float(end), label, float(probabilities[start:end].mean()))
        for start, end in edges.reshape(-1, 2)
        if end - start >= shortest
    ]
