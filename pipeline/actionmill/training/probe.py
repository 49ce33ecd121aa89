"""Fits the classifiers of frozen pathways, from one pass over the training videos."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from actionmill.datasets.clips import Clip
from actionmill.evaluation.scorer import ONE_VIEW, Scorer
from actionmill.hardware import Hardware
from actionmill.loading.datasets import Source, class_numbers
from actionmill.models.network import Network

log = logging.getLogger(__name__)

_INVERSE_PENALTY = 0.1  # on standardised features
_NEVER = -30.0  # the logit of a class that has no training clip


def fit_frozen(
    network: Network, source: Source, clips: Sequence[Clip], classes: list[str], hardware: Hardware
) -> float:
    """Gives the billions of multiply-adds that they spend on a sample."""
    frozen = network.pathways_where(frozen=True)
    if not frozen:
        return 0
    from sklearn.linear_model import LogisticRegression  # slow to import; most models need none

    log.info("fitting a classifier on the frozen %s features", " and ".join(frozen))
    scorer = Scorer(frozen, source, ONE_VIEW, hardware)
    videos = scorer.each(clips, dict)
    for name, pathway in frozen.items():
        features = np.stack([video[name].features[0, 0] for video in videos]).astype(np.float64)
        mean, spread = features.mean(0), features.std(0) + 1e-6
        fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
        fitted.fit((features - mean) / spread, class_numbers(clips, classes))
        weight, bias = np.zeros((len(classes), len(mean))), np.full(len(classes), _NEVER)
        bias[fitted.classes_] = 0
        # With two classes there is one row: the second class against the first.
        rows = fitted.classes_[-len(fitted.coef_) :]
        weight[rows] = fitted.coef_ / spread
        bias[rows] = fitted.intercept_ - weight[rows] @ mean
        pathway.classifier.load_state_dict(
            {"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)}
        )
    with FlopCounterMode(display=False) as flops:
        scorer.of_views(source.for_pathways(frozen).views(clips[0], ONE_VIEW))
    return flops.get_total_flops() / 2e9
