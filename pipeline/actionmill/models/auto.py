"""The model `auto`: linear heads on frozen encoders' features. Applying them needs only NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from actionmill.errors import InputError
from actionmill.models.card import REMEDY
from actionmill.storage.files import replacing
from actionmill.storage.paths import RunFolder

Floats = NDArray[np.floating[Any]]
FeatureTable = Mapping[str, Mapping[str, Floats]]  # encoder, then pooling, to (clips, D)
_MULTI_LABEL = "multi_label"


@dataclass(frozen=True)
class Head:
    """What was learned about one pooling of one encoder."""

    mean: Floats  # (D,), of the training clips
    scale: Floats  # (D,)
    weight: Floats  # (D, classes), from standardised features to this head's part of the logits
    exemplars: Floats  # (M, D), standardised training clips

    def standardise(self, features: Floats) -> Floats:
        if features.ndim != 2 or features.shape[1] != len(self.mean):
            raise ValueError(
                f"features must have shape (clips, {len(self.mean)}); got {features.shape}"
            )
        return (features - self.mean) / self.scale


@dataclass(frozen=True)
class LinearHeads:
    """A calibrated classifier whose logits are the sum of its heads'."""

    heads: Mapping[tuple[str, str], Head]  # by encoder and pooling
    bias: Floats  # (classes,)
    unknown_distance: float
    is_multi_label: bool = False  # then each class has a probability of its own

    @property
    def encoders(self) -> list[str]:
        """The encoders that prediction has to run."""
        return sorted({encoder for encoder, _ in self.heads})

    def probabilities(self, features: FeatureTable) -> Floats:
        """(clips, classes), each row summing to one unless clips may have several labels."""
        logits = self.bias
        for (encoder, pooling), head in self.heads.items():
            logits = logits + head.standardise(features[encoder][pooling]) @ head.weight
        if self.is_multi_label:
            return np.exp(-np.logaddexp(0, -logits))
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def embed(self, features: FeatureTable) -> Floats:
        """(clips, width): the standardised features of each head, one after another."""
        return np.hstack([head.standardise(features[e][p]) for (e, p), head in self.heads.items()])

    def novelty(self, features: FeatureTable) -> Floats:
        """(clips,): the distance to the nearest training clip. Above 1, a clip is unknown."""
        exemplars = np.hstack([head.exemplars for head in self.heads.values()])
        return distances(self.embed(features), exemplars).min(1) / self.unknown_distance

    def is_unknown(self, features: FeatureTable) -> NDArray[np.bool_]:
        """(clips,): whether each is unlike all the training clips."""
        return self.novelty(features) > 1

    def write(self, run: RunFolder) -> None:
        arrays = {"bias": self.bias, "unknown_distance": np.array([self.unknown_distance])}
        for (encoder, pooling), head in self.heads.items():
            arrays |= {f"{encoder}/{pooling}/{part}": array for part, array in vars(head).items()}
        write_arrays(run, arrays | ({_MULTI_LABEL: np.ones(1)} if self.is_multi_label else {}))

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        arrays = read_arrays(run)
        parts: dict[tuple[str, str], dict[str, Floats]] = {}
        for name in sorted(arrays.keys() - {"bias", "unknown_distance", _MULTI_LABEL}):
            encoder, pooling, part = name.rsplit("/", 2)  # an encoder's name may hold slashes
            parts.setdefault((encoder, pooling), {})[part] = arrays[name]
        heads = {candidate: Head(**fields) for candidate, fields in parts.items()}
        return cls(
            heads, arrays["bias"], float(arrays["unknown_distance"][0]), _MULTI_LABEL in arrays
        )


def write_arrays(run: RunFolder, arrays: Mapping[str, Floats]) -> None:
    content = save({name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()})
    with replacing(run.weights) as partial:
        partial.write_bytes(content)


def read_arrays(run: RunFolder) -> dict[str, Floats]:
    try:
        return load_file(run.weights)
    except SafetensorError:
        raise InputError(f"{run.weights} is damaged. {REMEDY}") from None


def distances(rows: Floats, others: Floats) -> Floats:
    """The root mean square difference between each of (N, D) and each of (M, D): (N, M)."""
    lengths = np.square(rows).sum(1)[:, None] + np.square(others).sum(1)
    return np.sqrt(np.maximum(lengths - 2 * rows @ others.T, 0) / rows.shape[1])
