"""Late fusion of the pathways' probabilities, fitted and calibrated on held-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import Fusion
from actionmill.evaluation.metrics import clip_weights
from actionmill.evaluation.scores import Probabilities, Scores

# An L2 penalty that keeps the powers near 1 when there are few validation clips.
_PRIOR_STRENGTH = 1.0
_WEIGHT_GRID = np.linspace(0, 1, 21)
PRODUCTS = ("fitted", "cross-validated")


@dataclass(frozen=True)
class FittedFusion:
    """A fusion method and its fitted parameters, as plain data that JSON can hold."""

    kind: Fusion
    stream_weights: dict[str, float] = field(default_factory=dict)
    temperature: float = 1
    calibrated: bool = False
    classifier: dict[str, Any] = field(default_factory=dict)  # of the learned fusions

    def fuse(self, scores: Scores) -> Probabilities:
        """(videos, classes), each row summing to one."""
        each = scores.by_pathway()
        weights = np.array([self.stream_weights.get(name, 1) for name in scores.pathways])
        if self.kind in PRODUCTS:
            return _product(each, weights)
        if self.kind == "max":
            fused = _normalise(each.max(0))
        elif self.kind == "weighted":
            fused = np.tensordot(weights, each, 1)
        elif self.classifier:
            from actionmill.evaluation.learned_fusion import classify  # SciPy is slow to import

            fused = classify(self.kind, self.classifier, scores)
        else:
            fused = scores.fused()
        return _product(fused[None], np.array([1 / self.temperature])) if self.calibrated else fused


def fit_fusion(
    kind: Fusion,
    validation: Scores | None,
    *,
    balance: bool = False,
    powers: Mapping[str, float] | None = None,
) -> FittedFusion:
    """Fits and calibrates a fusion on the validation clips, if there are any.

    `cross-validated` needs no validation clips: it uses the `powers` fitted during training.
    """
    if kind == "cross-validated" and (powers or validation is None):
        return FittedFusion(kind, dict(powers or {}), calibrated=bool(powers))
    if validation is None:
        return FittedFusion(kind)
    if kind in PRODUCTS:
        return FittedFusion(kind, fit_powers(validation, balance=balance), calibrated=True)
    weights, fusion = clip_weights(validation.labels, balance=balance), FittedFusion(kind)
    if kind == "weighted":
        fusion = FittedFusion(kind, _fit_weights(validation, weights))
    elif kind not in ("average", "max"):
        from actionmill.evaluation.learned_fusion import fit_classifier

        fusion = FittedFusion(kind, classifier=fit_classifier(kind, validation, weights))
    (power,) = _fit_exponents(fusion.fuse(validation)[None], validation.labels, weights)
    return replace(fusion, temperature=1 / power, calibrated=True)


def fit_powers(held_out: Scores, *, balance: bool) -> dict[str, float]:
    """Fits each pathway's exponent in the product of their probabilities."""
    weights = clip_weights(held_out.labels, balance=balance)
    powers = _fit_exponents(held_out.by_pathway(), held_out.labels, weights)
    return dict(zip(held_out.pathways, powers, strict=True))


def _fit_weights(validation: Scores, weights: NDArray[np.float64]) -> dict[str, float]:
    """The pathway weights with the best validation accuracy; of equal ones, the most even.

    A grid search over two pathways at a time, repeated until the accuracy stops rising.
    """
    each = validation.by_pathway()

    def quality(shares: NDArray[np.float64]) -> tuple[float, float]:
        right = np.tensordot(shares, each, 1).argmax(1) == validation.labels
        return round(float(weights @ right), 9), -round(float(shares @ shares), 9)

    best, before = np.full(len(each), 1 / len(each)), None
    while before != (before := quality(best)):
        for pair in map(list, combinations(range(len(each)), 2)):
            grid = np.tile(best, (len(_WEIGHT_GRID), 1))
            grid[:, pair] = best[pair].sum() * np.column_stack([_WEIGHT_GRID, 1 - _WEIGHT_GRID])
            best = max([best, *grid], key=quality)
    return dict(zip(validation.pathways, best.round(6).tolist(), strict=True))


def _fit_exponents(
    parts: Probabilities, labels: NDArray[np.int64], weights: NDArray[np.float64]
) -> list[float]:
    """The exponents of `parts` (parts, videos, classes) that minimise their product's log loss."""
    from scipy.optimize import minimize

    def cost(powers: NDArray[np.float64]) -> float:
        likelihoods = _product(parts, powers)[np.arange(len(labels)), labels].clip(1e-300)
        return float(_PRIOR_STRENGTH * np.sum((powers - 1) ** 2) - weights @ np.log(likelihoods))

    return minimize(cost, np.ones(len(parts)), bounds=[(1e-3, None)] * len(parts)).x.tolist()


def _product(parts: Probabilities, powers: NDArray[np.float64]) -> Probabilities:
    logs = np.tensordot(powers, np.log(parts.astype(np.float64).clip(1e-9)), 1)
    return _normalise(np.exp(logs - logs.max(1, keepdims=True)))


def _normalise(rows: Probabilities) -> Probabilities:
    return rows / rows.sum(1, keepdims=True)
