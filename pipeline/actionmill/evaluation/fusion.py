"""Weighs the pathways against each other, on validation clips alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from actionmill.evaluation.scores import Probabilities, Scores

# How strongly the weights are drawn toward 1: a few validation clips must not swing them far.
_PRIOR_STRENGTH = 1.0


def fit_weights(validation: Scores) -> dict[str, float]:
    """The powers of the pathways' probabilities whose product explains the labels best."""
    logs, rows = _logs(validation), np.arange(len(validation.labels))

    def cost(weights: NDArray[np.float64]) -> float:
        likelihood = log_softmax(logs @ weights, axis=1)[rows, validation.labels].sum()
        return float(_PRIOR_STRENGTH * np.sum((weights - 1) ** 2) - likelihood)

    count = len(validation.pathways)
    best = minimize(cost, np.ones(count), bounds=[(1e-3, None)] * count).x
    return dict(zip(validation.pathways, best.tolist(), strict=True))


def weighted_product(scores: Scores, weights: dict[str, float]) -> Probabilities:
    return softmax(_logs(scores) @ [weights[name] for name in scores.pathways], axis=1)


def _logs(scores: Scores) -> NDArray[np.float64]:
    """(videos, classes, pathways)."""
    stacked = np.stack([scores.of(name) for name in scores.pathways], axis=-1)
    return np.log(stacked.astype(np.float64).clip(1e-9))
