"""Finds the training clips whose labels are most likely wrong."""

import numpy as np
from scipy.special import softmax

from actionmill.evaluation.metrics import multi_hot
from actionmill.models.auto import FeatureTable, Floats
from actionmill.training.folds import Integers
from actionmill.training.heads import HeadsFit, fit_weights
from actionmill.training.ridge import score_leaving_one_out

_JUDGING_PENALTY, _FOLDS_SHARE = 0.3, 0.15


def judge_labels(fit: HeadsFit, features: FeatureTable, labels: Integers) -> Floats:
    """Each training clip's probabilities (N, classes), without regard to its own label.

    A slip shows best beside the clip's own scene, so most of the weight goes to a classifier of all
    other clips. The rest, from the folds, shows a whole scene that is labelled wrongly.
    """
    classes = fit.out_of_fold.shape[1]
    scores = np.array(
        [
            score_leaving_one_out(
                head.standardise(features[encoder][pooling]), labels, classes, _JUDGING_PENALTY
            )
            for (encoder, pooling), head in fit.heads.heads.items()
        ]
    )
    scores /= scores.std((1, 2), keepdims=True).clip(1e-6)
    logits = np.tensordot(fit_weights(scores[:, None], labels)[0], scores, 1)
    return (1 - _FOLDS_SHARE) * softmax(logits, 1) + _FOLDS_SHARE * fit.out_of_fold


def rank_suspect_labels(judged: Floats, labels: Integers) -> Integers:
    """The clips' rows, first those for which another class leads their own by the most."""
    is_own = multi_hot(labels, judged.shape[1])
    margins = judged[is_own] - np.where(is_own, 0, judged).max(1)
    return np.argsort(margins, kind="stable")
