"""HDCA's late fusions that train a classifier on the pathways' probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

from actionmill.errors import InputError
from actionmill.evaluation.scores import Fuse, Probabilities, Scores

Array = NDArray[np.float64]

_CONV_GAIN = 10  # mean probabilities are small for logits
_CONV_PENALTY = 1.0  # draws the kernel toward its start


def concatenation(validation: Scores) -> Fuse:
    return _fitted(LogisticRegression(C=10, max_iter=1000), _side_by_side, validation)


def svm(validation: Scores) -> Fuse:
    return _fitted(LinearSVC(random_state=0), lambda s: normalize(_side_by_side(s)), validation)


def bilinear(validation: Scores) -> Fuse:
    """A linear SVM on the square root of the outer product, which has unit length already.

    Two such vectors' inner product is the product of their factors', so none is ever formed.
    """
    known = np.sqrt(validation.by_pathway())

    def kernel(scores: Scores) -> Array:
        return np.prod(np.sqrt(scores.by_pathway()) @ known.mT, axis=0)

    return _fitted(OneVsRestClassifier(SVC(kernel="precomputed")), kernel, validation)


def conv3d(validation: Scores) -> Fuse:
    """A 3×3 convolution over the grid of clips and crops, then the mean over the views."""
    features, labels = _shifted_means(validation), validation.labels
    classes = validation.by_pathway().shape[2]
    impulse = np.pad([[1.0]], 1)
    taps = gaussian_filter(impulse, 1, mode="constant").ravel()
    identities = np.tile(np.eye(classes), (len(validation.pathways), 1)) / len(validation.pathways)
    start = _CONV_GAIN * np.kron(taps[:, None] / taps.sum(), identities)
    truth = np.eye(classes)[labels]

    def cost(flat: Array) -> tuple[float, Array]:
        change = flat.reshape(start.shape)
        logs = log_softmax(features @ (start + change), axis=1)
        slope = features.T @ (np.exp(logs) - truth) + _CONV_PENALTY * change
        return _CONV_PENALTY * flat @ flat / 2 - np.vdot(logs, truth), slope.ravel()

    change = minimize(cost, np.zeros(start.size), method="L-BFGS-B", jac=True).x
    return lambda s: softmax(_shifted_means(s) @ (start + change.reshape(start.shape)), axis=1)


def _shifted_means(scores: Scores) -> Array:
    """For each tap, the mean of the views under it: the convolution and the mean are linear."""
    grid = np.concatenate(np.broadcast_arrays(*scores.pathways.values()), axis=-1)
    padded = np.pad(grid, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, grid.shape[1:3], axis=(1, 2))
    return windows.mean((-2, -1), np.float64).reshape(len(grid), -1)


def _side_by_side(scores: Scores) -> Array:
    return np.hstack(list(scores.by_pathway())).astype(np.float64)


def _fitted(classifier: Any, features: Callable[[Scores], Array], validation: Scores) -> Fuse:
    if len(set(validation.labels)) < validation.by_pathway().shape[2]:
        raise InputError(
            "This fusion learns each class from validation clips, and a class has none. Add "
            "videos, or set the model's fusion in params.yaml to average, weighted or fitted."
        )
    classifier.fit(features(validation), validation.labels)

    def fuse(scores: Scores) -> Probabilities:
        margins = classifier.decision_function(features(scores))
        if margins.ndim == 1:  # of two classes, the second against the first
            margins = np.column_stack([np.zeros_like(margins), margins])
        return softmax(margins, axis=1)

    return fuse


LEARNERS = {"concat": concatenation, "svm": svm, "bilinear": bilinear, "conv3d": conv3d}
