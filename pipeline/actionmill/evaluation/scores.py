"""Saved class probabilities, per video, pathway and view. Needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actionmill.errors import check_format
from actionmill.storage.files import replacing

# Format 2 adds multi-hot targets. A file without them is format 1, which older releases read.
FORMAT = 2

Probabilities = NDArray[np.float32]
Labels = NDArray[np.int64]  # (videos,): one class number per clip
# Either `Labels`, or multi-hot (videos, classes), in which a row without a label is background.
Targets = NDArray[np.int64 | np.bool_]


@dataclass(frozen=True)
class Scores:
    """A model's probabilities and the true targets for the clips of one subset."""

    clips: Sequence[str]
    targets: Targets
    # (videos, clips, crops, classes). A pathway that sees the whole video has one clip.
    pathways: Mapping[str, Probabilities]

    @property
    def labels(self) -> Labels:
        """(videos,): each clip's class number, for code that needs exactly one."""
        if self.targets.ndim == 1:
            return np.asarray(self.targets, np.int64)
        if others := np.count_nonzero(self.targets.sum(axis=1) != 1):
            raise ValueError(f"{others} clips have several labels or none, so use `targets`")
        return self.targets.argmax(axis=1)

    def of(self, pathway: str) -> Probabilities:
        """(videos, classes): the mean over the views."""
        return self.pathways[pathway].mean(axis=(1, 2))

    def by_pathway(self) -> Probabilities:
        """(pathways, videos, classes): each pathway's mean over its views."""
        return np.stack([self.of(pathway) for pathway in self.pathways])

    def fused(self) -> Probabilities:
        """(videos, classes): the mean over the pathways."""
        return self.by_pathway().mean(axis=0)


def write_scores(path: Path, subsets: Mapping[str, Scores]) -> None:
    """Saves each subset's scores in one .npz file."""
    arrays: dict[str, Any] = {"format": 1}
    for subset, scores in subsets.items():
        arrays[f"{subset}/clips"] = scores.clips
        if scores.targets.ndim == 1:
            arrays[f"{subset}/labels"] = scores.labels
        else:
            arrays |= {"format": FORMAT, f"{subset}/targets": scores.targets.astype(bool)}
        arrays |= {f"{subset}/pathways/{name}": views for name, views in scores.pathways.items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_scores(path: Path, subset: str) -> Scores | None:
    """Loads one subset's scores; None if the run has no clips in that subset."""
    with np.load(path) as arrays:
        check_format(path, int(arrays["format"]), FORMAT)
        if f"{subset}/clips" not in arrays:
            return None
        prefix = f"{subset}/pathways/"
        pathways = {
            key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
        }
        targets = f"{subset}/targets" if f"{subset}/targets" in arrays else f"{subset}/labels"
        return Scores(arrays[f"{subset}/clips"].tolist(), arrays[targets], pathways)
