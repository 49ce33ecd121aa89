"""Fits the classifiers of frozen pathways, from one pass over the training videos."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip
from actionmill.evaluation.metrics import Labels, clip_weights
from actionmill.evaluation.scorer import ONE_VIEW, Scorer
from actionmill.inputs.loading import InputReader
from actionmill.models.network import Network
from actionmill.runtime.devices import Hardware

log = logging.getLogger(__name__)

Features = NDArray[np.float64]  # (clips, width)

_INVERSE_PENALTY = 0.1  # on standardised features
_NEVER = -30.0  # the logit of a class that has no training clip


def frozen_features(
    network: Network, reader: InputReader, clips: Sequence[Clip], hardware: Hardware
) -> dict[str, Features]:
    """Each frozen pathway's features of the clips."""
    frozen = network.pathways_where(frozen=True)
    if not frozen:
        return {}
    log.info("computing the frozen %s features", " and ".join(frozen))
    scorer = Scorer(frozen, reader, ONE_VIEW, hardware)
    videos = scorer.each(clips, dict)
    return {
        name: np.stack([video[name].features[0, 0] for video in videos]).astype(np.float64)
        for name in frozen
    }


def fit_probe(
    features: Features, labels: Labels, classes: int, *, balance: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The weight (classes, width) and bias (classes,) of a logistic regression."""
    from sklearn.linear_model import LogisticRegression  # slow to import; most models need none

    weight, bias = np.zeros((classes, features.shape[1])), np.full(classes, _NEVER)
    bias[labels] = 0
    if len(set(labels)) > 1:
        mean, spread = features.mean(0), features.std(0) + 1e-6
        fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
        fitted.fit((features - mean) / spread, labels, clip_weights(labels, balance=balance))
        # With two classes there is one row: the second class against the first.
        rows = fitted.classes_[-len(fitted.coef_) :]
        weight[rows] = fitted.coef_ / spread
        bias[rows] = fitted.intercept_ - weight[rows] @ mean
    return weight, bias


def fit_frozen(
    network: Network, features: Mapping[str, Features], labels: Labels, *, balance: bool
) -> None:
    """Sets the classifier of each frozen pathway."""
    for name, rows in features.items():
        classifier = network.pathways[name].classifier
        weight, bias = fit_probe(rows, labels, classifier.out_features, balance=balance)
        classifier.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
