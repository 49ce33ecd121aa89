"""Ridge classifiers in which every class counts the same."""

import numpy as np

from actionmill.evaluation.metrics import clip_weights
from actionmill.models.auto import Floats
from actionmill.training.folds import Integers

PENALTY = 0.1  # choosing one for each head did no better in nested cross-validation


def fit_ridge(
    features: Floats, labels: Integers, classes: int, penalty: float
) -> tuple[Floats, Floats]:
    """Regresses one-hot labels on standardised features (N, D). The penalty is per feature.

    Returns a centre (D,) and weights (D, classes). A clip's scores are `(clip - centre) @ weights`.
    """
    count, width = features.shape
    weights = clip_weights(labels, balance=True)
    centre = weights @ features / count
    rows = (features - centre) * np.sqrt(weights)[:, None]
    targets = np.eye(classes)[labels] * np.sqrt(weights)[:, None]
    ridge = width * penalty * np.eye(min(count, width))
    if count < width:  # the same solution, from the smaller of the two Gram matrices
        return centre, rows.T @ np.linalg.solve(rows @ rows.T + ridge, targets)
    return centre, np.linalg.solve(rows.T @ rows + ridge, rows.T @ targets)


def score_out_of_fold(
    features: Floats, labels: Integers, classes: int, penalty: float, repeats: Integers
) -> Floats:
    """Each clip's scores from the other folds: (repeats, N, classes).

    `repeats` (repeats, N) holds each clip's fold in each repetition of the cross-validation.
    """
    scores = np.zeros((*repeats.shape, classes), np.float32)
    for repeat, folds in enumerate(repeats):
        for fold in np.unique(folds):
            held = folds == fold
            centre, weights = fit_ridge(features[~held], labels[~held], classes, penalty)
            scores[repeat, held] = (features[held] - centre) @ weights
    return scores


def score_leaving_one_out(
    features: Floats, labels: Integers, classes: int, penalty: float
) -> Floats:
    """Each clip's scores (N, classes) from all other clips, in closed form."""
    count, width = features.shape
    targets = np.eye(classes)[labels] - 1 / classes
    ridge = width * penalty * np.eye(min(count, width))
    if count < width:
        inverse = np.linalg.inv(features @ features.T + ridge)
        return targets - inverse @ targets / inverse.diagonal()[:, None]
    solved = features @ np.linalg.inv(features.T @ features + ridge)
    leverage = (solved * features).sum(1, keepdims=True)
    return (solved @ (features.T @ targets) - leverage * targets) / (1 - leverage)
