"""Figures from class probabilities (videos, classes) and labels (videos,)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from actionmill.evaluation.scores import Probabilities

Labels = NDArray[np.int64]

_CALIBRATION_BINS = 10


def top_k(probabilities: Probabilities, labels: Labels, k: int) -> float:
    """Percent. Among equal scores the earlier class ranks first, as in `argmax`."""
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    return 100 * float((best == labels[:, None]).any(axis=1).mean())


def mean_class_accuracy(probabilities: Probabilities, labels: Labels) -> float:
    """Percent, over the classes that have clips."""
    correct = probabilities.argmax(axis=1) == labels
    return 100 * float(np.mean([correct[labels == label].mean() for label in np.unique(labels)]))


def majority_baseline(labels: Labels) -> float:
    """The top-1, in percent, of always answering the most frequent class."""
    return 100 * float(np.bincount(labels).max() / len(labels))


def clip_weights(labels: Labels, *, balance: bool) -> NDArray[np.float64]:
    """Weights with a mean of 1. With `balance`, each class's add up to the same."""
    if not balance:
        return np.ones(len(labels))
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def per_class(predicted: Labels, labels: Labels, classes: int) -> dict[str, NDArray[np.float64]]:
    """Each class's precision, recall and F1 in percent; 0 where one is undefined."""
    right, guessed, true = (
        np.bincount(each, minlength=classes)
        for each in (labels[predicted == labels], predicted, labels)
    )
    return {
        "precision": 100 * right / guessed.clip(1),
        "recall": 100 * right / true.clip(1),
        "f1": 200 * right / (guessed + true).clip(1),
    }


def macro_averages(probabilities: Probabilities, labels: Labels) -> dict[str, float]:
    """Precision, recall and F1, over the classes that have clips or predictions."""
    predicted = probabilities.argmax(axis=1)
    figures, met = (
        per_class(predicted, labels, probabilities.shape[1]),
        np.union1d(predicted, labels),
    )
    return {name: float(values[met].mean()) for name, values in figures.items()}


def log_loss(probabilities: Probabilities, labels: Labels) -> float:
    return -float(np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean())


def confusion(predicted: Labels, labels: Labels, classes: int) -> NDArray[np.int64]:
    """Counts of (true class, predicted class)."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


class Calibration(NamedTuple):
    """For each tenth of the range of confidence that has clips; in percent."""

    confidence: NDArray[np.float64]
    accuracy: NDArray[np.float64]
    clips: NDArray[np.int64]

    @property
    def error(self) -> float:
        """The expected calibration error, in points."""
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.clips))


def calibration(confidence: ArrayLike, right: ArrayLike) -> Calibration:
    """From the probability of each clip's predicted class, and whether that class is right."""
    confidence, right = np.asarray(confidence, float), np.asarray(right, float)
    tenths = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1].searchsorted(confidence)
    _, bins, clips = np.unique(tenths, return_inverse=True, return_counts=True)
    claimed, reached = (100 * np.bincount(bins, each) / clips for each in (confidence, right))
    return Calibration(claimed, reached, clips)
