"""Runs a saved `auto` model: the encoders that it kept, then its linear heads."""

import numpy as np

from actionmill.config.settings import Runtime
from actionmill.errors import InputError
from actionmill.inference.model import Device, TrainedModel
from actionmill.inference.timeline import Verdict
from actionmill.inputs.features import FeaturesInput
from actionmill.models.auto import FeatureTable, LinearHeads
from actionmill.models.card import ModelCard
from actionmill.models.encoders.registry import create_encoder, pin
from actionmill.models.model_settings import Model
from actionmill.runtime.devices import select_hardware
from actionmill.runtime.threads import usable_cores
from actionmill.storage.paths import RunFolder
from actionmill.video.on_demand import prefetch
from actionmill.video.packets import Video


class EncodersModel(TrainedModel):
    """A model that begins with frozen encoders."""

    calibrated = True

    def __init__(self, run: RunFolder, device: Device) -> None:
        super().__init__(run.path, ModelCard.read(run))
        self.settings = Model.model_validate(self.card.settings)
        runtime = Runtime(device=device, workers=0)
        self.hardware = select_hardware(runtime, "auto", usable_cores())
        self.encoders = {
            name: create_encoder(as_in_training(each, run), self.hardware.device.type)
            for name, each in self.settings.inputs.encoders().items()
        }


class AutoModel(EncodersModel):
    def __init__(self, run: RunFolder, device: Device) -> None:
        self.heads = LinearHeads.read(run)
        self.has_several_labels = self.heads.is_multi_label
        super().__init__(run, device)

    def _judge(self, frames: Video) -> Verdict:
        features = self._encode(frames)
        row = self.heads.probabilities(features)[0].astype(np.float32)
        return Verdict(
            row,
            bool(self.heads.is_unknown(features)[0]),
            self.heads.embed(features)[0].astype(np.float32),
        )

    def _encode(self, frames: Video) -> FeatureTable:
        prefetch(frames, (each.frames_by_segment(frames.times) for each in self.encoders.values()))
        return {
            name: {pooling: vector[None] for pooling, vector in encoder.encode(frames).items()}
            for name, encoder in self.encoders.items()
        }


def as_in_training(stored: FeaturesInput, run: RunFolder) -> FeaturesInput:
    """Finds a folder of weights in the model's project, and refuses one whose files changed."""
    folders = [project / str(stored.weights) for project in run.enclosing_projects]
    local = [{"weights": str(folder)} for folder in folders if folder.is_dir()]
    found = pin(stored.model_copy(update=local[0]) if local else stored)
    if found.revision != stored.revision:
        raise InputError(
            f"{run.path} needs {stored.weights} as it was in training. Bring those files back, or "
            "train the model again."
        )
    return found
