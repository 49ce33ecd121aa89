"""Runs a saved model on videos, with the preprocessing used in evaluation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError, suggest
from actionmill.evaluation.metrics import MULTI_LABEL_THRESHOLD
from actionmill.evaluation.scores import Probabilities
from actionmill.inference.prediction import Prediction
from actionmill.inference.sources import Source, frames_of
from actionmill.inference.stream import Stream
from actionmill.inference.timeline import (
    ClipScanner,
    Moment,
    Scanner,
    Segment,
    Segmenter,
    Verdict,
    default_window,
)
from actionmill.inference.workers import side_by_side
from actionmill.models.card import ModelCard
from actionmill.models.model_settings import AUTO, AUTO_EVENTS
from actionmill.storage.model_folder import find_run
from actionmill.video.container import UnreadableVideo, facts_of
from actionmill.video.frame_index import index_frames
from actionmill.video.on_demand import FramesOnDemand, Window
from actionmill.video.packets import PackedVideo, Video
from actionmill.video.timing import TimedFrame

if TYPE_CHECKING:
    from actionmill.runtime.devices import Hardware

S = TypeVar("S")
T = TypeVar("T")
PathLike = str | os.PathLike[str]
Device = Literal["auto", "cpu", "cuda", "mps"]
Threshold = float | Mapping[str, float] | None

# Seeking changes the codec's noise, so it is kept for videos far longer than the model's clips.
_SEEK_FROM_SECONDS, _SEEK_FROM_CLIPS = 120, 10


def load(path: PathLike, split: int | None = None, *, device: Device = "auto") -> "TrainedModel":
    """The model in `models/<dataset>_<model>`: that of `split`, by default the first.

    `path` may also be a file that `actionmill export` wrote.
    """
    if Path(path).is_file() or Path(path).suffix.lower() == ".onnx":
        from actionmill.inference.onnx_model import OnnxModel

        if not Path(path).is_file():
            raise InputError(f"There is no file {path}. Write it with `actionmill export`.")
        return OnnxModel(Path(path), device)
    if not find_spec("torch"):
        raise InputError(
            f"{path} needs the full install. Here, load a file from `actionmill export`."
        )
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
    """Several threads may call one model at once.

    A video is a path, a file that is open in binary mode, or uint8 RGB frames (T, H, W, 3). `fps`
    is the frame rate of such frames, or of a folder of numbered images.
    """

    calibrated: bool
    hardware: "Hardware | None" = None  # an exported model leaves that to ONNX Runtime
    finds_events = False
    has_several_labels = False  # whether each class has a probability of its own

    def __init__(self, path: Path, card: ModelCard) -> None:
        self.folder, self.card = path, card
        self.classes, self.split = card.classes, card.split
        self.caps = FrameSettings.model_validate(card.frames)

    def predict(
        self,
        video: Source,
        *,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        threshold: Threshold = None,
    ) -> Prediction:
        """The action in a video, or in its segment from `start` to `end` seconds."""
        thresholds = self._given_thresholds(threshold)
        row, is_unknown, _ = self.judge(video, fps=fps, start=start, end=end)
        order = np.argsort(-row, kind="stable")
        return Prediction(
            {self.classes[n]: float(row[n]) for n in order}, is_unknown, None, thresholds
        )

    def predict_many(
        self, videos: Iterable[Source], *, fps: float | None = None, threshold: Threshold = None
    ) -> Iterator[Prediction]:
        """Yields in order, and works a few videos ahead. An unreadable one gets an `error`."""
        if isinstance(videos, str | os.PathLike):
            raise InputError("predict_many takes a list of videos. For one, use predict.")
        for result in self.map(
            lambda video: self.predict(video, fps=fps, threshold=threshold), videos
        ):
            yield Prediction({}, error=str(result)) if isinstance(result, InputError) else result

    def embed(self, video: Source, *, fps: float | None = None) -> NDArray[np.float32]:
        """One feature vector for the video."""
        self.require_embeddings()
        return np.asarray(self.judge(video, fps=fps).embedding, np.float32)

    def require_embeddings(self) -> None:
        if self.finds_events:
            raise InputError(
                "auto-events describes seconds, not clips. Use the model auto for this."
            )

    def judge(
        self,
        video: Source,
        *,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Verdict:
        """The probabilities in the order of `classes`, and the feature vector, from one pass."""
        return self._judge(self._open(video, start, end, fps))

    def map(self, work: Callable[[S], T], videos: Iterable[S]) -> Iterator[T | UnreadableVideo]:
        """Does `work` on several videos side by side, which beats several cores on each."""
        return side_by_side(work, videos, uses_torch=self.hardware is not None)

    def timeline(
        self,
        video: Source,
        *,
        window: float | None = None,
        threshold: Threshold = None,
        fps: float | None = None,
    ) -> Iterator[Segment]:
        """Labelled segments of a long video, in the order in which they end.

        A model of clips judges `window` seconds at a time. Where its best class is less probable
        than `threshold`, by default halfway between chance and certainty, the label is `unknown`.
        `auto-events` gives only the events. `threshold` may map some classes to their own.
        """
        return self.segments(self.moments(video, window=window, fps=fps), threshold=threshold)

    def moments(
        self, video: Source, *, window: float | None = None, fps: float | None = None
    ) -> Iterator[Moment]:
        """Every class's probability over time, in the order of `classes`."""
        scanner = self._scanner(window)
        for frame in frames_of(video, self.caps, fps=fps):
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
        latest = None

        def judge(frames: Sequence[TimedFrame]) -> Verdict:
            nonlocal latest
            latest = Window(frames, before=latest)
            return self._judge(latest)

        return ClipScanner(judge, window or default_window(self.card.clip_seconds))

    def _segmenter(self, threshold: Threshold) -> Segmenter:
        count = len(self.classes)
        usual = np.full(
            count, MULTI_LABEL_THRESHOLD if self.has_several_labels else (1 + 1 / count) / 2
        )
        shortest = [1] * count if self.has_several_labels else None
        return Segmenter(self.classes, self._thresholds(threshold, usual), shortest)

    def _thresholds(self, threshold: Threshold, usual: Probabilities) -> Probabilities:
        given = self._given_thresholds(threshold)
        return np.array([given.get(*each) for each in zip(self.classes, usual, strict=True)])

    def _given_thresholds(self, given: Threshold) -> Mapping[str, float]:
        if not isinstance(given, Mapping):
            given = {} if given is None else dict.fromkeys(self.classes, given)
        for label, value in given.items():
            if label not in self.classes:
                raise InputError(
                    f"The model has no class '{label}'. {suggest(label, self.classes)}"
                )
            if not 0 <= value <= 1:
                raise InputError(f"A threshold is a probability from 0 to 1; got {value}.")
        return given

    @abstractmethod
    def _judge(self, frames: Video) -> Verdict: ...

    def _open(
        self,
        video: Source,
        start: float | None = None,
        end: float | None = None,
        fps: float | None = None,
    ) -> Video:
        if (
            isinstance(video, str | os.PathLike)
            and start is None
            and end is None
            and Path(video).is_file()
        ):
            long = max(_SEEK_FROM_SECONDS, _SEEK_FROM_CLIPS * self.card.clip_seconds)
            is_long = facts_of(path := Path(video)).seconds > long
            if is_long and (index := index_frames(path, self.caps)):
                return FramesOnDemand(path, self.caps, index)
        return PackedVideo.of(frames_of(video, self.caps, fps=fps, start=start, end=end))
