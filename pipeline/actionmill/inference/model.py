"""Runs a saved model on videos, with the preprocessing used in evaluation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError, suggest
from actionmill.evaluation.metrics import MULTI_LABEL_THRESHOLD
from actionmill.evaluation.scores import Probabilities
from actionmill.inference.stream import Stream
from actionmill.inference.timeline import (
    UNKNOWN,
    ClipScanner,
    Moment,
    Scanner,
    Segment,
    Segmenter,
    Verdict,
)
from actionmill.models.card import ModelCard
from actionmill.models.model_settings import AUTO, AUTO_EVENTS
from actionmill.runtime.devices import Hardware
from actionmill.storage.model_folder import find_run
from actionmill.storage.paths import RunFolder
from actionmill.video.container import facts_of
from actionmill.video.decode import frames_to_cache
from actionmill.video.on_demand import FramesOnDemand
from actionmill.video.packets import PackedVideo, Video
from actionmill.video.seeking import frame_times

PathLike = str | os.PathLike[str]
Device = Literal["auto", "cpu", "cuda", "mps"]
Threshold = float | Mapping[str, float] | None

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

    @property
    def labels(self) -> list[str]:
        """The classes that are more likely than not. There may be several, or none."""
        return [
            label
            for label, probability in self.probabilities.items()
            if probability > MULTI_LABEL_THRESHOLD
        ]

    def top(self, count: int) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]


def load(path: PathLike, split: int | None = None, *, device: Device = "auto") -> "TrainedModel":
    """The model in `models/<dataset>_<model>`: that of `split`, by default the first."""
    run = find_run(Path(path), split)
    network = ModelCard.read(run).settings["network"]
    if network == AUTO_EVENTS:
        from actionmill.inference.events_model import EventsModel

        return EventsModel(run, device)
    if network == AUTO:
        from actionmill.inference.auto_model import AutoModel

        return AutoModel(run, device)
    from actionmill.inference.network_model import NetworkModel

    return NetworkModel(run, device)


class TrainedModel(ABC):
    calibrated: bool
    hardware: Hardware
    finds_events = False
    has_several_labels = False  # whether each class has a probability of its own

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
        self, video: PathLike, *, window: float | None = None, threshold: Threshold = None
    ) -> Iterator[Segment]:
        """Labelled segments of a long video, in the order in which they end.

        A model of clips judges `window` seconds at a time. Where its best class is less probable
        than `threshold`, by default halfway between chance and certainty, the label is `unknown`.
        `auto-events` gives only the events. `threshold` may map some classes to their own.
        """
        return self.segments(self.moments(video, window=window), threshold=threshold)

    def moments(self, video: PathLike, *, window: float | None = None) -> Iterator[Moment]:
        """Every class's probability over time, in the order of `classes`."""
        scanner = self._scanner(window)
        for frame in frames_to_cache(Path(video), self.caps, threads=0):
            yield from scanner.push(frame)
        yield from scanner.finish()

    def segments(
        self, moments: Iterable[Moment], *, threshold: Threshold = None
    ) -> Iterator[Segment]:
        """The timeline of moments that are known already."""
        segmenter = self._segmenter(threshold)
        for moment in chain(moments, [None]):
            changes = segmenter.push(moment) if moment else segmenter.finish()
            yield from (Segment(*change[1:]) for change in changes if change.kind == "end")

    def stream(
        self, fps: float, *, window: float | None = None, threshold: Threshold = None
    ) -> Stream:
        """For frames that come one at a time. It finds what `timeline` finds."""
        return Stream(self._scanner(window), self._segmenter(threshold), self.caps, fps)

    def _scanner(self, window: float | None) -> Scanner:
        window = window or float(np.clip(self.card.clip_seconds, *_WINDOW_SECONDS))
        return ClipScanner(lambda held: self._judge(PackedVideo.of(held)), window)

    def _segmenter(self, threshold: Threshold) -> Segmenter:
        count = len(self.classes)
        usual = np.full(
            count, MULTI_LABEL_THRESHOLD if self.has_several_labels else (1 + 1 / count) / 2
        )
        shortest = [1] * count if self.has_several_labels else None
        return Segmenter(self.classes, self._thresholds(threshold, usual), shortest)

    def _thresholds(self, given: Threshold, usual: Probabilities) -> Probabilities:
        if not isinstance(given, Mapping):
            given = {} if given is None else dict.fromkeys(self.classes, given)
        for label, value in given.items():
            if label not in self.classes:
                raise InputError(
                    f"The model has no class '{label}'. {suggest(label, self.classes)}"
                )
            if not 0 <= value <= 1:
                raise InputError(f"A threshold is a probability from 0 to 1; got {value}.")
        return np.array([given.get(*each) for each in zip(self.classes, usual, strict=True)])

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
