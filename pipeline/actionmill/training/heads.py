"""Fits a linear head on each candidate's features, and weighs the heads by cross-validation.

A candidate is one pooling of one encoder. All that is chosen here (weights, encoders,
the limit for `unknown`) is chosen on out-of-fold predictions for the training clips.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from actionmill.errors import InputError
from actionmill.evaluation.metrics import clip_weights
from actionmill.models.auto import (
    FeatureTable,
    Floats,
    Head,
    LinearHeads,
    distances,
)
from actionmill.training.folds import (
    Integers,
    random_folds,
    split_lone_groups,
)
from actionmill.training.ridge import PENALTY, fit_ridge, score_out_of_fold

Candidate = tuple[str, str]  # an encoder and one of its poolings

_MOST_REPEATS, _ENOUGH_PREDICTIONS = 4, 1000  # small sets are cross-validated several times
_EVENNESS = 3.0  # the pull toward equal weights; the data's own pull grows with the clips
_PRICE = 0.02  # the log loss, in nats a clip, that running all the encoders is worth
_MOST_EXEMPLARS = 1000
_KNOWN_QUANTILE, _UNKNOWN_MARGIN = 0.95, 1.1
_NEVER = -1e4  # the logit of a class without training clips


class CandidateResult(NamedTuple):
    accuracy: float  # percent, out of fold, of this head alone
    share: float  # of the weights, from 0 (dropped) to 1


@dataclass(frozen=True)
class HeadsFit:
    heads: LinearHeads
    out_of_fold: Floats  # (N, classes): probabilities from heads that never saw the clip's group
    candidates: dict[Candidate, CandidateResult]


def fit_heads(
    features: FeatureTable,
    costs: Mapping[str, float],
    labels: Integers,
    groups: Integers,
    classes: int,
    *,
    balance: bool = False,
    seed: int = 0,
) -> HeadsFit:
    """Fits a calibrated classifier on the training clips' features.

    `features[encoder][pooling]` is (N, D), and `costs[encoder]` is the time that the encoder takes
    for a clip, in any one unit. `labels` (N,) run from 0 to `classes` - 1. Clips with the same
    value in `groups` (N,) share a fold. With `balance`, the probabilities take all classes to be
    equally common; otherwise they are as common as in `labels`.
    """
    _check_inputs(features, costs, labels, groups)
    rng = np.random.default_rng(seed)
    groups = np.unique(groups, return_inverse=True)[1]
    groups = split_lone_groups(groups, labels, np.arange(len(labels)))
    count = np.clip(_ENOUGH_PREDICTIONS // len(labels), 1, _MOST_REPEATS)
    repeats = np.array([random_folds(groups, labels, rng) for _ in range(count)])
    prior = _log_prior(labels, classes, balance=balance)
    probes = {
        (encoder, pooling): _fit_probe(rows, labels, classes, repeats)
        for encoder, poolings in features.items()
        for pooling, rows in poolings.items()
    }
    weights = _weigh_candidates({name: p.scores for name, p in probes.items()}, labels, costs)

    exemplars = np.sort(rng.permutation(len(labels))[:_MOST_EXEMPLARS])
    heads, bias, logits = {}, prior, prior
    for name, weight in weights.items():
        probe = probes[name]
        heads[name] = Head(probe.mean, probe.scale, weight * probe.weight, probe.rows[exemplars])
        bias = bias + weight * probe.bias
        logits = logits + weight * probe.scores
    limit = _unknown_distance(np.hstack([h.exemplars for h in heads.values()]), groups[exemplars])
    results = {
        name: CandidateResult(
            accuracy=100 * float(np.mean(probe.scores.argmax(2) == labels)),
            share=weights.get(name, 0) / sum(weights.values()),
        )
        for name, probe in probes.items()
    }
    return HeadsFit(LinearHeads(heads, bias, limit), softmax(logits, 2).mean(0), results)


@dataclass(frozen=True)
class _Probe:
    """One candidate's ridge classifier, scaled so that its out-of-fold scores have unit spread."""

    mean: Floats  # (D,)
    scale: Floats  # (D,)
    rows: Floats  # (N, D), standardised
    weight: Floats  # (D, classes)
    bias: Floats  # (classes,)
    scores: Floats  # (repeats, N, classes), out of fold


def _fit_probe(features: Floats, labels: Integers, classes: int, repeats: Integers) -> _Probe:
    mean, spread = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    # The floor keeps a feature that hardly varies in training from swamping the rest later.
    scale = np.maximum(spread, 0.05 * spread.mean() or 1)
    rows = (features - mean) / scale
    scores = score_out_of_fold(rows, labels, classes, PENALTY, repeats)
    unit = max(float(scores.std()), 1e-6)
    centre, weight = fit_ridge(rows, labels, classes, PENALTY)
    return _Probe(mean, scale, rows, weight / unit, -centre @ weight / unit, scores / unit)


def fit_weights(scores: Floats, labels: Integers) -> tuple[Floats, float]:
    """Weights that make logits of (candidates, repeats, N, classes), and their log loss a clip."""
    counts = np.bincount(labels)
    present = np.flatnonzero(counts)
    # As in Platt's scaling, targets fall short of 1, so that a few right answers are no certainty.
    doubt = 1 / (len(labels) + 2)
    targets = (labels[:, None] == present) * (1 - doubt) + doubt / len(present)
    # A class's only clip is never predicted out of fold, and says nothing about the candidates.
    importance = clip_weights(labels, balance=True) * (counts[labels] > 1)
    importance = importance[:, None] / (importance.sum() * scores.shape[1])
    scores = scores[..., present].astype(np.float64)
    pull = _EVENNESS * len(scores) / len(labels)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.tensordot(weights, scores, 1), 2)
        uneven = weights - weights.mean()
        loss = pull * uneven @ uneven - np.sum(importance * targets * logs)
        errors = importance * (np.exp(logs) - targets)
        return float(loss), 2 * pull * uneven + np.tensordot(scores, errors, 3)

    start = np.full(len(scores), 1 / len(scores))
    found = minimize(loss_and_gradient, start, jac=True, bounds=[(0, None)] * len(scores))
    return found.x, float(found.fun)


def _weigh_candidates(
    scores: Mapping[Candidate, Floats], labels: Integers, costs: Mapping[str, float]
) -> dict[Candidate, float]:
    """The weights of the candidates that are kept. Encoders go one at a time while that pays."""
    encoders = sorted({encoder for encoder, _ in scores})
    full_cost = sum(costs[encoder] for encoder in encoders) or 1

    def weigh(kept: list[str]) -> tuple[float, list[str], dict[Candidate, float]]:
        names = [name for name in scores if name[0] in kept]
        weights, loss = fit_weights(np.array([scores[name] for name in names]), labels)
        price = _PRICE * sum(costs[encoder] for encoder in kept) / full_cost
        return loss + price, kept, dict(zip(names, weights.tolist(), strict=True))

    best = weigh(encoders)
    while len(kept := best[1]) > 1:
        fewer = min(weigh([each for each in kept if each != dropped]) for dropped in kept)
        if fewer[0] > best[0]:
            break
        best = fewer
    weights = best[2]
    # Where nothing beats chance, one faint head remains, and the answer is close to the prior.
    return {name: w for name, w in weights.items() if w > 0} or {next(iter(weights)): 1e-3}


def _unknown_distance(exemplars: Floats, groups: Integers) -> float:
    """A little more than the distance at which nearly all clips find one of another group."""
    between = distances(exemplars, exemplars)
    between[groups[:, None] == groups] = np.inf
    nearest = between.min(1)
    return max(_UNKNOWN_MARGIN * float(np.quantile(nearest, _KNOWN_QUANTILE)), 1e-3)


def _log_prior(labels: Integers, classes: int, *, balance: bool) -> Floats:
    counts = np.bincount(labels, minlength=classes)
    return np.where(counts == 0, _NEVER, 0 if balance else np.log(counts.clip(1) / len(labels)))


def _check_inputs(
    features: FeatureTable, costs: Mapping[str, float], labels: Integers, groups: Integers
) -> None:
    counts = np.bincount(labels)
    if np.count_nonzero(counts > 1) < 2:
        raise InputError(
            "Training needs at least two classes with two clips each; the clips per class are "
            f"{counts.tolist()}. Add labelled clips."
        )
    if len(groups) != len(labels):
        raise ValueError(f"got {len(groups)} groups for {len(labels)} labels")
    if not any(features.values()) or not features.keys() <= costs.keys():
        raise ValueError(
            f"each encoder needs features and a cost; got features of {sorted(features)} "
            f"and costs of {sorted(costs)}"
        )
    for encoder, poolings in features.items():
        for pooling, rows in poolings.items():
            if rows.ndim != 2 or len(rows) != len(labels) or not np.isfinite(rows).all():
                raise ValueError(
                    f"the '{pooling}' features of {encoder} must be finite and of shape "
                    f"({len(labels)}, D); got shape {rows.shape}"
                )
