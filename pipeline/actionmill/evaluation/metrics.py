"""Classification metrics from class probabilities (videos, classes).

A function that takes `targets` accepts class numbers (videos,) or multi-hot rows (videos, classes).
One that takes `labels` needs class numbers. scikit-learn takes a second to import, so the metrics
that training uses are plain NumPy, and the others import it when called.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from actionmill.evaluation.scores import Labels as Labels
from actionmill.evaluation.scores import Probabilities, Targets

_CALIBRATION_BINS = 10
MULTI_LABEL_THRESHOLD = 0.5


def multi_hot(targets: Targets, classes: int) -> NDArray[np.bool_]:
    """(videos, classes): whether each clip has each label, from either form of targets."""
    return targets[:, None] == np.arange(classes) if targets.ndim == 1 else targets.astype(bool)


def top_k(probabilities: Probabilities, targets: Targets, k: int) -> float:
    """The percentage of clips with a true label among their k most probable classes.

    Background clips are left out. Of equal scores the earlier class ranks first, as in `argmax`.
    """
    truth = multi_hot(targets, probabilities.shape[1])
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    hits = np.take_along_axis(truth, best, axis=1)[truth.any(axis=1)].any(axis=1)
    return 100 * float(hits.mean()) if hits.size else float("nan")


def mean_class_accuracy(probabilities: Probabilities, labels: Labels) -> float:
    """The mean recall, in percent, of the classes that have clips."""
    correct = probabilities.argmax(axis=1) == labels
    return 100 * float(np.mean([correct[labels == label].mean() for label in np.unique(labels)]))


def majority_baseline(labels: Labels) -> float:
    """The top-1, in percent, of always predicting the most frequent class."""
    return 100 * float(np.bincount(labels).max() / len(labels))


def clip_weights(labels: Labels, *, balance: bool) -> NDArray[np.float64]:
    """(videos,) weights with a mean of 1. With `balance`, every class has the same total."""
    if not balance:
        return np.ones(len(labels))
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def per_class(predicted: Targets, targets: Targets, classes: int) -> dict[str, NDArray[np.float64]]:
    """Precision, recall and F1 in percent, each (classes,); 0 where one is undefined."""
    from sklearn.metrics import precision_recall_fscore_support

    # The spare column keeps scikit-learn from reading a single class as a binary problem.
    truth, found = (np.pad(multi_hot(x, classes), ((0, 0), (0, 1))) for x in (targets, predicted))
    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, found, labels=range(classes), zero_division=0
    )
    return {"precision": 100 * precision, "recall": 100 * recall, "f1": 100 * f1}


def macro_averages(probabilities: Probabilities, targets: Targets) -> dict[str, float]:
    """Precision, recall and F1 in percent, averaged over the classes with clips or predictions.

    Against class numbers, a clip's prediction is its most probable class. Against multi-hot
    targets, it is every class with a probability over 0.5.
    """
    classes, is_single = probabilities.shape[1], targets.ndim == 1
    predicted = probabilities.argmax(1) if is_single else probabilities > MULTI_LABEL_THRESHOLD
    occurs = (multi_hot(predicted, classes) | multi_hot(targets, classes)).any(axis=0)
    by_class = per_class(predicted, targets, classes)
    return {name: float(values[occurs].mean()) for name, values in by_class.items()}


def average_precision(probabilities: Probabilities, truth: NDArray[np.bool_]) -> list[float | None]:
    """Each class's, in percent; None for one without clips."""
    from sklearn.metrics import average_precision_score

    return [
        100 * float(average_precision_score(has, scores)) if has.any() else None
        for has, scores in zip(truth.T, probabilities.T, strict=True)
    ]


def log_loss(probabilities: Probabilities, labels: Labels) -> float:
    """The mean cross-entropy, in nats."""
    return -float(np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean())


def confusion(predicted: Labels, labels: Labels, classes: int) -> NDArray[np.int64]:
    """(true class, predicted class): the number of clips."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


class Calibration(NamedTuple):
    """A reliability diagram: the non-empty ones of ten confidence bins, in percent."""

    confidence: NDArray[np.float64]
    accuracy: NDArray[np.float64]
    clips: NDArray[np.int64]

    @property
    def error(self) -> float:
        """The expected calibration error, in points."""
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.clips))


def calibration(confidence: ArrayLike, right: ArrayLike) -> Calibration:
    """Bins the probability of each clip's predicted class against whether it is right."""
    confidence, right = np.asarray(confidence, float), np.asarray(right, float)
    tenths = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1].searchsorted(confidence)
    _, bins, clips = np.unique(tenths, return_inverse=True, return_counts=True)
    claimed, reached = (100 * np.bincount(bins, each) / clips for each in (confidence, right))
    return Calibration(claimed, reached, clips)
