"""Runs a saved network on every test view of a video, and fuses its pathways."""

from dataclasses import asdict

import numpy as np

from actionmill.config.settings import Runtime
from actionmill.datasets.clips import VAL, Clip
from actionmill.evaluation.fusion import FittedFusion, fit_fusion
from actionmill.evaluation.scorer import Scorer, probabilities_of
from actionmill.evaluation.scores import Scores, read_scores
from actionmill.inference.model import Device, TrainedModel
from actionmill.inference.timeline import Verdict
from actionmill.inputs.base import Views
from actionmill.inputs.loading import MemoryReader
from actionmill.models.model_settings import Model
from actionmill.models.saved import load_model
from actionmill.runtime.devices import Hardware, select_hardware
from actionmill.runtime.threads import usable_cores
from actionmill.storage import migration
from actionmill.storage.model_folder import read_inference
from actionmill.storage.paths import RunFolder
from actionmill.video.packets import Video


class NetworkModel(TrainedModel):
    hardware: Hardware

    def __init__(self, run: RunFolder, device: Device) -> None:
        self.network, card = load_model(run)
        super().__init__(run.path, card)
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
        self.hardware = select_hardware(runtime, precision, usable_cores())
        reader = MemoryReader(self.settings.inputs.declared(), {})
        self._scorer = Scorer(self.network.pathways, reader, self.settings.test, self.hardware)

    def _views(self, frames: Video) -> dict[str, Views]:
        reader = MemoryReader.of(frames, self.settings.inputs, self.hardware.threads)
        return reader.views(Clip("", None, "", ()), self.settings.test)

    def _judge(self, frames: Video) -> Verdict:
        outputs = self._scorer.of_views(self._views(frames))
        pathways = {name: each[None] for name, each in probabilities_of(outputs).items()}
        fused = self.fusion.fuse(Scores([""], np.zeros(1, np.int64), pathways))[0]
        features = [output.features.mean((0, 1)).numpy() for output in outputs.values()]
        return Verdict(fused, embedding=np.concatenate(features))
