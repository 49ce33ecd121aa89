"""How `auto`'s accuracy grows with the number of sources that it is trained on."""

from typing import NamedTuple

import numpy as np

from actionmill.models.auto import Floats
from actionmill.training.folds import Integers, random_folds
from actionmill.training.ridge import PENALTY, fit_ridge

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_ENOUGH_PREDICTIONS, _MOST_REPEATS = 2000, 4


class LearningCurve(NamedTuple):
    sources: Floats  # (points,): how many were trained on, on average
    overall: Floats  # (points,): percent of the held-out clips
    by_class: Floats  # (points, classes); NaN for a class without clips


def learning_curve(
    features: Floats, labels: Integers, groups: Integers, sources: Integers, classes: int
) -> LearningCurve:
    """Cross-validates one ridge classifier on standardised features (N, D) of the training clips.

    A fold holds whole `groups`. The training part is thinned by whole `sources`, evenly by class.
    """
    rng, sizes = np.random.default_rng(0), []
    right, tested = np.zeros((len(_SHARES), classes)), np.zeros(classes)
    for _ in range(_MOST_REPEATS):
        folds, turn = random_folds(groups, labels, rng), _turn_of_each(sources, labels, rng)
        for held in (folds == fold for fold in np.unique(folds)):
            if tested.sum() >= _ENOUGH_PREDICTIONS or held.all():
                break
            parts = [~held & (turn < share) for share in _SHARES]
            parts = [part if part.any() else ~held for part in parts]
            for point, part in enumerate(parts):
                centre, weights = fit_ridge(features[part], labels[part], classes, PENALTY)
                hits = ((features[held] - centre) @ weights).argmax(1) == labels[held]
                right[point] += np.bincount(labels[held], hits, classes)
            tested += np.bincount(labels[held], minlength=classes)
            sizes.append([len(np.unique(sources[part])) for part in parts])
    by_class = 100 * right / np.where(tested, tested, np.nan)
    return LearningCurve(np.mean(sizes, 0), 100 * right.sum(1) / tested.sum(), by_class)


def _turn_of_each(sources: Integers, labels: Integers, rng: np.random.Generator) -> Floats:
    """For each clip, from 0 to 1: how early its source is added, among those of its class."""
    _, first, source_of = np.unique(sources, return_index=True, return_inverse=True)
    turns = np.zeros(len(first))
    for label in np.unique(labels[first]):
        own = np.flatnonzero(labels[first] == label)
        turns[own] = rng.permutation(len(own)) / len(own)
    return turns[source_of]
