"""Joins the pathways' probabilities. Whatever is fitted is fitted on validation clips alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from actionmill.evaluation.scores import Fuse, Probabilities, Scores
from actionmill.settings import Fusion

# How strongly powers are drawn toward 1: a few validation clips must not swing them far.
_PRIOR_STRENGTH = 1.0
_WEIGHT_GRID = np.linspace(0, 1, 21)


class Fitted(NamedTuple):
    fuse: Fuse
    stream_weights: dict[str, float]
    temperature: float = 1


def fit_fusion(kind: Fusion, validation: Scores | None) -> Fitted:
    """With validation clips, the probabilities are also calibrated on them."""
    if kind == "fitted":
        assert validation
        powers = _fit_powers(validation.by_pathway(), validation.labels)
        weights = dict(zip(validation.pathways, powers.tolist(), strict=True))
        return Fitted(lambda scores: _product(scores.by_pathway(), powers), weights)
    fuse, weights, _ = _uncalibrated(kind, validation)
    if validation is None:
        return Fitted(fuse, weights)
    power = _fit_powers(fuse(validation)[None], validation.labels)  # the inverse temperature
    return Fitted(lambda scores: _product(fuse(scores)[None], power), weights, 1 / power.item())


def _uncalibrated(kind: Fusion, validation: Scores | None) -> Fitted:
    if kind == "average":
        return Fitted(Scores.fused, {})
    if kind == "max":
        return Fitted(lambda scores: _summing_to_one(scores.by_pathway().max(0)), {})
    assert validation
    if kind == "weighted":
        return _weighted(validation)
    from actionmill.evaluation.learned_fusion import LEARNERS  # scikit-learn is slow to import

    return Fitted(LEARNERS[kind](validation), {})


def _weighted(validation: Scores) -> Fitted:
    """The best share on a grid for the first pathway; of equally good ones, the nearest to half."""

    def mixed(scores: Scores, share: float) -> Probabilities:
        each = scores.by_pathway()
        return share * each[0] + (1 - share) * each[-1]

    def merit(share: float) -> tuple[int, float]:
        return (mixed(validation, share).argmax(1) == validation.labels).sum(), -abs(share - 0.5)

    best, names = round(max(_WEIGHT_GRID.tolist(), key=merit), 2), list(validation.pathways)
    return Fitted(lambda scores: mixed(scores, best), {names[0]: best, names[-1]: 1 - best})


def _fit_powers(parts: Probabilities, labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """The powers of (parts, videos, classes) whose product explains the labels best."""
    from scipy.optimize import minimize

    def cost(powers: NDArray[np.float64]) -> float:
        likelihoods = _product(parts, powers)[np.arange(len(labels)), labels].clip(1e-300)
        return float(_PRIOR_STRENGTH * np.sum((powers - 1) ** 2) - np.log(likelihoods).sum())

    return minimize(cost, np.ones(len(parts)), bounds=[(1e-3, None)] * len(parts)).x


def _product(parts: Probabilities, powers: NDArray[np.float64]) -> Probabilities:
    logs = np.tensordot(powers, np.log(parts.astype(np.float64).clip(1e-9)), 1)
    return _summing_to_one(np.exp(logs - logs.max(1, keepdims=True)))


def _summing_to_one(rows: Probabilities) -> Probabilities:
    return rows / rows.sum(1, keepdims=True)
