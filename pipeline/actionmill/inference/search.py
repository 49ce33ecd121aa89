"""Chooses clips to label next, and finds the moments that are most like an example."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Window(NamedTuple):
    video: Path
    start: float | None = None  # seconds; without them it is the whole video
    end: float | None = None

    def overlaps(self, other: "Window") -> bool:
        ends_first = (self.end or np.inf) <= (other.start or 0)
        return (
            self.video == other.video
            and not ends_first
            and (self.start or 0) < (other.end or np.inf)
        )


def choose_to_label(
    probabilities: Floats, embeddings: Floats, count: int, *, multi_label: bool = False
) -> list[int]:
    """The rows of clips that the model is unsure of, each unlike those chosen before it."""
    if multi_label:
        doubt = 1 - np.abs(2 * probabilities - 1).min(1)
    else:
        ranked = np.sort(probabilities, 1)
        doubt = 1 - (ranked[:, -1] - ranked[:, -2])
    directions, distance, chosen = _unit(embeddings), np.ones(len(embeddings)), list[int]()
    for _ in range(min(count, len(embeddings))):
        worth = (doubt + 1e-6) * distance
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        distance = np.minimum(distance, 1 - directions @ directions[chosen[-1]]).clip(0)
    return chosen


def windows_of(video: Path, seconds: float, window: float) -> Iterator[Window]:
    """A video that is much longer than `window` is cut into windows that overlap by half."""
    if seconds <= 3 * window:
        yield Window(video)
        return
    for start in np.linspace(0, seconds - window, round(2 * seconds / window) - 1).tolist():
        yield Window(video, round(start, 2), round(start + window, 2))


def most_similar(
    example: Floats, windows: Sequence[Window], embeddings: Floats, count: int
) -> Iterator[tuple[Window, float]]:
    """With their cosine similarity. Of windows that overlap, only the best is given."""
    similarity, found = _unit(embeddings) @ _unit(example), list[Window]()
    for row in np.argsort(-similarity, kind="stable"):
        if len(found) < count and not any(map(windows[row].overlaps, found)):
            found.append(windows[row])
            yield windows[row], float(similarity[row])


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
