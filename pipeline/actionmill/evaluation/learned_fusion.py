"""HDCA's late fusions that train a linear classifier on the pathways' probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from actionmill.errors import InputError
from actionmill.evaluation.scores import Probabilities, Scores

Array = NDArray[np.float64]

_CONV_GAIN = 10  # mean probabilities are small for logits
_CONV_PENALTY = 1.0  # an L2 penalty on the change from the initial kernel


def fit_classifier(kind: str, validation: Scores, weights: Array) -> dict[str, Any]:
    """Fits `weight` (features, classes) and `bias` (classes,), as lists, to weighted clips."""
    known = {"roots": np.sqrt(validation.by_pathway()).tolist()} if kind == "bilinear" else {}
    fit = _fit_convolution if kind == "conv3d" else _fit_with_scikit_learn
    weight, bias = fit(kind, _features(kind, known, validation), validation, weights)
    return {**known, "weight": weight.tolist(), "bias": bias.tolist()}


def classify(kind: str, classifier: Mapping[str, Any], scores: Scores) -> Probabilities:
    """Returns probabilities (videos, classes) from a classifier made by `fit_classifier`."""
    features = _features(kind, classifier, scores)
    return softmax(features @ np.array(classifier["weight"]) + classifier["bias"], axis=1)


def _features(kind: str, classifier: Mapping[str, Any], scores: Scores) -> Array:
    if kind == "conv3d":
        return shifted_means(scores)
    if kind == "bilinear":
        # The kernel of the outer products' square roots. Their inner product is the product of
        # their factors', so no outer product is ever formed.
        return np.prod(np.sqrt(scores.by_pathway()) @ np.array(classifier["roots"]).mT, axis=0)
    joined = np.hstack(list(scores.by_pathway())).astype(np.float64)
    return joined / np.linalg.norm(joined, axis=1, keepdims=True) if kind == "svm" else joined


def _fit_with_scikit_learn(
    kind: str, features: Array, validation: Scores, weights: Array
) -> tuple[Array, Array]:
    from sklearn.linear_model import LogisticRegression  # slow to import; predicting needs none
    from sklearn.svm import SVC, LinearSVC

    labels, classes = validation.labels, validation.by_pathway().shape[2]
    if len(set(labels)) < classes:
        raise InputError(
            "This fusion learns each class from validation clips, and a class has none. Add "
            "videos, or set the model's fusion in params.yaml to average, weighted or fitted."
        )
    weight, bias = np.zeros((features.shape[1], classes)), np.zeros(classes)
    # Of two classes only the second is scored, against the first.
    scored = np.arange(classes)[int(classes == 2) :]
    if kind == "bilinear":
        for label in scored:
            svm = SVC(kernel="precomputed").fit(features, labels == label, weights)
            weight[svm.support_, label], bias[label] = svm.dual_coef_[0], svm.intercept_[0]
    else:
        linear = (
            LinearSVC(random_state=0) if kind == "svm" else LogisticRegression(C=10, max_iter=1000)
        )
        linear.fit(features, labels, weights)
        weight[:, scored], bias[scored] = linear.coef_.T, linear.intercept_
    return weight, bias


def _fit_convolution(
    kind: str, features: Array, validation: Scores, weights: Array
) -> tuple[Array, Array]:
    """A 3×3 convolution over the grid of clips and crops, then the mean over the views."""
    classes = validation.by_pathway().shape[2]
    taps = gaussian_filter(np.pad([[1.0]], 1), 1, mode="constant").ravel()
    identities = np.tile(np.eye(classes), (len(validation.pathways), 1)) / len(validation.pathways)
    start = _CONV_GAIN * np.kron(taps[:, None] / taps.sum(), identities)
    truth = np.eye(classes)[validation.labels] * weights[:, None]

    def cost(flat: Array) -> tuple[float, Array]:
        change = flat.reshape(start.shape)
        logs = log_softmax(features @ (start + change), axis=1)
        slope = features.T @ (np.exp(logs) * weights[:, None] - truth) + _CONV_PENALTY * change
        return _CONV_PENALTY * flat @ flat / 2 - np.vdot(logs, truth), slope.ravel()

    change = minimize(cost, np.zeros(start.size), method="L-BFGS-B", jac=True).x
    return start + change.reshape(start.shape), np.zeros(classes)


def shifted_means(scores: Scores) -> Array:
    """For each tap, the mean of the views under it: the convolution and the mean are linear."""
    grid = np.concatenate(np.broadcast_arrays(*scores.pathways.values()), axis=-1)
    padded = np.pad(grid, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, grid.shape[1:3], axis=(1, 2))
    return windows.mean((-2, -1), np.float64).reshape(len(grid), -1)
