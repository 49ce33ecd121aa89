"""Runs a saved model on videos, with the preprocessing used in evaluation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.inference.timeline import UNKNOWN, Segment, Verdict, segments
from actionmill.models.card import ModelCard
from actionmill.models.model_settings import AUTO
from actionmill.runtime.devices import Hardware
from actionmill.storage.model_folder import find_run
from actionmill.storage.paths import RunFolder
from actionmill.video.decode import facts_of, frames_to_cache
from actionmill.video.on_demand import FramesOnDemand
from actionmill.video.packets import PackedVideo, Video
from actionmill.video.seeking import frame_times

PathLike = str | os.PathLike[str]
Device = Literal["auto", "cpu", "cuda", "mps"]

_WINDOW_SECONDS = (1, 10)  # the bounds of the default
# Seeking changes the codec's noise, so it is kept for videos far longer than the model's clips.
_SEEK_FROM_SECONDS, _SEEK_FROM_CLIPS = 120, 10


@dataclass(frozen=True)
class Prediction:
    probabilities: dict[str, float]  # of every class, the most probable first
    is_unknown: bool = False  # whether the clip is unlike all that the model was trained on

    @property
    def label(self) -> str:
        return UNKNOWN if self.is_unknown else next(iter(self.probabilities))

    @property
    def probability(self) -> float:
        """Of the most probable class."""
        return next(iter(self.probabilities.values()))

    def top(self, count: int) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]


def load(path: PathLike, split: int | None = None, *, device: Device = "auto") -> "TrainedModel":
    """The model in `models/<dataset>_<model>`: that of `split`, by default the first."""
    run = find_run(Path(path), split)
    if ModelCard.read(run).settings["network"] == AUTO:
        from actionmill.inference.auto_model import AutoModel

        return AutoModel(run, device)
    from actionmill.inference.network_model import NetworkModel

    return NetworkModel(run, device)


class TrainedModel(ABC):
    calibrated: bool
    hardware: Hardware

    def __init__(self, run: RunFolder, card: ModelCard) -> None:
        self.folder, self.card = run.path, card
        self.classes, self.split = card.classes, card.split
        self.caps = FrameSettings.model_validate(card.frames)

    def predict(
        self, video: PathLike, *, start: float | None = None, end: float | None = None
    ) -> Prediction:
        """The action in a video, or in its segment from `start` to `end` seconds."""
        row, is_unknown = self._judge(self._open(video, start, end))
        order = np.argsort(-row, kind="stable")
        return Prediction({self.classes[n]: float(row[n]) for n in order}, is_unknown)

    def timeline(
        self, video: PathLike, *, window: float | None = None, threshold: float | None = None
    ) -> Iterator[Segment]:
        """Labelled segments of a long video, judged `window` seconds at a time.

        One whose best class is less probable than `threshold` is `unknown`. By default that is
        halfway between chance and certainty.
        """
        if threshold is None:
            threshold = (1 + 1 / len(self.classes)) / 2
        window = window or float(np.clip(self.card.clip_seconds, *_WINDOW_SECONDS))
        frames = frames_to_cache(Path(video), self.caps, threads=0)
        return segments(
            frames,
            lambda held: self._judge(PackedVideo.of(held)),
            self.classes,
            window,
            threshold,
        )

    @abstractmethod
    def embed(self, video: PathLike) -> NDArray[np.float32]:
        """One feature vector for the video."""

    @abstractmethod
    def _judge(self, frames: Video) -> Verdict: ...

    def _open(self, video: PathLike, start: float | None = None, end: float | None = None) -> Video:
        path, long = Path(video), max(_SEEK_FROM_SECONDS, _SEEK_FROM_CLIPS * self.card.clip_seconds)
        is_long = start is None and end is None and facts_of(path).seconds > long
        if is_long and (times := frame_times(path, self.caps)) is not None:
            return FramesOnDemand(path, self.caps, times)
        return PackedVideo.of(frames_to_cache(path, self.caps, start=start, end=end, threads=0))
