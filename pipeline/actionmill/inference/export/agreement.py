"""Compares an exported file with the predictions of the model that it was made from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from actionmill.inference.model import TrainedModel
from actionmill.inference.onnx_model import OnnxModel
from actionmill.inference.prediction import Prediction

Sample = dict[str, Any]  # the arguments of `predict`


class Agreement(NamedTuple):
    checked_on: str
    same_labels: int
    differences: list[float]  # the largest in a probability, for each clip

    def __str__(self) -> str:
        return (
            f"On {len(self.differences)} {self.checked_on}, {self.same_labels} get the same "
            f"label as from `predict`. Probabilities differ by {np.median(self.differences):.3f} "
            f"for the median clip, and by {max(self.differences):.3f} at most."
        )


def compare(
    path: Path, checked_on: str, expected: list[tuple[Sample, Prediction]]
) -> list[Agreement]:
    """With all its inputs and then, if flow is optional, without that."""
    exported = OnnxModel(path, save_memory=True)
    agreements = [_agreement(exported, checked_on, expected)]
    if exported.flow_encoders:
        exported.flow_encoders = {}
        agreements.append(_agreement(exported, checked_on, expected))
    return agreements


def _agreement(
    model: TrainedModel, checked_on: str, expected: list[tuple[Sample, Prediction]]
) -> Agreement:
    pairs = [(model.predict(**sample), theirs) for sample, theirs in expected]
    return Agreement(
        checked_on,
        sum(ours.label == theirs.label for ours, theirs in pairs),
        [
            max(abs(p - theirs.probabilities[label]) for label, p in ours.probabilities.items())
            for ours, theirs in pairs
        ],
    )
