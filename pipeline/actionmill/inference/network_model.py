"""Runs a saved network on every test view of a video, and fuses its pathways."""

from dataclasses import asdict

import joblib
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import Runtime
from actionmill.datasets.clips import VAL, Clip
from actionmill.evaluation.fusion import FittedFusion, fit_fusion
from actionmill.evaluation.scorer import Scorer, probabilities_of
from actionmill.evaluation.scores import Scores, read_scores
from actionmill.inference.model import Device, PathLike, TrainedModel
from actionmill.inference.timeline import Verdict
from actionmill.inputs.base import Views
from actionmill.inputs.loading import MemoryReader
from actionmill.models.model_settings import Model
from actionmill.models.saved import load_model
from actionmill.runtime.devices import select_hardware
from actionmill.storage import migration
from actionmill.storage.model_folder import read_inference
from actionmill.storage.paths import RunFolder
from actionmill.video.packets import Video


class NetworkModel(TrainedModel):
    def __init__(self, run: RunFolder, device: Device) -> None:
        self.network, card = load_model(run)
        super().__init__(run, card)
        if migration.is_needed(run):
            inference = migration.inference_of(
                run, lambda kind: asdict(fit_fusion(kind, read_scores(run.scores, VAL)))
            )
        else:
            inference = read_inference(run)
        after_training = {"test": inference.test, "fusion": inference.fusion["kind"]}
        self.settings = Model.model_validate(self.card.settings | after_training)
        self.fusion = FittedFusion(**inference.fusion)
        self.calibrated = self.fusion.calibrated
        runtime, precision = Runtime(device=device, workers=0), self.settings.train.precision
        self.hardware = select_hardware(runtime, precision, joblib.cpu_count())
        self._inputs = self.settings.inputs.declared()
        reader = MemoryReader(self._inputs, {})
        self._scorer = Scorer(self.network.pathways, reader, self.settings.test, self.hardware)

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

    def _views(self, frames: Video) -> dict[str, Views]:
        reader = MemoryReader.of(frames, self.settings.inputs, self.hardware.threads)
        return reader.views(Clip("", None, "", ()), self.settings.test)

    def _judge(self, frames: Video) -> Verdict:
        views = probabilities_of(self._scorer.of_views(self._views(frames)))
        pathways = {name: each[None] for name, each in views.items()}
        return Verdict(self.fusion.fuse(Scores([""], np.zeros(1, np.int64), pathways))[0])
