"""Saved class probabilities, per video, pathway and view. Needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actionmill.errors import check_format
from actionmill.storage.files import replacing

FORMAT = 1

Probabilities = NDArray[np.float32]


@dataclass(frozen=True)
class Scores:
    """One side of a split."""

    clips: Sequence[str]
    labels: NDArray[np.int64]
    # (videos, clips, crops, classes). A pathway that sees the whole video has one clip.
    pathways: Mapping[str, Probabilities]

    def of(self, pathway: str) -> Probabilities:
        """(videos, classes): the mean over the views."""
        return self.pathways[pathway].mean(axis=(1, 2))

    def by_pathway(self) -> Probabilities:
        """(pathways, videos, classes)."""
        return np.stack([self.of(pathway) for pathway in self.pathways])

    def fused(self) -> Probabilities:
        """(videos, classes): the mean over the pathways."""
        return self.by_pathway().mean(axis=0)


def write_scores(path: Path, sides: Mapping[str, Scores]) -> None:
    arrays: dict[str, Any] = {"format": FORMAT}
    for side, scores in sides.items():
        arrays |= {f"{side}/clips": scores.clips, f"{side}/labels": scores.labels}
        arrays |= {f"{side}/pathways/{name}": views for name, views in scores.pathways.items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_scores(path: Path, side: str) -> Scores | None:
    """None if the run held no clips of that side out."""
    with np.load(path) as arrays:
        check_format(path, int(arrays["format"]), FORMAT)
        if f"{side}/clips" not in arrays:
            return None
        prefix = f"{side}/pathways/"
        pathways = {
            key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
        }
        return Scores(arrays[f"{side}/clips"].tolist(), arrays[f"{side}/labels"], pathways)
