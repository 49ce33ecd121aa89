"""Turns clips' labels into what a model is trained to give."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip


def class_numbers(clips: Sequence[Clip], classes: Sequence[str]) -> NDArray[np.int64]:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[clip.label] for clip in clips])
