"""Turns clips' labels into what a model is trained to give."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip, is_single_label
from actionmill.datasets.index import Index


def class_numbers(clips: Sequence[Clip], classes: Sequence[str]) -> NDArray[np.int64]:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[clip.label] for clip in clips])


def label_table(clips: Sequence[Clip], classes: Sequence[str]) -> NDArray[np.bool_]:
    """(clips, classes): whether each clip has each label."""
    return np.array([[label in (clip.labels or ()) for label in classes] for clip in clips])


def targets_of(clips: Sequence[Clip], index: Index) -> NDArray[np.int64 | np.bool_]:
    """Class numbers or, if any clip of the dataset has several labels, the `label_table`."""
    return (class_numbers if is_single_label(index.clips) else label_table)(clips, index.classes)
