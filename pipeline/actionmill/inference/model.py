"""Runs a saved model on videos, with the preprocessing used in evaluation."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import joblib
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings, Runtime
from actionmill.datasets.clips import VAL, Clip
from actionmill.evaluation.fusion import FittedFusion, fit_fusion
from actionmill.evaluation.scorer import Scorer, probabilities_of
from actionmill.evaluation.scores import Probabilities, Scores, read_scores
from actionmill.inference.timeline import Segment, segments
from actionmill.inputs.base import Views
from actionmill.inputs.loading import MemoryReader
from actionmill.models.model_settings import Model
from actionmill.models.saved import load_model
from actionmill.runtime.devices import select_hardware
from actionmill.storage import migration
from actionmill.storage.model_folder import find_run, read_inference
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

    @property
    def label(self) -> str:
        return next(iter(self.probabilities))

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    def top(self, count: int) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]


def load(path: PathLike, split: int | None = None, *, device: Device = "auto") -> "TrainedModel":
    """The model in `models/<dataset>_<model>`: that of `split`, by default the first."""
    return TrainedModel(find_run(Path(path), split), device)


class TrainedModel:
    def __init__(self, run: RunFolder, device: Device) -> None:
        self.folder, (self.network, self.card) = run.path, load_model(run)
        if migration.is_needed(run):
            inference = migration.inference_of(
                run, lambda kind: asdict(fit_fusion(kind, read_scores(run.scores, VAL)))
            )
        else:
            inference = read_inference(run)
        after_training = {"test": inference.test, "fusion": inference.fusion["kind"]}
        self.classes, self.split = self.card.classes, self.card.split
        self.settings = Model.model_validate(self.card.settings | after_training)
        self.caps = FrameSettings.model_validate(self.card.frames)
        self.fusion = FittedFusion(**inference.fusion)
        self.calibrated = self.fusion.calibrated
        runtime, precision = Runtime(device=device, workers=0), self.settings.train.precision
        self.hardware = select_hardware(runtime, precision, joblib.cpu_count())
        self._inputs = self.settings.inputs.declared()
        reader = MemoryReader(self._inputs, {})
        self._scorer = Scorer(self.network.pathways, reader, self.settings.test, self.hardware)

    def predict(
        self, video: PathLike, *, start: float | None = None, end: float | None = None
    ) -> Prediction:
        """The action in a video, or in its stretch from `start` to `end` seconds."""
        row = self._probabilities(self._open(video, start, end))
        return Prediction({self.classes[n]: float(row[n]) for n in np.argsort(-row, kind="stable")})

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
            lambda held: self._probabilities(PackedVideo.of(held)),
            self.classes,
            window,
            threshold,
        )

    def embed(self, video: PathLike) -> NDArray[np.float32]:
        """The pathways' features, each averaged over the test views, one after another."""
        outputs = self._scorer.of_views(self._views(self._open(video))).values()
        return np.concatenate([output.features.mean((0, 1)).numpy() for output in outputs])

    def inputs(self, video: PathLike) -> dict[str, NDArray[np.float32]]:
        """What the network, or its ONNX form, is fed: for each input, a row per test view."""
        return self.inputs_of_frames(self._open(video))

    def inputs_of_frames(self, frames: Video) -> dict[str, NDArray[np.float32]]:
        views, crops = self._views(frames), self.settings.test.crops
        inputs: dict[str, NDArray[np.float32]] = {}
        for pathway in self.network.pathways.values():
            clips = max(len(views[name].windows) for name in pathway.reads)
            for name in pathway.reads:
                windows = views[name].windows.expand(clips, -1)
                batch = self._inputs[name].view_batch(views[name].frames, windows, crops)
                if len(batch) > len(inputs.get(name, ())):
                    inputs[name] = batch.contiguous().numpy()
        return inputs

    def _open(self, video: PathLike, start: float | None = None, end: float | None = None) -> Video:
        path, long = Path(video), max(_SEEK_FROM_SECONDS, _SEEK_FROM_CLIPS * self.card.clip_seconds)
        is_long = start is None and end is None and facts_of(path).seconds > long
        if is_long and (times := frame_times(path, self.caps)) is not None:
            return FramesOnDemand(path, self.caps, times)
        return PackedVideo.of(frames_to_cache(path, self.caps, start=start, end=end, threads=0))

    def _views(self, frames: Video) -> dict[str, Views]:
        reader = MemoryReader.of(frames, self.settings.inputs, self.hardware.threads)
        return reader.views(Clip("", None, "", ()), self.settings.test)

    def _probabilities(self, frames: Video) -> Probabilities:
        views = probabilities_of(self._scorer.of_views(self._views(frames)))
        pathways = {name: each[None] for name, each in views.items()}
        return self.fusion.fuse(Scores([""], np.zeros(1, np.int64), pathways))[0]
