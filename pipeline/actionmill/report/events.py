"""The figures of an `auto-events` report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np

from actionmill.datasets.recordings import Event, Recording
from actionmill.evaluation import events
from actionmill.evaluation.metrics import Calibration, calibration
from actionmill.models.auto import Floats
from actionmill.models.auto_events import SECONDS_TO_REPORT, EventDetector

MISSED, FALSE_ALARM = "missed", "false alarm"
_CURVE_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_RESAMPLES = 200


@dataclass(frozen=True)
class Tested:
    """One test recording, and what the detector that never saw it makes of it."""

    recording: Recording
    seconds: float
    split: int
    classes: Sequence[str]
    detector: EventDetector
    probabilities: Floats  # (seconds, classes)

    def events_of(self, number: int, threshold: float | None = None) -> list[Event]:
        limits = threshold or self.detector.thresholds[number], self.detector.shortest[number]
        spans = events.spans_above(self.probabilities[:, number], *limits, self.classes[number])
        last = len(self.probabilities)  # that second lasts to the video's end
        return [e._replace(end=round(self.seconds, 3)) if e.end == last else e for e in spans]

    @cached_property
    def found(self) -> list[Event]:
        return sorted(each for n in range(len(self.classes)) for each in self.events_of(n))

    @cached_property
    def answers(self) -> tuple[list[str], Floats]:
        """Each second's most probable class, empty for background, and its probability."""
        with_background = np.c_[self.probabilities, 1 - self.probabilities.sum(1)]
        names = [*self.classes, ""]
        return [names[n] for n in with_background.argmax(1)], with_background.max(1).clip(0, 1)


def event_scores(tested: Sequence[Tested]) -> dict[str, Any]:
    """The report's `events`. All but the first few figures are given by class."""
    truth, found = [each.recording.events for each in tested], [each.found for each in tested]
    hours = sum(each.seconds for each in tested) / 3600
    by_class = {label: _of_class(tested, n, hours) for n, label in enumerate(tested[0].classes)}
    figures = next(iter(by_class.values()))
    return {
        "map": events.mean_average_precision(truth, found),
        "map_interval": _map_interval(tested),
        "frame_accuracy": events.frame_accuracy(truth, [each.answers[0] for each in tested]),
        "hours": hours,
        **{name: {label: own[name] for label, own in by_class.items()} for name in figures},
    }


def _of_class(tested: Sequence[Tested], number: int, hours: float) -> dict[str, Any]:
    label = tested[0].classes[number]
    truth = events.of_class([each.recording.events for each in tested], label)
    found = events.of_class([each.found for each in tested], label)
    outcome, count = events.compare(truth, found), sum(map(len, truth))
    delays = [
        first.start + tested[row].detector.shortest[number] + SECONDS_TO_REPORT - true.start
        for row, true, first in outcome.detected
    ]
    curve = []
    for threshold in _CURVE_THRESHOLDS:
        point = events.compare(truth, [each.events_of(number, threshold) for each in tested])
        curve.append([threshold, point.recall, len(point.false_alarms) / hours])
    return {
        "count": count,
        "found": len(outcome.detected),
        "average_precision": events.average_precision(truth, found) if count else None,
        "recall": outcome.recall,
        "precision": outcome.precision,
        "false_alarms_per_hour": len(outcome.false_alarms) / hours,
        "delay_seconds": float(median(delays)) if delays else None,
        "threshold_curve": curve,
    }


def _map_interval(tested: Sequence[Tested]) -> list[float] | None:
    """The 95% percentile bootstrap interval, drawing whole sources."""
    sources = sorted({each.recording.source for each in tested})
    members = [[each for each in tested if each.recording.source == name] for name in sources]
    rng, figures = np.random.default_rng(0), []
    for _ in range(_RESAMPLES if len(sources) > 2 else 0):
        drawn = [each for n in rng.integers(len(sources), size=len(sources)) for each in members[n]]
        truth, found = [each.recording.events for each in drawn], [each.found for each in drawn]
        figures.append(events.mean_average_precision(truth, found))
    known = [each for each in figures if each is not None]
    return np.percentile(known, [2.5, 97.5]).tolist() if known else None


def mistakes(tested: Sequence[Tested]) -> list[dict[str, Any]]:
    """The missed events and the false alarms."""
    rows = []
    for label in tested[0].classes:
        truth = events.of_class([each.recording.events for each in tested], label)
        outcome = events.compare(truth, events.of_class([each.found for each in tested], label))
        for kind, each in {MISSED: outcome.missed, FALSE_ALARM: outcome.false_alarms}.items():
            rows += [
                {"kind": kind, "video": tested[row].recording.video, **event._asdict()}
                | ({"probability": None} if kind == MISSED else {})
                for row, event in each
            ]
    return rows


def calibration_by_second(tested: Sequence[Tested]) -> Calibration:
    confidence, right = [], []
    for each in tested:
        true: list[set[str]] = [set() for _ in each.probabilities]
        for event in each.recording.events:
            for labels in true[round(event.start) : round(event.end)]:
                labels.add(event.label)
        answers, sureness = each.answers
        confidence += sureness.tolist()
        right += [answer in (labels or {""}) for answer, labels in zip(answers, true, strict=True)]
    return calibration(confidence, right)
