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


def log_loss(probabilities: Probabilities, labels: Labels) -> float:
    return -float(np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean())
