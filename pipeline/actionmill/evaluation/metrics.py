"""Figures from class probabilities (videos, classes) and labels (videos,)."""

import numpy as np
from numpy.typing import NDArray

from actionmill.evaluation.scores import Probabilities

Labels = NDArray[np.int64]


def top_k(probabilities: Probabilities, labels: Labels, k: int) -> float:
    """Percent. Among equal scores the earlier class ranks first, as in `argmax`."""
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    return 100 * float((best == labels[:, None]).any(axis=1).mean())


def mean_class_accuracy(probabilities: Probabilities, labels: Labels) -> float:
    """Percent, over the classes that have clips."""
    correct = probabilities.argmax(axis=1) == labels
    return 100 * float(np.mean([correct[labels == label].mean() for label in np.unique(labels)]))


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
