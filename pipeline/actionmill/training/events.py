"""Fits `auto-events`. Smoothing, thresholds and least durations are chosen out of fold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from actionmill.datasets.recordings import Event, Recording, fold_of_each
from actionmill.evaluation import events
from actionmill.models.auto import Floats
from actionmill.models.auto_events import (
    EventDetector,
    Projection,
    StateClassifier,
    Tables,
    join_tables,
    smooth,
    with_context,
)

State = frozenset[str]

_COMPONENTS, _MOST_ROWS_FOR_COMPONENTS = 192, 5000
_INVERSE_PENALTY = 0.01
_MOST_SECONDS_PER_STATE = 5000  # more of one, usually of the background, add only time
_LEAST_SECONDS_OF_AN_OVERLAP = 10
_FOLDS, _FEWEST_SOURCES_FOR_FOLDS = 5, 3
_SMOOTHINGS = (0, 0.3, 0.5)
_LIMITS = list(product((0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.85, 0.1), (2, 1, 3, 5)))  # the usual first
_EVENTS_TO_BE_TRUSTED = 10  # a class with fewer leans more on what suits all classes


def fit_detector(features: Mapping[Recording, Tables], classes: Sequence[str]) -> EventDetector:
    recordings = list(features)
    projection = _fit_projection(list(features.values()))  # it uses no labels
    rows = [projection(each) for each in features.values()]
    states = _states_by_second(recordings, list(map(len, rows)))
    context = np.concatenate(list(map(with_context, rows)))
    ends = np.cumsum(list(map(len, rows)))[:-1]

    folds, out_of_fold = _fold_by_second(recordings, rows), np.zeros((len(states), len(classes)))
    for held in (folds == fold for fold in np.unique(folds)):
        if not held.all():
            classifier = _fit_classifier(context[~held], states[~held], classes)
            out_of_fold[held] = np.concatenate(list(map(classifier, rows)))[held]
    truth, predicted = [each.events for each in recordings], np.split(out_of_fold, ends)
    choices = {
        smoothing: _choose_limits(truth, [smooth(each, smoothing) for each in predicted], classes)
        for smoothing in _SMOOTHINGS
    }
    smoothing = max(choices, key=lambda each: choices[each][0])
    thresholds, shortest = choices[smoothing][1].T
    classifier = _fit_classifier(context, states, classes)
    return EventDetector(projection, classifier, smoothing, thresholds, shortest)


def _fit_projection(recordings: Sequence[Tables]) -> Projection:
    encoded, motion = [], []
    step = (
        1 + sum(len(next(iter(each.values()))) for each in recordings) // _MOST_ROWS_FOR_COMPONENTS
    )
    for own, moves in map(join_tables, recordings):
        is_new = np.r_[True, np.diff(own, axis=0).any(1)]  # a still scene repeats its row
        encoded.append(own[is_new][:: 1 + int(step * is_new.mean())])
        motion.append(moves)
    sample, moves = np.concatenate(encoded), np.concatenate(motion)
    mean, scale = sample.mean(0), _spread(sample)
    _, values, axes = randomized_svd((sample - mean) / scale, _COMPONENTS, random_state=0)
    # Halfway to whitening: the small components count more, but their noise is not blown up.
    deviations = np.maximum(values / np.sqrt(len(sample)), 1e-3)
    divisors = np.sqrt(deviations * deviations.mean())
    return Projection(mean, axes.T / scale[:, None] / divisors, moves.mean(0), _spread(moves))


def _spread(rows: Floats) -> Floats:
    """The floor keeps a feature that hardly varies in training from swamping the rest later."""
    return np.maximum(rows.std(0), 0.05 * rows.std(0).mean() or 1)


def _states_by_second(
    recordings: Sequence[Recording], lengths: Sequence[int]
) -> np.typing.NDArray[np.object_]:
    """The labels that hold in each second, all recordings one after another."""
    started: list[list[str]] = []  # in the order in which their events began
    for recording, length in zip(recordings, lengths, strict=True):
        own: list[list[str]] = [[] for _ in range(length)]
        for event in recording.events:
            middle = min(int((event.start + event.end) / 2), length - 1)
            for labels in own[round(event.start) : round(event.end)] or [own[middle]]:
                labels.append(event.label)
        started += own
    seconds = Counter(map(State, started))
    alone = {label for state in seconds if len(state) == 1 for label in state}

    def state_of(labels: list[str]) -> State:
        # A brief overlap is mostly a careless boundary, and goes to the later event.
        is_brief = seconds[State(labels)] < _LEAST_SECONDS_OF_AN_OVERLAP
        return State(labels[-1:] if is_brief and alone.issuperset(labels) else labels)

    return np.array(list(map(state_of, started)), object)


def _fold_by_second(
    recordings: Sequence[Recording], rows: Sequence[Floats]
) -> np.typing.NDArray[np.intp]:
    if len({each.source for each in recordings}) >= _FEWEST_SOURCES_FOR_FOLDS:
        return np.repeat(fold_of_each(recordings, _FOLDS), list(map(len, rows)))
    return np.concatenate([np.arange(len(each)) * _FOLDS // len(each) for each in rows])


def _fit_classifier(
    context: Floats, states: np.typing.NDArray[np.object_], classes: Sequence[str]
) -> StateClassifier:
    known = sorted(set(states), key=sorted)
    labels = np.array([[label in state for label in classes] for state in known], np.float32)
    weight, bias = (
        np.zeros((context.shape[1], len(known)), np.float32),
        np.zeros(len(known), np.float32),
    )
    if len(known) > 1:
        numbers = np.array(list(map({state: n for n, state in enumerate(known)}.get, states)))
        counts = np.bincount(numbers)
        share = np.minimum(1, _MOST_SECONDS_PER_STATE / counts)[numbers]
        kept = np.random.default_rng(0).random(len(numbers)) < share
        # Rare states count more, but only halfway to equal, or they would raise many false alarms.
        importance = (counts[numbers] ** -0.5 / share)[kept]
        fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000, tol=1e-3)
        # NumPy and SciPy each have a pool of BLAS threads, and the two take turns at spinning.
        with threadpool_limits(1, "blas"):
            fitted.fit(context[kept], numbers[kept], importance / importance.mean())
        # With two states there is one row: the second against the first.
        weight[:, -len(fitted.coef_) :], bias[-len(fitted.coef_) :] = (
            fitted.coef_.T,
            fitted.intercept_,
        )
    return StateClassifier(weight, bias, labels)


def _choose_limits(
    truth: events.Timelines, probabilities: Sequence[Floats], classes: Sequence[str]
) -> tuple[float, Floats]:
    """The merit of the best choice, and each class's threshold and least duration in it."""
    merits, counts = np.zeros((len(classes), len(_LIMITS))), np.zeros(len(classes))
    for number, label in enumerate(classes):
        true = events.of_class(truth, label)
        counts[number] = sum(map(len, true))
        for column, limits in enumerate(_LIMITS if counts[number] else ()):
            found = [events.spans_above(each[:, number], *limits, label) for each in probabilities]
            merits[number, column] = _merit(true, found)
    trust = (counts / (counts + _EVENTS_TO_BE_TRUSTED))[:, None]
    blended = trust * merits + (1 - trust) * np.average(merits, axis=0, weights=counts)
    return float(blended.max(1).mean()), np.array(_LIMITS)[blended.argmax(1)]


def _merit(truth: events.Timelines, found: Sequence[Sequence[Event]]) -> float:
    """Average precision rewards exact times, but ignores weak false alarms. F1 counts them all."""
    outcome = events.compare(truth, found)
    recall, precision = outcome.recall or 0, outcome.precision or 0
    return events.average_precision(truth, found) + 2 * recall * precision / (
        recall + precision or 1
    )
