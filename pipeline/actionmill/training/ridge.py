"""Ridge classifiers in which every class counts the same, for many penalties at once."""

from collections.abc import Sequence

import numpy as np

from actionmill.models.auto import Floats
from actionmill.training.folds import Integers


def balanced_weights(labels: Integers) -> Floats:
    """Weights (N,) with a mean of 1, whose sum is the same for each class."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def fit_ridge(
    features: Floats, labels: Integers, classes: int, penalties: Sequence[float]
) -> tuple[Floats, Floats]:
    """Regresses one-hot labels on standardised features (N, D). A penalty is per feature.

    Returns a centre (D,) and weights (penalties, D, classes). The scores of a clip are
    `(clip - centre) @ weights`.
    """
    count, width = features.shape
    weights = balanced_weights(labels)
    centre = weights @ features / count
    rows = (features - centre) * np.sqrt(weights)[:, None]
    targets = np.eye(classes)[labels] * np.sqrt(weights)[:, None]
    # One decomposition, of the smaller of the two Gram matrices, serves every penalty.
    few_clips = count < width
    values, vectors = np.linalg.eigh(rows @ rows.T if few_clips else rows.T @ rows)
    projected = vectors.T @ (targets if few_clips else rows.T @ targets)
    shrunk = projected / (values + width * np.array(penalties)[:, None])[..., None]
    return centre, rows.T @ (vectors @ shrunk) if few_clips else vectors @ shrunk


def score_out_of_fold(
    features: Floats, labels: Integers, classes: int, penalties: Sequence[float], draws: Integers
) -> Floats:
    """Each clip's scores from the other folds: (penalties, draws, N, classes).

    `draws` (draws, N) holds each clip's fold in each repetition of the cross-validation.
    """
    scores = np.zeros((len(penalties), *draws.shape, classes), np.float32)
    for draw, folds in enumerate(draws):
        for fold in np.unique(folds):
            held = folds == fold
            centre, weights = fit_ridge(features[~held], labels[~held], classes, penalties)
            scores[:, draw, held] = (features[held] - centre) @ weights
    return scores
