"""Scores what needs no understanding of the action: one still frame, or a file's properties."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from actionmill.datasets.clips import Clip
from actionmill.models.auto import Floats
from actionmill.training.folds import Integers
from actionmill.training.ridge import PENALTY, fit_ridge
from actionmill.video import sampling
from actionmill.video.packets import Video, read_rgb

Classifier = Callable[[Floats, Integers, Floats], Integers]  # fits on the first two, and predicts
Split = tuple[Integers, Integers]  # the rows for training and for testing

_THUMBNAIL = (24, 18)


def file_properties(clip: Clip, video: Video) -> list[float]:
    """`video` is the clip as it is cached, so its size and rate are within the caps."""
    seconds = sampling.duration(video.times) or 1e-3
    whole_seconds = seconds if clip.start is None else 1
    return [
        clip.size,
        clip.size / whole_seconds,
        seconds,
        len(video.times) / seconds,
        video.width,
        video.height,
    ]


def thumbnail(video: Video) -> Floats:
    (frame,) = read_rgb(video, sampling.spread(video.times, 1))
    return cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)


def by_trees(known: Floats, labels: Integers, asked: Floats) -> Integers:
    return (
        ExtraTreesClassifier(50, max_leaf_nodes=256, random_state=0)
        .fit(known, labels)
        .predict(asked)
    )


def by_ridge(known: Floats, labels: Integers, asked: Floats) -> Integers:
    scale = known.std(0) + 1e-6
    centre, weights = fit_ridge(known / scale, labels, int(labels.max()) + 1, PENALTY)
    return ((asked / scale - centre) @ weights).argmax(1)


def top1(
    classify: Classifier, features: Floats, labels: Integers, splits: Sequence[Split]
) -> float:
    """Percent, over the test clips of all splits."""
    hits = [
        classify(features[train], labels[train], features[test]) == labels[test]
        for train, test in splits
    ]
    return 100 * float(np.concatenate(hits).mean())
